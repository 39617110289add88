"""Rough prices in decoding steps, by which policies choose among loads and ration re-reading."""

from collections.abc import Sequence

from ..records import Output
from ..traffic.prompts import rough_tokens
from ..words import Way
from .selftest import is_readable

SHORT_OUTPUT = 64  # tokens. Windows would save little
_PREFILL = 300  # tokens that take as long as one step, on a GPU
_READ_IN_WINDOWS, _END = 1 / 3, 20


def _prefill(output: Output) -> float:
    return rough_tokens(output.prompt) / _PREFILL


def sending_steps(outputs: Sequence[Output], concurrency: int) -> float:
    decoding = sum(output.max_tokens or 0 for output in outputs) / min(concurrency, len(outputs))
    return decoding + sum(map(_prefill, outputs))


def reading_steps(output: Output, way: Way, ends_only: bool = False) -> float:
    if way is Way.SOLO or not is_readable(output):
        return _prefill(output) + output.tokens
    if way is Way.SCORE:
        return _prefill(output) + output.tokens / _PREFILL + 1
    if ends_only:
        return _prefill(output) + _END
    return _prefill(output) + max(min(output.tokens, SHORT_OUTPUT), _READ_IN_WINDOWS * output.tokens)
