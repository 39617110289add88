"""The margin test: how sure was the solo run of the token at which another output left it?"""

from bisect import bisect_right
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..records import PART_BREAK, Output
from .signs import SPECIAL_TOKEN

MIN_LIMIT = 0.1
MAX_SCALE = 0.5  # about twice the noise of a 4-bit cache
_SCALES = np.geomspace(0.002, MAX_SCALE, 40)
_DAMAGE_RATES = np.concatenate([[0], np.geomspace(1e-5, 0.5, 18)])
_EDGES = np.concatenate([[0], np.geomspace(0.002, 30, 90), [np.inf]])
_GAPS = np.concatenate([[0.001], np.sqrt(_EDGES[1:-2] * _EDGES[2:-1]), [30]])
_FLOOR = -99
_LIKELIHOOD_DROP = 2.7  # a one-sided 99% bound


@dataclass(frozen=True)
class Flip:
    index: int
    margin: float
    exact: bool  # otherwise the new token is outside the listed ones, and its margin is at least this


def _bytes(entry: dict[str, Any]) -> bytes:
    return bytes(entry["bytes"]) if entry.get("bytes") else str(entry.get("token", "")).encode(errors="replace")


def _invisible(token: bytes) -> bool:
    text = token.decode(errors="replace")
    return not text.strip() or bool(SPECIAL_TOKEN.fullmatch(text)) or text.startswith("<") and text.endswith(">")


class SoloTokens:
    """A solo run's tokens, each with its place in the text and its rivals."""

    def __init__(self, solo: Output) -> None:
        self.body = solo.body.encode(errors="replace")
        self.starts: list[int] = []
        self.ends: list[int] = []
        self.tops: list[list[dict[str, Any]]] = []
        self.overruled = 0
        position = 0
        for entry in solo.logprobs or []:
            token = _bytes(entry)
            token = token.lstrip() if not position and not self.body.startswith(token) else token
            # A parser may have removed tags and white space, and some servers skip tokens that make no text.
            start = self.body.find(token, position, position + len(token) + (0 if _invisible(token) else 16))
            if start < 0 and position == len(self.body) and _invisible(token):
                start, token = position, b""
            if start < 0:
                continue
            # A server that reports logprobs after sampling puts every rival at its floor.
            top = sorted(
                (r for r in entry.get("top_logprobs") or [] if r["logprob"] > _FLOOR),
                key=lambda rival: -rival["logprob"],
            )
            greedy = bool(top) and entry["logprob"] >= top[0]["logprob"] - 1e-6
            self.overruled += bool(top) and not greedy
            whole = greedy and len(top) > 1 and any(_bytes(rival) == _bytes(entry) for rival in top[:3])
            position = start + len(token)
            self.starts.append(start)
            self.ends.append(position)
            self.tops.append(top if whole else [])
        self.gaps = np.array([top[0]["logprob"] - top[1]["logprob"] if top else np.nan for top in self.tops])

    def index_at(self, prefix: str) -> int:
        return max(0, bisect_right(self.starts, len(prefix.encode(errors="replace"))) - 1)

    def flip(self, body: str, at: int) -> Flip | None:
        """The smallest margin that explains a difference at a character, or None where the logprobs are silent."""
        other, shared = body.encode(errors="replace"), len(body[:at].encode(errors="replace"))
        index = self.index_at(body[:at])
        if not self.tops or not self.tops[index] or shared >= self.ends[index] > self.starts[index]:
            return None
        flips = []
        # The text may agree past the flip: " there" beside " the" + "re".
        for i in range(index, max(-1, index - 3), -1):
            rest, own = other[self.starts[i] :], self.body[self.starts[i] : self.ends[i]]
            for rival in self.tops[i]:
                if rival is not self.tops[i][0] and _bytes(rival) != own and _continues(_bytes(rival), rest, i == 0):
                    flips.append(Flip(i, self.tops[i][0]["logprob"] - rival["logprob"], True))
        top = self.tops[index]
        if not any(flip.index == index for flip in flips):
            flips.append(Flip(index, top[0]["logprob"] - top[-1]["logprob"], False))
        return min(flips, key=lambda flip: flip.margin)


def _continues(token: bytes, rest: bytes, first: bool) -> bool:
    if not rest[:8].strip() and len(rest) < 8 or rest.startswith(PART_BREAK.encode()):
        return _invisible(token)
    if not token or "\ufffd".encode() in token:  # two ways to show part of a character
        return not rest[: len(token) or 1].isascii()
    token = token.lstrip() if first and not rest[:1].isspace() else token
    return bool(token) and rest.startswith(token)


def margin_limit(agreements: Iterable[tuple[SoloTokens, int, Flip | None]], known: float | None = None) -> float | None:
    """The margin above which a flip is not this server's noise, from (solo, tokens that held, flip) triples.

    Fits P(flip at gap m) = e + logistic(-m / s) over every token, the near ties that held included. The term e
    absorbs real damage. The limit is ten times the upper bound of s. A few short outputs bound s poorly, so a limit
    that is `known` from a like setup stands until these outputs show more noise than it allows.
    """
    held, flipped = np.zeros(len(_GAPS)), np.zeros(len(_GAPS))
    for tokens, count, flip in agreements:
        gaps = tokens.gaps[:count]
        held += np.bincount(_bin(gaps[np.isfinite(gaps)]), minlength=len(_GAPS))
        if flip:
            flipped[_bin(flip.margin)] += 1
    if not held.any() and not flipped.any():
        return None
    noise = 1 / (1 + np.exp(np.minimum(_GAPS / _SCALES[:, None], 50)))
    chance = _DAMAGE_RATES[:, None, None] + (1 - _DAMAGE_RATES[:, None, None]) * noise
    profile = (np.log(chance) @ flipped + np.log1p(-chance) @ held).max(0)
    limits = 10 * _SCALES[profile >= profile.max() - _LIKELIHOOD_DROP]
    return max(min(float(limits.max()), max(known or np.inf, 2 * float(limits.min()))), MIN_LIMIT)


def _bin(gaps: Any) -> Any:
    return np.searchsorted(_EDGES[1:-1], gaps, "right")
