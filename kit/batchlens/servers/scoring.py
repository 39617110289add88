"""Re-reading by scoring: one prefill, in which the idle server rates every token of an output."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from ..judge.continuation import SURE_LEAD, Token
from ..records import Output, Reading
from ..words import Extent, Way

_SKIPPED = 16  # characters that a parser may have put in or taken out
_RECUTS, _WORTH_RECUTTING = 3, 0.3  # rounds; nats
_NOT_SPELT = re.compile(r"<[^\n<>]+>|\[/?[A-Z_]+\]|[\s\ufffd]")
_MARKS = 32  # characters that a format puts around the parts of an answer


@dataclass(frozen=True)
class Rated:
    """A token, and the best others in its place, best first."""

    token: Token
    rivals: Sequence[Token]

    @property
    def lead(self) -> float:
        return self.token.logprob - self.rivals[0].logprob if self.rivals else SURE_LEAD


Ids = Sequence[int]


class Rating(Protocol):
    """What scoring needs of a server. Each call gives None if the server cannot."""

    def rate(self, output: Output, prompt: Ids, answer: Ids) -> list[Rated] | None:
        """Each token of the answer, and then the one that the server would write next."""

    def prompt_ids(self, output: Output) -> Ids | None: ...

    def ids_of(self, output: Output, text: str) -> Ids | None: ...


@dataclass(frozen=True)
class Scorer:
    server: Rating
    way: Way = Way.SCORE

    def read(self, output: Output, extent: Extent, fork: int | None = None) -> Reading | None:
        if output.prompt_token_ids and output.token_ids:
            rated = self.server.rate(output, output.prompt_token_ids, output.token_ids)
            if rated and _spells(rated[:-1], output):
                return _reading(output, rated)
        rated = self._rated_by_text(output) if output.body == output.text else None
        return _reading(output, rated) if rated else None

    def _rated_by_text(self, output: Output) -> list[Rated] | None:
        """A text can be cut into tokens in several ways, and any but the model's own gives false margins."""
        prompt = self.server.prompt_ids(output)
        answer = self.server.ids_of(output, output.text) if prompt and output.text else []
        rated = self.server.rate(output, prompt, answer) if prompt and answer is not None else None
        for _ in range(_RECUTS):
            if not prompt or not rated or not (answer := self._recut(output, rated[:-1])):
                break
            again = self.server.rate(output, prompt, answer)
            if not again or _joined(again[:-1]) != _joined(rated[:-1]):
                return None
            if _total_margin(again) >= _total_margin(rated):
                break
            rated = again
        return rated

    def _recut(self, output: Output, rated: Sequence[Rated]) -> Ids | None:
        """Other ids for the same text, which take the server's best token wherever that spells the text too."""
        texts = [_text(entry.token) for entry in rated]
        ids: list[int | None] = []
        index = 0
        while index < len(rated):
            entry, best = rated[index], _text(rated[index].rivals[0]) if rated[index].rivals else ""
            covered, end = "", index
            while len(covered) < len(best) and end < len(rated):
                covered, end = covered + texts[end], end + 1
            if entry.lead < -_WORTH_RECUTTING and best and covered.isascii() and covered.startswith(best):
                rest = self.server.ids_of(output, covered[len(best) :]) if covered != best else []
                ids += [entry.rivals[0].id, *(rest or [])]
                index = end
            else:
                ids.append(entry.token.id)
                index += 1
        return None if ids == [entry.token.id for entry in rated] else [id for id in ids if id is not None]


def _text(token: Token) -> str:
    return token.spelling.decode(errors="replace")


def _joined(rated: Sequence[Rated]) -> str:
    return "".join(_text(entry.token) for entry in rated)


def _total_margin(rated: Sequence[Rated]) -> float:
    return sum(max(0, -entry.lead) for entry in rated)


def _spells(rated: Sequence[Rated], output: Output) -> bool:
    """Sound ids say nothing of a text that was damaged on its way out."""
    spelt = _NOT_SPELT.sub("", _joined(rated)).lower()
    # A parser rewrites a tool call's punctuation, so only its words can be looked for.
    calls = " ".join(f"{call.get('name')} {call.get('arguments')}" for call in output.tool_calls or [])
    parts = [_NOT_SPELT.sub("", part).lower() for part in (output.reasoning, output.text, *re.findall(r"\w+", calls))]
    position = 0
    for part in parts:
        if (found := spelt.find(part, position)) < 0:
            return False
        position = found + len(part)
    allowed = max((len(stop) + _SKIPPED for stop in output.stop_strings), default=0)
    allowed += _MARKS if output.reasoning else 0
    return bool(calls) or len(spelt) - sum(map(len, parts)) <= allowed


def _reading(output: Output, rated: Sequence[Rated]) -> Reading:
    body, position = output.body, 0
    starts, leads = [], []
    expected: dict[int, str] = {}
    *written, following = rated
    written[-1:] = [_before_its_cut(last, output.stop_strings) for last in written[-1:]]
    for entry in written:
        text = _text(entry.token)
        found = body.find(text, position, position + len(text) + (0 if entry.token.invisible else _SKIPPED))
        start, position = (found, found + len(text)) if found >= 0 else (position, position)
        starts.append(start)
        leads.append(round(entry.lead, 3))
        if entry.lead < 0:
            expected.setdefault(start, _shown(entry.rivals[0]))
    to_end = True
    if output.ends_itself and not _has_its_ending(written, output):
        ends = _ends(following, output.stop_strings)
        starts.append(len(body))
        leads.append(round(_end_lead(following, ends), 3))
        if leads[-1] < 0:
            expected[len(body)] = _shown(following.token)
            to_end = bool(ends)  # an end that is not even listed has a margin of at least this, and is no near tie
    return Reading(Way.SCORE, starts, leads, expected, to_end=to_end, length=len(written))


def _before_its_cut(last: Rated, stops: Sequence[str]) -> Rated:
    """A stop string can cut the last token in two, as a line break does to a full stop and the break after it."""
    if last.lead < 0 and last.rivals[0].runs_into(stops, last.token.spelling):
        return Rated(last.rivals[0], [last.token])
    return last


def _has_its_ending(written: Sequence[Rated], output: Output) -> bool:
    """Whether the rated tokens include the end token, or a stop string."""
    tail = _joined(written[-_SKIPPED:])
    return any(last.token.is_tag for last in written[-1:]) or any(stop in tail for stop in output.stop_strings)


def _shown(token: Token) -> str:
    """Nothing for the end of the answer, and a placeholder for part of a character."""
    return "" if token.is_tag else _text(token) or "\ufffd"


def _ends(following: Rated, stops: Sequence[str]) -> list[Token]:
    tokens = (following.token, *following.rivals)
    return [token for token in tokens if token.is_tag or not token.spelling or token.runs_into(stops)]


def _end_lead(following: Rated, ends: Sequence[Token]) -> float:
    if following.token in ends or not following.rivals:
        return following.lead
    return (ends or following.rivals[-1:])[0].logprob - following.token.logprob
