"""Validating a user's mapping with pydantic, and saying in one line what is wrong with it."""

import inspect
from collections.abc import Callable, Mapping
from functools import cache
from typing import Any, get_args

from pydantic import BaseModel, BeforeValidator, ConfigDict, TypeAdapter, ValidationError
from pydantic_core import ErrorDetails

from .errors import InputError, suggestion

Location = tuple[str | int, ...]

# An ignored typo would become a false conclusion.
KNOWN_KEYS_ONLY = ConfigDict(extra="forbid")
# By the first word of pydantic's name for an error.
_WANTED = {
    "string": "text",
    "int": "a whole number",
    "float": "a number",
    "bool": "true or false",
    "list": "a list",
    "tuple": "a list",
    "dict": "a mapping",
    "dataclass": "a mapping",
}


class Keys(BaseModel):
    """One block of a case file. No value is converted to another type."""

    model_config = ConfigDict(**KNOWN_KEYS_ONLY, strict=True, frozen=True, arbitrary_types_allowed=True)


def validated[Schema](schema: type[Schema], given: Any, what: str) -> Schema:
    """A mapping as a pydantic model or a dataclass. A key whose value is null counts as left out."""
    known = list(inspect.get_annotations(schema))
    if not isinstance(given, Mapping):
        raise InputError(f"{what} must be a mapping with keys such as {', '.join(known[:3])}")
    keys = {str(key): value for key, value in given.items() if value is not None or key not in known}
    try:
        result: Schema = _adapter(schema).validate_python(keys)  # type: ignore[arg-type]
    except ValidationError as problem:
        raise InputError(_message(problem.errors(), schema, keys, what)) from None
    return result


@cache
def _adapter(schema: type) -> TypeAdapter[Any]:
    return TypeAdapter(schema)


def _message(errors: list[ErrorDetails], schema: type, given: Any, what: str) -> str:
    # A misspelt key is also a missing one, and the spelling is the better hint.
    for error in errors:
        *block, key = error["loc"]
        if error["type"] in ("extra_forbidden", "unexpected_keyword_argument"):
            hint = suggestion(str(key), _keys_at(schema, tuple(block)))
            return f"unknown key {key!r} in {_named(tuple(block), what)}; {hint}"
    if errors[0]["type"] == "missing":
        return f"{_named(errors[0]['loc'][:-1], what)} needs `{errors[0]['loc'][-1]}`"
    # A value that may have several types has an error for each. The deepest is for the type that was meant.
    place = max((_place(error["loc"], given) for error in errors), key=len)
    there = [error for error in errors if _place(error["loc"], given) == place]
    kinds = [error["type"].split("_")[0] for error in there]
    if "float" in kinds:  # a number covers a whole number
        kinds = [kind for kind in kinds if kind != "int"]
    wanted = " or ".join(dict.fromkeys(_WANTED[kind] for kind in kinds if kind in _WANTED))
    if not wanted:
        return f"{_named(place, what)}: {there[0]['msg']}"
    return f"{_named(place, what)} must be {wanted}, not {there[0]['input']!r:.80}"


def _named(place: Location, what: str) -> str:
    path = "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in place)
    return f"{path.removeprefix('.')} in {what}" if place else what


def _place(location: Location, value: Any) -> Location:
    """An error's location, without the names of types that pydantic puts among its steps."""
    steps = []
    for step in location:
        is_key = isinstance(value, Mapping) and step in value
        if is_key or isinstance(value, list) and isinstance(step, int):
            steps.append(step)
            value = value[step]
    return tuple(steps)


def _keys_at(schema: Any, block: Location) -> list[str]:
    for step in block:
        if isinstance(step, str):
            schema = inspect.get_annotations(schema)[step]
        while get_args(schema):  # from `list[Block]` or `Block | None` to `Block`
            schema = get_args(schema)[0]
    return list(inspect.get_annotations(schema))


def scalar_as(to_text: Callable[[Any], str]) -> BeforeValidator:
    """Numbers and paths become text. A list or a mapping is left for pydantic to refuse."""
    return BeforeValidator(lambda value: value if isinstance(value, list | tuple | dict) else to_text(value))
