"""YAML, without the ways in which it silently changes or loses what was written."""

import re
from collections.abc import Mapping
from typing import Any

import yaml

from .errors import MAX_DEPTH, InputError, too_deep

# Places whose unquoted values are text, whatever they look like. Each key is a pattern for places such as
# `failing/env/NAME` or `suspects/0/since`. Its value is a pattern for the spellings that YAML still interprets there.
TextPlaces = Mapping[str, str | None]
NULL = "|~|null|Null|NULL"

_TAG = "tag:yaml.org,2002:"
_MAX_ALIASED_VALUES = 100_000
_CHARACTERS_A_VALUE = 100  # a long text counts as several values


class _Loader(yaml.SafeLoader):
    pass


class _Dumper(yaml.SafeDumper):
    pass


# JSON writes small numbers as 1e-05, which PyYAML alone takes for text.
for _side in (_Loader, _Dumper):
    _side.add_implicit_resolver(_TAG + "float", re.compile(r"-?\d+[eE][-+]\d+$"), list("-0123456789"))


def dump_yaml(value: Any) -> str:
    return yaml.dump(value, Dumper=_Dumper, sort_keys=False, allow_unicode=True)


def parse_yaml(text: str, source: str, text_places: TextPlaces | None = None) -> Any:
    # Web pages leave no-break spaces in pasted YAML, where they would silently join a key to its value.
    text = re.sub("(?m)(?<=:)\xa0|^[ \xa0]+", lambda match: " " * len(match[0]), text)
    try:
        loader = _Loader(text)
        root = loader.get_single_node()
        if root is None:
            return None
        _check(root, text, source)
        return loader.construct_document(_with_text(root, (), text_places or {}))
    except InputError:
        raise
    except RecursionError:
        raise too_deep(source) from None
    except yaml.MarkedYAMLError as problem:
        lines = text.split("\n")
        index = min(problem.problem_mark.line if problem.problem_mark else 0, len(lines) - 1)
        raise InputError(
            f"{source}, line {index + 1}: broken YAML ({problem.problem}); "
            f"check the indentation and quoting of `{lines[index].strip()[:120]}`"
        ) from None
    except (yaml.YAMLError, ValueError) as problem:
        raise InputError(f"{source}: broken YAML ({str(problem).splitlines()[0]})") from None


def _check(root: yaml.Node, text: str, source: str) -> None:
    """Walk the document with its aliases written out, as all later code will, but only for so long."""
    allowance = len(text) + _MAX_ALIASED_VALUES
    pending = [(root, 0)]
    while pending:
        node, depth = pending.pop()
        children = []
        if isinstance(node, yaml.MappingNode):
            _check_keys(node, text)
            children = [child for pair in node.value for child in pair]
        elif isinstance(node, yaml.SequenceNode):
            children = node.value
        else:
            allowance -= len(node.value) // _CHARACTERS_A_VALUE
        allowance -= len(children)
        if allowance < 0:
            raise InputError(f"{source}: its aliases repeat more than {_MAX_ALIASED_VALUES:,} values")
        if depth > MAX_DEPTH:
            raise too_deep(source)
        pending += [(child, depth + 1) for child in children]


def _check_keys(mapping: yaml.MappingNode, text: str) -> None:
    seen = set()
    for key, value in mapping.value:
        if not isinstance(key, yaml.ScalarNode):
            raise yaml.MarkedYAMLError(problem="a key must be text", problem_mark=key.start_mark)
        # PyYAML keeps the last of two equal keys, which would silently drop half of a setup.
        if key.value in seen:
            raise yaml.MarkedYAMLError(problem=f"the key {key.value} appears twice", problem_mark=key.start_mark)
        seen.add(key.value)
        # YAML reads {DEVICES: 0,1} as two keys, and an unquoted {port} as a mapping.
        between = text[key.end_mark.index : value.start_mark.index]
        if value.tag == _TAG + "null" and not value.value and ":" not in between:
            problem = f"{key.value} is read as a key with no value; put quotes around text that holds commas or braces"
            raise yaml.MarkedYAMLError(problem=problem, problem_mark=key.start_mark)


def _with_text(node: yaml.Node, path: tuple[str, ...], places: TextPlaces) -> yaml.Node:
    """A copy, since an alias may put one node both in a place for text and elsewhere."""
    if isinstance(node, yaml.SequenceNode):
        items = [_with_text(item, (*path, str(index)), places) for index, item in enumerate(node.value)]
        return yaml.SequenceNode(node.tag, items, node.start_mark, node.end_mark)
    if isinstance(node, yaml.MappingNode):
        pairs: list[tuple[yaml.Node, yaml.Node]] = []
        for key, value in node.value:
            if key.tag == _TAG + "merge":
                merged = value.value if isinstance(value, yaml.SequenceNode) else [value]
                pairs.append((key, yaml.SequenceNode(_TAG + "seq", [_with_text(one, path, places) for one in merged])))
            else:
                inner = (*path, key.value)
                pairs.append((_with_text(key, inner, places), _with_text(value, inner, places)))
        return yaml.MappingNode(node.tag, pairs, node.start_mark, node.end_mark)
    if _is_text("/".join(path), node.value, places):
        return yaml.ScalarNode(_TAG + "str", node.value, node.start_mark, node.end_mark)
    return node


def _is_text(place: str, spelling: str, places: TextPlaces) -> bool:
    for pattern, interpreted in places.items():
        if re.fullmatch(pattern, place):
            return interpreted is None or not re.fullmatch(interpreted, spelling)
    return False
