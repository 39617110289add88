"""When a row's request is sent and when its client hangs up, so that a logged trace can be replayed."""

import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any

from ..inputs import InputError
from .prompts import Prompt

_MAX_SECONDS = 3600  # every burst replays the whole trace
_EPOCH_SECONDS = (1e9, 5e9)  # from 2001 to 2128, narrow enough to show the unit
_UNITS_A_SECOND = (1, 1e3, 1e6, 1e9)


def timing_of(row: Mapping[str, Any], place: str) -> dict[str, Any]:
    timing: dict[str, Any] = {}
    for name in row.keys() & {"send_at", "cancel_after"}:
        timing[name] = _number(row[name])
        if not 0 <= timing[name] <= _MAX_SECONDS:
            advice = "; a date or a time since 1970 goes under `timestamp`" if name == "send_at" else ""
            raise InputError(f"{place}: {name} must be from 0 to {_MAX_SECONDS} seconds, not {row[name]!r:.80}{advice}")
    for name in row.keys() & {"send_at_token", "cancel_after_tokens"}:
        tokens = _number(row[name])
        if tokens < 0 or not tokens.is_integer():
            raise InputError(f"{place}: {name} must be a whole number of tokens, not {row[name]!r:.80}")
        timing[name] = int(tokens)
    return dict(sorted(timing.items()))


def moment_of(row: Mapping[str, Any], place: str) -> float | None:
    """The row's timestamp in seconds since 1970, unless it has none or says itself when it is sent."""
    if "timestamp" not in row or "send_at" in row:
        return None
    written = row["timestamp"]
    number = _number(written)
    for units in _UNITS_A_SECOND:
        if _EPOCH_SECONDS[0] <= number / units <= _EPOCH_SECONDS[1]:
            return number / units
    if math.isnan(number):
        with suppress(ValueError):
            moment = datetime.fromisoformat(str(written).strip().removesuffix(" UTC"))
            return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
    raise InputError(
        f"{place}: timestamp must be like 2025-03-01T09:30:00.250Z, or seconds or milliseconds since 1970, "
        f"not {written!r:.80}; seconds from the start go under `send_at`"
    )


def in_order(prompts: Sequence[Prompt], moments: Sequence[float | None], places: Sequence[str]) -> list[Prompt]:
    """By send time, counting from the earliest timestamp. A row without a time stays behind the one before it."""
    start = min((moment for moment in moments if moment is not None), default=0)
    timed, latest = [], 0.0
    for prompt, moment, place in zip(prompts, moments, places, strict=True):
        timing = dict(prompt.timing)
        if moment is not None:
            timing["send_at"] = round(moment - start, 6)
            if timing["send_at"] > _MAX_SECONDS:
                raise InputError(
                    f"{place}: its timestamp is over an hour after the earliest, and every burst would wait for it; "
                    "keep a shorter stretch, or remove the timestamps to send the rows at once"
                )
        latest = timing.get("send_at", latest)
        timed.append((latest, replace(prompt, timing=timing)))
    return [prompt for _, prompt in sorted(timed, key=lambda pair: pair[0])]


def _number(value: Any) -> float:
    """NaN for anything else. A CSV gives its numbers as text."""
    try:
        return float(str(value))
    except ValueError:
        return math.nan
