"""JSON and JSON Lines."""

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from .errors import MAX_DEPTH, InputError, too_deep

_VISIBLE = re.compile(r"\S")
_CONTAINERS = (dict, list)


def parse_json(text: str, source: str) -> Any:
    with _explained(source):
        return _shallow(json.loads(text, object_pairs_hook=_without_repeats), source)


def json_lines(text: str, path: Path) -> Iterator[tuple[str, Any]]:
    """Each record of JSON Lines, or of one JSON document, with its place."""
    decoder, counted, end, line = json.JSONDecoder(), 0, 0, 1
    while visible := _VISIBLE.search(text, end):
        line += text.count("\n", counted, visible.start())
        counted = visible.start()
        with _explained(str(path)):
            value, end = decoder.raw_decode(text, visible.start())
        place = f"{path}, line {line}"
        if isinstance(_shallow(value, place), list):
            for number, record in enumerate(value, 1):
                yield f"{place}, item {number}", record
        else:
            yield place, value


@contextmanager
def _explained(source: str) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except json.JSONDecodeError as problem:
        raise InputError(f"{source}, line {problem.lineno}: not JSON ({problem.msg})") from None
    except ValueError as problem:
        raise InputError(f"{source}: {problem}") from None
    except RecursionError:
        raise too_deep(source) from None


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    mapping = {}
    for key, value in pairs:
        if key in mapping:
            raise ValueError(f"the key {key} appears twice")
        mapping[key] = value
    return mapping


def _shallow(value: Any, source: str) -> Any:
    level: list[Any] = [[value]]
    for _ in range(MAX_DEPTH + 1):
        contents = (item.values() if isinstance(item, dict) else item for item in level)
        level = [child for children in contents for child in children if isinstance(child, _CONTAINERS)]
        if not level:
            return value
    raise too_deep(source)
