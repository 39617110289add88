"""Laying what the idle server wrote beside an output, token by token, as far as they agree."""

import re
from bisect import bisect_right
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ..records import PART_BREAK, Output, Request

SURE_LEAD = 30.0  # for a token whose rivals the server does not show
_FLOOR = -99  # a server that reports logprobs after sampling puts every rival down there
_LOOK_BACK = 3
_SLIGHT_PENALTY = 0.003  # it moves a logprob less than rounding does
_OVERRULED = 0.08  # nats, which is more than such a penalty explains
_SKIPPED_BYTES = 16
_STEERS = re.compile(
    "penalt|bias|format|guided|grammar|schema|regex|structured|min_tokens|bad_words|allowed_token|tool_choice|beam"
)
_TAG = re.compile(rb"<[^\n]+>|\[/?[A-Z_]+\]")


@dataclass(frozen=True)
class Token:
    spelling: bytes
    logprob: float
    id: int | None = None

    @classmethod
    def of(cls, entry: Mapping[str, Any]) -> Token:
        spelling = bytes(entry["bytes"]) if entry.get("bytes") else encoded(entry["token"])
        return cls(spelling, entry["logprob"], entry.get("id"))

    @property
    def is_space(self) -> bool:
        return self.spelling.isspace()

    @property
    def is_tag(self) -> bool:
        return bool(_TAG.fullmatch(self.spelling))

    @property
    def invisible(self) -> bool:
        """It may leave no trace in the text, as the end token does."""
        return not self.spelling.strip() or self.is_tag

    def runs_into(self, stops: Sequence[str], rest: bytes = b"") -> bool:
        """Whether it spells the rest of a text, and goes on into a stop string, which the server cuts off."""
        endings = [rest + encoded(stop) for stop in stops]
        return len(self.spelling) > len(rest) and any(
            self.spelling.startswith(ending) or ending.startswith(self.spelling) for ending in endings
        )

    def begins(self, text: bytes) -> bool:
        if not text.strip() or text.startswith(PART_BREAK.encode()):
            return self.invisible
        if not self.spelling or "\ufffd".encode() in self.spelling:  # two ways to show part of a character
            return not text[: len(self.spelling) or 1].isascii()
        return text.startswith(self.spelling)


@dataclass(frozen=True)
class Place:
    """One token of the idle server's, where it stands in the text, and its rivals, best first."""

    start: int
    end: int
    token: Token
    rivals: Sequence[Token]

    @property
    def lead(self) -> float:
        return max(0, self.token.logprob - self.rivals[0].logprob) if self.rivals else SURE_LEAD

    def could_be(self, rival: Token, rest: bytes, stops: Sequence[str]) -> bool:
        """Whether a rival, taken here, would explain the rest of another text."""
        if rival.runs_into(stops, rest):
            return True
        if not rest and rival.is_space and self.token.is_space:
            return False  # beside one kind of white space, another does not explain an end
        # Servers drop the space that an answer's first token begins with.
        return rival.begins(rest) or self.start == 0 and rival.begins(b" " + rest)


@dataclass(frozen=True)
class Flip:
    """Where an output took another token."""

    index: int
    margin: float
    token: Token | None  # None if it is not among the listed rivals, and then its margin is at least this


class Continuation:
    """What the idle server wrote, from the start of an answer or from its middle. Places count bytes."""

    def __init__(self, written: Output) -> None:
        self.text = encoded(written.body)
        self.places: list[Place] = []
        self.overruled = False  # a penalty, a grammar or sampling chose a token, so the logprobs do not explain it
        for entry in written.logprobs or []:
            self._add(entry)
        self.starts = [place.start for place in self.places]

    def _add(self, entry: Mapping[str, Any]) -> None:
        token, position = Token.of(entry), self.places[-1].end if self.places else 0
        top = [Token.of(rival) for rival in entry.get("top_logprobs") or [] if rival["logprob"] > _FLOOR]
        top.sort(key=lambda rival: -rival.logprob)
        self.overruled |= bool(top) and token.logprob < top[0].logprob - _OVERRULED
        if token.spelling not in [rival.spelling for rival in top]:
            # llama.cpp lists a character of several tokens once, with the id and the rivals of its last.
            token, top = Token(token.spelling, token.logprob), []
        rivals = [rival for rival in top if rival != token]
        spelling = token.spelling if position or self.text.startswith(token.spelling) else token.spelling.lstrip()
        # A parser may have removed tags and white space, and some servers leave out tokens that make no text.
        slack = 0 if token.invisible else _SKIPPED_BYTES
        start = self.text.find(spelling, position, position + len(spelling) + slack)
        if start >= 0:
            self.places.append(Place(start, start + len(spelling), token, rivals))
        elif token.invisible and position == len(self.text):
            self.places.append(Place(position, position, token, rivals))

    def index_at(self, byte: int) -> int:
        """How many tokens end before a byte."""
        index = bisect_right(self.starts, byte) - 1
        past_it = index < 0 or self.places[index].start < self.places[index].end <= byte
        return index + 1 if past_it else index

    def flip(self, text: bytes, byte: int, stops: Sequence[str] = ()) -> Flip | None:
        """The smallest margin that explains why a text leaves this one at a byte, if the logprobs tell."""
        index = self.index_at(byte)
        if index == len(self.places) or not self.places[index].rivals:
            return None
        here = self.places[index]
        flips = [Flip(index, here.token.logprob - here.rivals[-1].logprob, None)]
        # The texts may agree past the flip: " there" beside " the" + "re".
        for earlier in range(max(0, index - _LOOK_BACK), index + 1):
            place = self.places[earlier]
            for rival in place.rivals:
                if place.could_be(rival, text[place.start :], stops):
                    flips.append(Flip(earlier, place.token.logprob - rival.logprob, rival))
        return min(flips, key=lambda flip: (flip.margin, flip.token is None))


def follows_logprobs(request: Request) -> bool:
    """Whether each token of the answer should be the likeliest. Otherwise margins mean nothing."""
    for name, value in (request.fields or {}).items():
        if _STEERS.search(name) and not _is_neutral(name, value):
            return False
    return not request.temperature


def _is_neutral(name: str, value: Any) -> bool:
    if "penalt" in name and isinstance(value, float | int):
        return abs(value - name.startswith("repe")) <= _SLIGHT_PENALTY
    return not value or value == "auto"


def encoded(text: str) -> bytes:
    return text.encode(errors="replace")


def shared_length(one: Sequence[Any], other: Sequence[Any]) -> int:
    """How far two texts agree."""
    low, high = 0, min(len(one), len(other))
    while low < high:
        middle = (low + high + 1) // 2
        if one[low:middle] == other[low:middle]:
            low = middle
        else:
            high = middle - 1
    return low
