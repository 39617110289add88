"""Signs that show only beside solo runs: the same prompt's, or the solo runs as a group."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cache, cached_property

from ..records import Output
from .evidence import upper_bound
from .signs import CLEAR, SOFT, STRONG, Sign, in_code, scripts_in, signs

CUT_MID_SENTENCE = 1e-4
MIN_GROUP = 5
_WINDOW, _STRIDE, _INDEXED = 48, 16, 1000
_SENTENCE_END = re.compile(r"""[.!?:;。！？：؟।…\n`|}\]*]["'”’)）」]*\s*$""")
_MARKER = re.compile(r"[A-Z][a-z]{6,}")
_WORD = re.compile(r"[^\W\d_]\S*?(?=\W*(?:\s|$))")


def first_difference(one: str, other: str) -> int:
    low, high = 0, min(len(one), len(other))
    while low < high:
        middle = (low + high + 1) // 2
        low, high = (middle, high) if one[low:middle] == other[low:middle] else (low, middle - 1)
    return low


def beside_solo(output: Output, solo: Output, at: int) -> Iterator[Sign]:
    """Signs in how an output leaves its own solo run at a character."""
    body, rest, solo_rest = output.body, output.body[at:], solo.body[at:]
    if not rest.strip() and solo_rest.strip() and (output.finish_reason != "length" or len(solo_rest) > 30):
        mid_sentence = not _SENTENCE_END.search(body[-12:]) and not solo_rest.lstrip(" ").startswith("\n")
        if mid_sentence and len(solo_rest.strip()) > 2:
            yield Sign("early stop", "it stops in mid-sentence where the solo run goes on", at, CUT_MID_SENTENCE)
        else:
            # The end of a sentence is where a near tie with the end token is likeliest.
            yield Sign("early stop", "it stops where the solo run goes on", at, SOFT, floor=0.25)
    elif output.finish_reason == "stop" and len(body) < len(solo.body) / 2 and not _SENTENCE_END.search(body[-12:]):
        yield Sign("early stop", "it stops in mid-sentence, far sooner than the solo run", len(body), SOFT)
    elif solo.finish_reason == "stop" and output.finish_reason == "length":
        if not solo_rest.strip() or len(body) > 3 * len(solo.body):
            yield Sign("never stops", "it goes on where the solo run stops", len(solo.body), SOFT)
    if len(rest) >= 20 and solo_rest.find(rest[:40], 0, 70) > 0:
        yield Sign("dropped words", "it skips part of the solo run and then rejoins it", at, SOFT)
    if len(solo_rest) >= 20 and (extra := rest.find(solo_rest[:20], 0, 50)) > 1 and body.endswith(rest[:extra], 0, at):
        yield Sign("doubled words", f"{rest[:extra].strip()!r} is written twice", at, STRONG)
    if not rest.isascii() and (foreign := scripts_in(rest[:400]) - scripts_in(solo.body + (solo.prompt or "")[:999])):
        yield Sign("mixed scripts", f"{min(map(str, foreign))} appears, in neither prompt nor solo run", at, SOFT)


class SoloGroup:
    """What the solo runs look like together."""

    def __init__(self, solos: Sequence[Output], everything: Sequence[Output]) -> None:
        self.solos = solos
        self.markers = {output.marker for output in everything if output.marker}
        lengths = sorted(len(solo.body) for solo in solos)
        self.short = lengths[len(lengths) // 20] / 2 if len(solos) >= MIN_GROUP else 0
        self.all_stop = len(solos) >= MIN_GROUP and all(solo.finish_reason == "stop" for solo in solos)
        self.signs = {id(solo): signs(solo) for solo in solos}
        self.shown = Counter(sign.symptom for found in self.signs.values() for sign in found)
        self.rate_bound = cache(lambda symptom: upper_bound(self.shown[symptom], len(solos), 0.995))

    def signs_of(self, solo: Output) -> list[Sign]:
        return self.signs[id(solo)] if id(solo) in self.signs else signs(solo)

    def unpaired(self, output: Output) -> Iterator[Sign]:
        size = len(output.body)
        if size < self.short and output.finish_reason != "length":
            reason = f"it has {size} characters, and the solo runs have {2 * self.short:.0f} or more"
            yield Sign("early stop", reason, size, SOFT)
        if self.all_stop and output.finish_reason == "length":
            yield Sign("never stops", "it runs into the limit, and no solo run does", size, SOFT)

    def foreign(self, output: Output, solo: Output | None, at: int) -> Iterator[Sign]:
        """Text from a character on that belongs to another request, or to no language that the solo runs speak."""
        body, own = output.body, (solo.body if solo else "") + (output.prompt or "")
        for word in _MARKER.finditer(body) if self.markers else ():
            if word[0] in self.markers and word[0] not in (output.prompt or word[0]):
                yield Sign("another request's text", f"{word[0]} is another prompt's marker", word.start(), CLEAR)
                break
        tail = body[at + 8 : at + 168]
        if solo and tail not in own:
            offsets = range(_STRIDE if len(tail) >= _WINDOW + _STRIDE else 0)
            sources = map(self._windows.get, [body, *(tail[offset : offset + _WINDOW] for offset in offsets)])
            if any(source and tail in source.body for source in sources):
                strength = SOFT if self._boilerplate else STRONG
                yield Sign("another request's text", "it continues as another prompt's solo run", at, strength)
        if self._vocabulary and not in_code(body, len(body) - 1):
            for start in {at, max(at, len(body) - 200)}:
                words = _WORD.findall(body[start : start + 200].lower())
                if len(words) >= 10 and sum(w in self._vocabulary for w in words) < 0.15 * len(words):
                    if sum(word in own.lower() for word in words) < len(words) / 2:
                        # Unpaired, it may be a fair answer in another language.
                        strength = STRONG if solo and self._speaks_like_the_rest(solo) else SOFT
                        yield Sign("word salad", "hardly a word here occurs in any solo run", start, strength)
                    break

    def _speaks_like_the_rest(self, solo: Output) -> bool:
        words = _WORD.findall(solo.body[:400].lower())
        return sum(self._vocabulary[word] > 1 for word in words) > 0.3 * len(words)

    @cached_property
    def _vocabulary(self) -> Counter[str]:
        """How many solo runs use each word; empty if they share too few words to tell salad from news."""
        texts = [_WORD.findall(solo.body[:_INDEXED].lower()) for solo in self.solos[:: len(self.solos) // 2000 + 1]]
        counts = Counter(word for words in texts for word in set(words))
        shared = sum(counts[word] > 1 for words in texts for word in words)
        return counts if len(texts) >= MIN_GROUP and shared > 0.4 * sum(map(len, texts)) else Counter()

    @cached_property
    def _windows(self) -> dict[str, Output | None]:
        owners: dict[str, Output | None] = {}
        for solo in self.solos[:5000]:
            starts = range(0, min(len(solo.body) - _WINDOW, _INDEXED) + 1, _STRIDE)
            whole = [solo.body] * (_WINDOW / 2 <= len(solo.body) <= _INDEXED)
            for window in [*whole, *(solo.body[start : start + _WINDOW] for start in starts)]:
                owners[window] = solo if owners.get(window, solo) is solo else None
        return owners

    @cached_property
    def _boilerplate(self) -> bool:
        return len(self.solos) < MIN_GROUP or None in self._windows.values()
