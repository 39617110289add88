"""One output, opened where it goes wrong. Every page and widget shows an output through this."""

import re
from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from ..judge.continuation import shared_length
from ..records import Label, Output, Reading
from ..words import Way
from .text import card, folded, printable

_BEFORE, _AFTER, _MOST = 240, 480, 20_000  # characters
_LINES_BEFORE = 4
_A_TOKEN = re.compile(r"\s?\w{1,12}|.", re.DOTALL)


@dataclass(frozen=True)
class Span:
    text: str
    differs: bool = False  # the idle server would have written something else
    margin: float | None = None
    expected: str | None = None
    is_onset: bool = False


@dataclass(repr=False)
class Pair:
    """An output, with the idle server's opinion of it."""

    output: Output
    label: Label
    solo: Output | None
    reading: Reading | None = None

    @property
    def at(self) -> int | None:
        return None if self.label.at is None else min(self.label.at, len(self.output.body))

    @property
    def expected(self) -> str | None:
        """What the idle server would have written at the mark. A solo run knows that only if it got so far alike."""
        if self.at is not None and self.solo and shared_length(self.output.body, self.solo.body) >= self.at:
            if self.solo.body != self.output.body and (rest := self.solo.body[self.at : self.at + 61]):
                return rest if len(rest) <= 60 else f"{rest.rsplit(' ', 1)[0] or rest}…"
        return self.label.expected

    @property
    def where(self) -> str:
        output = self.output
        load = (
            "alone" if output.solo else f"at concurrency {output.concurrency}" if output.concurrency else "under load"
        )
        shape = [output.shape] if output.shape != "plain" else []
        return ", ".join([f"Output {output.id}", load, *shape, *filter(None, [_ending(output)])])

    @cached_property
    def window(self) -> tuple[int, int]:
        """The characters that are shown at first."""
        body, at = self.output.body, self.at or 0
        start = at - len("\n".join(body[max(0, at - _BEFORE) : at].split("\n")[-_LINES_BEFORE:]))
        start = max(0, body.rfind(" ", max(0, start - 20), start + 1)) if " " in body[start - 20 : start + 1] else start
        end = body.find(" ", at + _AFTER, at + _AFTER + 20)
        return start, end if end > 0 else min(len(body), at + _AFTER)

    def stretch(self, part: str) -> list[Span]:
        """The spans `before`, `inside` or `after` the window."""
        (start, end), size = self.window, len(self.output.body)
        ranges = {"before": (max(0, start - _MOST), start), "inside": (start, end), "after": (end, end + _MOST)}
        spans = list(self._spans(*ranges[part]))
        if part == "inside" and self.at == size:
            spans.append(Span("", True, self._marks.get(size), self.expected, is_onset=True))
        return spans

    @cached_property
    def _marks(self) -> dict[int, float | None]:
        """By character, the margin of each token that was not the idle server's choice."""
        marks: dict[int, float | None] = {}
        if reading := self.reading:
            has_margins = reading.way is not Way.RESUME_TEXT
            leads = sorted(zip(reading.starts, reading.leads, strict=True), key=lambda token: -token[1])
            marks = {start: -lead if has_margins else None for start, lead in leads if lead < 0}
        if self.at is not None:
            marks.setdefault(self.at, None if reading else self.label.margin)
        return marks

    def _spans(self, position: int, end: int) -> Iterator[Span]:
        body, expected = self.output.body, self.reading.expected if self.reading else {}
        end = min(end, len(body))
        starts = sorted({*self._marks, *(self.reading.starts if self.reading else ()), end})
        for start in sorted(start for start in self._marks if position <= start < end):
            following, token = starts[bisect_right(starts, start)], _A_TOKEN.match(body, start)
            stop = following if following - start <= 12 or not token else min(following, token.end())
            yield Span(body[position:start])
            yield Span(body[start:stop], True, self._marks[start], expected.get(start), start == self.at)
            position = stop
        yield Span(body[position:end])

    def contains(self, words: str) -> bool:
        """Whether these lower-case words are anywhere in what is shown."""
        label, solo = self.label, self.solo
        texts = (self.output.body, self.output.prompt, solo and solo.body, label.reason, label.symptom, label.expected)
        return any(words in text.lower() for text in texts if text)

    def __repr__(self) -> str:
        (start, end), body, at, label = self.window, self.output.body, self.at, self.label
        lines = [f"{label.kind}: {f'{label.symptom}: ' if label.symptom else ''}{label.reason}", f"  {self.where}"]
        lines += [f"  prompt:   {folded(self.output.prompt, 200, keep_end=True)!r}"] if self.output.prompt else []
        before = "…" * bool(start) + folded(body[start:at]) if at else ""
        text = folded(body[at:end]) + "…" * (end < len(body))
        if at is None:
            return printable("\n".join([*lines, f"  text:     {text!r}"]))
        lines += [f"  it wrote: {before!r}"] * bool(before)
        lines.append(f"  from token {label.onset}: {repr(text) if text else 'nothing'}")
        lines += [f"  the idle server would have written: {self.expected!r}"] * bool(self.expected)
        return printable("\n".join(lines))

    def _repr_html_(self) -> str:
        return card(("pair", self))


def _ending(output: Output) -> str:
    return f"finish reason {output.finish_reason}" if output.finish_reason else ""
