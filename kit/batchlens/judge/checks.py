"""The user's own check of an output."""

from collections.abc import Callable
from dataclasses import replace

from ..records import Output

# Given the prompt and the text: True or None if all is well, False or a reason if not.
Check = Callable[[str, str], bool | str | None]


def with_check(check: Check | None, output: Output) -> Output:
    if check is None or output.error:
        return output
    try:
        result = check(output.prompt or "", output.text)
    except (AssertionError, ValueError, KeyError, IndexError) as problem:  # what a parser raises on garbage
        result = f"{type(problem).__name__}: {problem}"
    if isinstance(result, str):
        return replace(output, failed_check=result or None)
    passed = result is None or result
    return replace(output, failed_check=None if passed else f"it fails {getattr(check, '__name__', 'the check')}")
