"""Prompts from a user's file: text, JSON, JSON Lines or CSV."""

import csv
import io
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ..inputs import InputError, json_lines, parse_json, read_text
from ..inputs.files import format_of
from ..records import TIMING
from .prompts import Prompt
from .rows import FIELD_BLOCKS, JSON_FIELDS, PROMPT_COLUMNS, column_name, prompts_from

_DELIMITERS = ",;\t|"


def read_prompts(path: Path) -> list[Prompt]:
    text = read_text(path)
    if format_of(path) in (".jsonl", ".json", ".ndjson"):
        prompts = prompts_from(json_lines(text, path))
    elif format_of(path) in (".csv", ".tsv"):
        prompts = prompts_from(_csv_records(text, path))
    else:
        prompts = [Prompt(line) for line in text.split("\n") if line.strip()]
    if not prompts:
        raise InputError(f"{path} holds no prompts")
    return prompts


def _csv_records(text: str, path: Path) -> Iterator[tuple[str, dict[str, Any]]]:
    lines = io.StringIO(text).readlines()
    start = _header_index(lines)
    if start is None:
        return
    # A one-column file has no delimiter, and its commas are text.
    delimiter = max("\0" + _DELIMITERS, key=lines[start].count)
    csv.field_size_limit(2**30)
    rows = csv.reader(lines[start:], delimiter=delimiter, skipinitialspace=True, strict=True)
    try:
        header = _names(next(rows))
        _check_header(header, f"{path}, line {start + 1}")
        for row in rows:
            place = f"{path}, line {start + rows.line_num}"
            if "".join(row[len(header) :]).strip():
                raise InputError(f"{place}: more cells than the header; quote a prompt that holds {delimiter!r}")
            if "".join(row).strip() and _names(row) != header:
                cells = zip(header, row, strict=False)
                yield place, {name: _value(name, cell, place) for name, cell in cells if cell}
    except csv.Error as problem:
        raise InputError(f"{path}, line {start + rows.line_num}: broken CSV ({problem})") from None


def _header_index(lines: list[str]) -> int | None:
    """The first row, unless that is a title: a single cell, above a table of several columns."""
    first = None
    for index, line in enumerate(lines):
        cells = [name for name in _names(re.split(f'[{_DELIMITERS}"]', line)) if name]
        if len(cells) > 1 or first is None and cells and cells[0] in PROMPT_COLUMNS:
            return index
        if first is None and cells:
            first = index
    return first


def _names(cells: list[str]) -> list[str]:
    return [column_name(cell) for cell in cells]


def _check_header(header: list[str], place: str) -> None:
    if not set(header) & set(PROMPT_COLUMNS):
        raise InputError(f"{place}: the header needs a column named prompt, and has {', '.join(header):.200}")
    for name in (*PROMPT_COLUMNS, *TIMING, "timestamp"):
        if header.count(name) > 1:
            raise InputError(f"{place}: two columns are named {name}")


def _value(column: str, cell: str, place: str) -> Any:
    """Every cell is text, but a server wants numbers, switches and lists in many of its fields."""
    is_structure = column in ("stop", "tool_choice") and cell.startswith(('["', '{"'))
    if not is_structure and column not in (*JSON_FIELDS, *FIELD_BLOCKS, "messages"):
        return cell
    if cell.strip().lower() in ("true", "false"):
        return cell.strip().lower() == "true"
    try:
        return parse_json(cell, place)
    except InputError:
        raise InputError(f"{place}: {column} must be JSON, such as 0.7, true or [1, 2], not {cell!r:.80}") from None
