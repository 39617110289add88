"""Reading what users give us, and the one error that bad input raises."""

import difflib
import gzip
import re
import zlib
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

import yaml

MAX_FILE_BYTES = 2**31


class InputError(ValueError):
    """Something the user can mend. The message says what and where."""


def read_text(path: Path, errors: str = "strict") -> str:
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise InputError(f"{path} is over the limit of 2 GiB; split it")
        with (gzip.open if path.suffix == ".gz" else open)(path, "rt", encoding="utf-8-sig", errors=errors) as file:
            text = str(file.read())
    except (OSError, EOFError, zlib.error) as problem:
        raise InputError(f"cannot read {path}: {getattr(problem, 'strerror', None) or problem}") from None
    except UnicodeDecodeError as problem:
        raise InputError(f"{path} is not UTF-8 (byte {problem.start}); save it as UTF-8") from None
    if "\0" in text[:4]:
        raise InputError(f"{path} is UTF-16 or binary; save it as UTF-8 text")
    return text


class _Loader(yaml.SafeLoader):
    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        # PyYAML keeps the last of two equal keys, which would silently drop half of a setup.
        names = [key.value for key, _ in node.value]
        for index, (key, _) in enumerate(node.value):
            if key.value in names[:index]:
                raise yaml.MarkedYAMLError(problem=f"the key {key.value} appears twice", problem_mark=key.start_mark)
        return super().construct_mapping(node, deep)


def parse_yaml(text: str, source: str) -> Any:
    # Web pages leave no-break spaces in pasted YAML, where they would silently join a key to its value.
    text = re.sub("(?m)(?<=:)\xa0|^[ \xa0]+", lambda match: " " * len(match[0]), text)
    try:
        return yaml.load(text, _Loader)
    except yaml.MarkedYAMLError as problem:
        lines = text.split("\n")
        index = min(problem.problem_mark.line if problem.problem_mark else 0, len(lines) - 1)
        raise InputError(
            f"{source}, line {index + 1}: broken YAML ({problem.problem}); "
            f"check the indentation and quoting of `{lines[index].strip()[:120]}`"
        ) from None
    except (yaml.YAMLError, ValueError) as problem:
        raise InputError(f"{source}: broken YAML ({str(problem).splitlines()[0]})") from None


def suggestion(name: str, known: Collection[str]) -> str:
    close = difflib.get_close_matches(name.lower(), known, n=1)
    return f"did you mean {close[0]}?" if close else f"known: {', '.join(known) or 'none'}"


def checked(value: Any, kinds: Mapping[str, Any], what: str) -> dict[str, Any]:
    """A mapping with known keys and types only: an ignored typo would become a false conclusion."""
    if not isinstance(value, Mapping):
        raise InputError(f"{what} must be a mapping with keys such as {', '.join(list(kinds)[:3])}")
    given = {key: item for key, item in value.items() if item is not None}
    for key in value:
        if key not in kinds:
            raise InputError(f"unknown key {key!r} in {what}; {suggestion(str(key), kinds)}")
        if key in given and not isinstance(given[key], kinds[key]):
            wanted = str(getattr(kinds[key], "__name__", kinds[key])).replace(" | ", " or ")
            raise InputError(f"{key} in {what} must be {wanted}, not {given[key]!r}")
    return given


def within(value: Any, low: int, high: int, what: str) -> int:
    if isinstance(value, bool) or not isinstance(value, int) or not low <= value <= high:
        raise InputError(f"{what} must be a whole number from {low} to {high:,}, not {value!r}")
    return value
