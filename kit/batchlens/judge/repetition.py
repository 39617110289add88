"""Loops and floods, and the tables, rules and data that only look like them."""

import re
from collections.abc import Iterator

import numpy as np

from ..words import Symptom
from .evidence import CLEAR, STRONG, WEAK, Evidence

_LITERALS = re.compile(r"(?i)null|none|nan|true|false|n/a|&nbsp;|\\[a-z]+|0x[\da-f]+|\b[acgtu]{3,}\b|\d[a-z]\b")
_SHORT_PERIOD, _LONG_PERIOD, _MIN_SPAN = 24, 400, 12
_FLOOD = 32  # characters


def in_code(text: str, at: int) -> bool:
    return text.count("`", 0, at) % 2 == 1


def repetitions(body: str, prompt: str) -> Iterator[Evidence]:
    if len(body) <= _MIN_SPAN:
        return
    for at, period, length in (*_short_periods(body), *_long_periods(body)):
        unit, repeats = body[at : at + period], length // period
        if repeats >= 3 and unit * 3 not in prompt and (rating := _rated(body, at, unit, length)):
            yield Evidence(rating[0], f"{unit[:40]!r} repeats {repeats} times", at, rating[1])


def _rated(body: str, at: int, unit: str, length: int) -> tuple[Symptom, float] | None:
    endless = at + length + len(unit) >= len(body)
    if unit in ("!", "?") and length >= (_FLOOD // 2 if endless else _FLOOD):
        return Symptom.FLOOD, CLEAR  # token 0, which wins when the logits are not numbers
    letters = {character for character in _LITERALS.sub("", unit * 2) if character.isalpha()}
    if not letters or in_code(body, at) or any(character in unit for character in "|[]{}=\t"):
        return _rated_as_data(at, unit, length) if endless else None
    if len(unit) > _SHORT_PERIOD:
        return Symptom.LOOP, WEAK
    if length >= 4 * len(unit) and (len(letters) > 2 or length >= _FLOOD):
        return Symptom.LOOP, STRONG
    return None


def _rated_as_data(at: int, unit: str, length: int) -> tuple[Symptom, float] | None:
    """Tables and code repeat themselves, but they come to an end."""
    whole_answer = at == 0 and len(unit) <= 2
    if whole_answer or unit.isspace() and length >= _FLOOD:
        return Symptom.FLOOD, STRONG
    return (Symptom.LOOP, WEAK) if length >= 200 else None


def _short_periods(text: str) -> Iterator[tuple[int, int, int]]:
    """Start, period and length of each stretch that repeats itself, in time linear in the text."""
    size = len(text)
    codes = np.frombuffer((text + "\0" * _SHORT_PERIOD).encode("utf-32-le", "replace"), np.uint32)
    shifted = np.ndarray((_SHORT_PERIOD, size), np.uint32, codes, 4, (4, 4))
    equal, start, seen = (shifted == codes[:size]).tobytes() + b"\0", 0, set()
    while (start := equal.find(b"\1" * _MIN_SPAN, start)) >= 0:
        end = equal.index(b"\0", start)
        period, at = start // size + 1, start % size
        if at not in seen:  # the same stretch repeats at every multiple of its period
            seen.add(at)
            yield at, period, end - start + period
        start = end


def _long_periods(text: str) -> Iterator[tuple[int, int, int]]:
    anchor = 0
    while anchor < len(text) - 3 * _SHORT_PERIOD:
        period = text.find(text[anchor : anchor + _SHORT_PERIOD], anchor + 1, anchor + _LONG_PERIOD) - anchor
        if period > _SHORT_PERIOD and text.startswith(text[anchor : anchor + 2 * period], anchor + period):
            length = 3 * period
            while text.startswith(text[anchor : anchor + period], anchor + length):
                length += period
            yield anchor, period, length
            anchor += length
        anchor += 32
