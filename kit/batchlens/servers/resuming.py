"""Re-reading by resuming: give the idle server an output up to some place, and see whether it writes what follows."""

import re
import zlib
from bisect import bisect_right
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from math import ceil

from ..judge.continuation import SURE_LEAD, Continuation, encoded, shared_length
from ..records import Output, Reading
from ..words import Extent, Way


@dataclass(frozen=True)
class Piece:
    """Part of an answer so far. An id keeps the server from cutting the text into other tokens than it wrote."""

    text: str
    id: int | None = None


# Given an output's request, its answer so far, a number of tokens and whether to show logprobs:
# what the idle server writes next.
Resume = Callable[[Output, Sequence[Piece], int, bool], Output | None]

_STRIDE, _SHORT_STRIDE = 8, 3  # tokens a call, since whatever follows a disagreement is wasted
_WINDOW, _WINDOWS_APART, _END_WINDOW, _SELF_TEST = 4, 16, 16, 96  # tokens
_PLAIN_DAMAGE = 3.0  # nats. After two such margins, more reading tells nothing new
_LATELY, _MOST_OF_THEM = 48, 30  # nor does it after so many disagreements, which is all there is without logprobs
_LONGEST_WORD = 40  # bytes
# Where tokenizers end a token whatever follows: before a word's space, and before the mark that follows a word.
_CUT = re.compile(
    rb"(?<=\S)(?= \S)|(?<=[A-Za-z])(?=[\n.,:;!?()\"])|(?<=\d)(?=\n)|(?<=[\x80-\xbf])(?=\xe3\x80[\x81\x82]|\xef\xbc\x8c)"
)


