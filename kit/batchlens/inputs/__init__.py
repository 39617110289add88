"""Reading what users give us, and the one error that bad input raises.

`schema` is left for its users to import, since pydantic is slow to load.
"""

from .errors import InputError, suggestion, within
from .files import read_text
from .json_text import json_lines, parse_json
from .yaml_text import dump_yaml, parse_yaml

__all__ = ["InputError", "dump_yaml", "json_lines", "parse_json", "parse_yaml", "read_text", "suggestion", "within"]
