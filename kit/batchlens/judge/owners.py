"""Whose text is this? Finding the request that a stretch of another output belongs to."""

import re
from collections import defaultdict
from collections.abc import Sequence
from functools import cache, cached_property

from ..records import Output
from ..words import Symptom
from .evidence import CLEAR, STRONG, WEAK, Evidence

_MARKER = re.compile(r"[A-Z][a-z]{6,}")
_WINDOW, _STRIDE, _TAIL = 24, 16, 120
_SEAM = 8  # characters, in which the two texts may still agree by chance
_MOST_TEXTS = 2000


class Owners:
    def __init__(self, outputs: Sequence[Output], sound: Sequence[Output]) -> None:
        self._markers = {output.marker: output for output in reversed(outputs) if output.marker}
        self._outputs, self._sound = outputs, sound
        self._is_stock = cache(self._many_prompts_get)

    def by_marker(self, output: Output) -> Evidence | None:
        for word in _MARKER.finditer(output.body) if self._markers else ():
            if (owner := self._markers.get(word[0])) and word[0] not in (output.prompt or word[0]):
                reason = f"{word[0]} is in the prompt of request {owner.id}, and not in its own"
                return Evidence(Symptom.FOREIGN_TEXT, reason, word.start(), CLEAR, source=owner.id)
        return None

    def by_text(self, output: Output, at: int) -> Evidence | None:
        """Whether an output goes on, from a character, as a sound answer to another prompt does."""
        tail = output.body[at + _SEAM :][:_TAIL]
        if len(tail) < _WINDOW + _STRIDE:
            tail, windows = output.body, [output.body]
        else:
            windows = [tail[offset : offset + _WINDOW] for offset in range(_STRIDE)]
        holders = [holder for window in windows for holder in self._windows.get(window, ()) if tail in holder.body]
        prompts = {holder.key for holder in holders}
        if len(prompts) != 1 or output.key in prompts or tail in (output.prompt or ""):
            return None
        reason = f"it goes on as the answer to request {holders[0].id} does"
        return Evidence(
            Symptom.FOREIGN_TEXT, reason, at, WEAK if self._is_stock(tail) else STRONG, source=holders[0].id
        )

    def _many_prompts_get(self, text: str) -> bool:
        """Then it may be a stock answer, such as a refusal, that belongs to none of them."""
        return len({output.key for output in self._outputs[: 10 * _MOST_TEXTS] if text in output.body}) > 2

    @cached_property
    def _windows(self) -> dict[str, list[Output]]:
        windows: dict[str, list[Output]] = defaultdict(list)
        for output in self._sound[:_MOST_TEXTS]:
            body = output.body
            starts = range(0, len(body) - _WINDOW + 1, _STRIDE)
            for window in {body, *(body[start : start + _WINDOW] for start in starts)} if starts else ():
                if len(windows[window]) < 3:
                    windows[window].append(output)
        return windows