@dataclass(frozen=True)
class Resumer:
    way: Way
    resume: Resume

    def read(self, output: Output, extent: Extent, fork: int | None = None) -> Reading | None:
        if len(output.parts) > 1 or output.tool_calls or output.refusal:
            return None  # a parser took the marks between its parts, so its text cannot be given back
        if (output.fields or {}).get("tools"):
            return None  # llama.cpp may answer these under a grammar of its own, which a resumed answer lacks
        walk = _Walk(self, output, testing=extent is Extent.FROM_THE_MIDDLE)
        size, token = len(walk.text), len(walk.text) / output.tokens
        try:
            if extent is Extent.FROM_THE_MIDDLE:
                walk.through(size // 2, size // 2 + ceil(_SELF_TEST * token))
            elif extent is Extent.WHOLE or output.tokens <= 2 * _END_WINDOW:
                walk.through(0, size)
            else:
                end_window = size - ceil(_END_WINDOW * token)
                windows = _windows(output, ceil(_WINDOWS_APART * token), end_window, fork)
                for start, tokens in windows if extent is Extent.WINDOWS else ():
                    walk.glance(start, tokens)
                walk.through(end_window, size)
        except _CannotResume:
            return None
        # The end alone is a screen for a known fault, and vouches for nothing.
        return replace(walk.reading(), to_end=False) if extent is Extent.END and walk.jumped else walk.reading()


def _windows(output: Output, apart: int, end: int, fork: int | None) -> list[tuple[int, int]]:
    """The first byte and the tokens of each. A spoilt cache shows best just after its onset, so they lie close."""
    first = apart // 2 + zlib.crc32(encoded(output.body)) % max(1, apart)
    windows = [(0, _STRIDE), *((start, _WINDOW) for start in range(first, end, max(1, apart)))]
    if fork is not None:  # one wrong token shows only where it stands, and this is the likeliest place
        windows.append((len(encoded(output.body[: max(0, fork - 1)])), _STRIDE))
    return sorted(window for window in windows if window[0] < end)


class _CannotResume(Exception):
    pass


class _Walk:
    """One output's reading, while it is being made. Places count bytes."""

    def __init__(self, resumer: Resumer, output: Output, testing: bool) -> None:
        self.resumer, self.output, self.testing = resumer, output, testing
        self.text = encoded(output.body.rstrip("\ufffd"))  # max_tokens can cut a character in two
        self.cuts = [0, *(cut.start() for cut in _CUT.finditer(self.text)), len(self.text)]
        self.pieces: list[Piece] = []
        self.position = 0
        self.jumped = False
        self.unread = self.last_unread = 0  # how many bytes, and where the last of them ends
        self.written_bytes = self.written_tokens = 0
        self.leads: dict[int, float] = {}
        self.expected: dict[int, bytes] = {}

    def glance(self, start: int, tokens: int) -> None:
        if not self._seen_enough():
            self._jump_to(start)
            self._step(tokens)

    def through(self, start: int, end: int) -> None:
        if not self._seen_enough():
            self._jump_to(start)
        while self.position < min(end, len(self.text)) and not self._seen_enough():
            self._step(_SHORT_STRIDE if self._disagreements(2) == 2 else _STRIDE)
        if self.position == len(self.text) and self.output.ends_itself and self.position not in self.leads:
            self._step(_STRIDE)

    def _seen_enough(self) -> bool:
        plainly_damaged = sum(self.leads[place] < -_PLAIN_DAMAGE for place in self.expected) >= 2
        failing_its_test = self.testing and len(self.expected) >= 3 and len(self.expected) > len(self.leads) / 2
        return plainly_damaged or failing_its_test or self._disagreements(_LATELY) >= _MOST_OF_THEM

    def _disagreements(self, among_the_last: int) -> int:
        return sum(place in self.expected for place in islice(reversed(self.leads), among_the_last))

    def _jump_to(self, byte: int) -> None:
        if (cut := self._cut_before(byte)) > self.position:
            self.jumped = True
            self._skip_to(cut)

    def _step(self, tokens: int) -> None:
        with_logprobs = self.resumer.way is Way.RESUME
        written = self.resumer.resume(self.output, self.pieces, tokens, with_logprobs)
        if written is None:
            raise _CannotResume
        ahead, base = Continuation(written), self.position
        if with_logprobs and (ahead.overruled or ahead.text and not written.logprobs):
            raise _CannotResume
        if written.finish_reason == "length":
            self.written_bytes += len(ahead.text)
            self.written_tokens += tokens
        agreed = shared_length(ahead.text, self.text[base:])
        if self._differs(ahead.text[agreed:], base + agreed, written.finish_reason):
            self._disagree(ahead, agreed)
        else:
            # A word is left whole for the next call, since " the" may turn out to be the start of " they".
            cut = self._cut_before(base + agreed)
            self._agree(ahead, cut - base if cut > base else agreed)
            if base == len(self.text):
                self.leads[base] = SURE_LEAD if with_logprobs else 1.0
        if self.position == base:
            self._pass_word(base)

    def _differs(self, further: bytes, place: int, finish_reason: str | None) -> bool:
        """Given what the idle server wrote past the place up to which it agrees."""
        if place == len(self.text):
            return self.output.ends_itself and bool(further.strip())
        return finish_reason != "length" or further not in (b"", "\ufffd".encode())

    def _agree(self, ahead: Continuation, length: int) -> None:
        base = self.position
        if self.resumer.way is Way.RESUME:
            for place in ahead.places[: ahead.index_at(length)]:
                self.leads[base + place.start] = place.lead
                self._take(base + place.start)
                self._take(base + place.end, place.token.id)
        elif length:
            words = self.cuts[bisect_right(self.cuts, base) : bisect_right(self.cuts, base + length - 1)]
            self.leads |= dict.fromkeys([base, *words], 1.0)
        self._take(base + length)

    def _disagree(self, ahead: Continuation, agreed: int) -> None:
        base = self.position
        if self.resumer.way is Way.RESUME_TEXT:
            start, lead = max(base, self._cut_before(min(base + agreed, len(self.text) - 1))), -1.0
        elif flip := ahead.flip(self.text[base:], agreed, self.output.stop_strings):
            start, lead = base + ahead.places[flip.index].start, -flip.margin
        else:  # a speculated token comes without rivals, but the first token of the next call will have them
            self._agree(
                ahead, ahead.starts[ahead.index_at(agreed)] if ahead.index_at(agreed) < len(ahead.starts) else 0
            )
            return
        self._agree(ahead, start - base)
        self.leads[start], self.expected[start] = lead, ahead.text[start - base :]
        self._pass_word(max(start, base + agreed))

    def _pass_word(self, byte: int) -> None:
        """Go on to the next safe cut. From inside a word, the server would go on in other tokens than it wrote."""
        cut = self.cuts[min(bisect_right(self.cuts, byte), len(self.cuts) - 1)]
        if cut - self.position > _LONGEST_WORD:
            self._skip_to(cut)
        self._take(cut)

    def _skip_to(self, end: int) -> None:
        self.unread, self.last_unread = self.unread + end - self.position, end
        self._take(end)

    def _take(self, end: int, id: int | None = None) -> None:
        inside_a_character = end < len(self.text) and 0x80 <= self.text[end] < 0xC0
        if end > self.position and not inside_a_character:
            self.pieces.append(Piece(self.text[self.position : end].decode(), id))
            self.position = end

    def _cut_before(self, byte: int) -> int:
        return self.cuts[max(0, bisect_right(self.cuts, byte) - 1)]

    def reading(self) -> Reading:
        size, places = len(self.text), sorted(self.leads)
        characters = {place: len(self.text[:place].decode(errors="ignore")) for place in places}
        return Reading(
            self.resumer.way,
            list(characters.values()),
            [round(self.leads[place], 3) for place in places],
            {characters[place]: text.decode(errors="replace") for place, text in self.expected.items()},
            share=(self.position - self.unread) / size if size else 1.0,
            from_start=not self.jumped,
            to_end=self.position == size and (self.last_unread < size or not size),
            length=round(size * self.written_tokens / (self.written_bytes or 1))
            if self.written_bytes or not size
            else None,
        )
