"""The error that bad input raises, and the limits that all readers share."""

import difflib
from collections.abc import Collection
from typing import Any

# Well below the depth at which copying, masking or writing a value would exhaust Python's stack.
MAX_DEPTH = 100


class InputError(ValueError):
    """Something the user can mend. The message says what and where."""

    def _render_traceback_(self) -> list[str]:
        """What a notebook shows. The kit's own frames would only bury the message."""
        return [f"{type(self).__name__}: {self}"]


def too_deep(source: str) -> InputError:
    return InputError(f"{source} is nested more than {MAX_DEPTH} levels deep")


def suggestion(name: str, known: Collection[str]) -> str:
    close = difflib.get_close_matches(name.lower(), known, n=1)
    return f"did you mean {close[0]}?" if close else f"known: {', '.join(known) or 'none'}"


def within(value: Any, low: int, high: int, what: str) -> int:
    if isinstance(value, bool) or not isinstance(value, int) or not low <= value <= high:
        raise InputError(f"{what} must be a whole number from {low} to {high:,}, not {value!r}")
    return value
