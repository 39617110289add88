"""One label for each output."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

from ..records import Label, Output
from .margins import Flip, SoloTokens, margin_limit
from .reference import MIN_GROUP, SoloGroup, beside_solo, first_difference
from .signs import CLEAR, SOFT, STRONG, Sign, signs

ABOVE_LIMIT = 1e-3
MAX_DRIFT = 2.0  # nats; a wider margin is never called harmless, however noisy the server
_AFTER_DRIFT = 0.1  # the share of drifted outputs that may show a slight sign
_OPENING = 40  # characters within which an answer is unlikely to have ended
_SOLO_SLACK = 8  # tokens that a confirming solo run goes past the one in question


@dataclass
class _Pair:
    output: Output
    solo: Output | None = None  # None where the texts are not expected to match
    at: int | None = None  # None where they agree as far as both go
    flip: Flip | None = None


class Labeller:
    """Labels outputs against their own solo runs, or screens them against `borrowed` ones of another setup."""

    def __init__(self, outputs: Sequence[Output], borrowed: Sequence[Output] = (), limit: float | None = None) -> None:
        self.outputs = outputs
        solos = [output for output in outputs if output.solo and not output.error]
        self.borrowed = {solo.prompt: solo for solo in reversed(borrowed) if not solo.error}
        self.own: dict[str | None, Output] = {}
        for solo in solos:
            if solo.prompt not in self.own or _cut_before(self.own[solo.prompt], solo):
                self.own[solo.prompt] = solo
        self.own.pop(None, None)
        self._tokens: dict[int, SoloTokens] = {}
        references = [*self.own.values(), *self.borrowed.values()][:200]
        overruled = sum(self.tokens(solo).overruled for solo in references)
        self.sampled = overruled > 0.05 * sum(len(self.tokens(solo).tops) for solo in references)
        group = [
            solo
            for solo in solos
            if self.sampled or solo.temperature or self.own.get(solo.prompt, solo) is solo and not solo.after_load
        ]
        self.group = SoloGroup([*self.borrowed.values()] or group, [*outputs, *borrowed])
        self.finishes_reported = any(output.finish_reason for output in (*outputs, *borrowed))
        self.pairs = [self._pair(output) for output in outputs]
        # The same flip recurs from burst to burst, and counts once.
        distinct = {(id(p.solo), p.at): (p.solo, p) for p in self.pairs if p.solo and p.solo is not p.output}
        self.limit = margin_limit(
            ((self.tokens(s), self._held(s, p), p.flip) for s, p in distinct.values() if s.logprobs), limit
        )

    def tokens(self, solo: Output) -> SoloTokens:
        if id(solo) not in self._tokens:
            self._tokens[id(solo)] = SoloTokens(solo)
        return self._tokens[id(solo)]

    def _pair(self, output: Output) -> _Pair:
        solo = self.own.get(output.prompt) or self.borrowed.get(output.prompt)
        if output.after_load and (self.borrowed or solo is output):
            solo = self.borrowed.get(output.prompt)
        if solo is None or output.error:
            return _Pair(output)
        body, solo_body = output.body, solo.body
        at = first_difference(body, solo_body)
        if (
            body == solo_body
            or (_cut_before(output, solo) and at >= len(body.rstrip("\ufffd")))
            or (_cut_before(solo, output) and at >= len(solo_body.rstrip("\ufffd")))
        ):
            return _Pair(output, solo)
        if self.sampled or output.temperature:
            return _Pair(output)
        return _Pair(output, solo, at, self.tokens(solo).flip(body, at) if solo.logprobs else None)

    def _held(self, solo: Output, pair: _Pair) -> int:
        agreed = pair.output.body[: pair.at]
        return pair.flip.index if pair.flip else self.tokens(solo).index_at(agreed)

    def labels(self) -> list[Label]:
        found = [self._signs(pair) for pair in self.pairs]
        loaded = [(pair, shown) for pair, shown in zip(self.pairs, found, strict=True) if not pair.output.solo]
        # A healthy output shows a sign only after drifting, so on a steady server a slight sign says more.
        unflagged = [pair.at is not None or not pair.solo for pair, shown in loaded if not shown]
        drifting = max(0.01, (sum(unflagged) + 1) / (len(unflagged) + 1))
        shown = Counter(sign.symptom for _, found_here in loaded for sign in found_here)
        usual = {
            s for s, n in self.group.shown.items() if shown[s] / (len(loaded) or 1) <= n / len(self.group.solos) + 0.03
        }
        labels = []
        for pair, here in zip(self.pairs, found, strict=True):
            weighed = [self._weighed(sign, pair, drifting if pair.solo else 1) for sign in here]
            label = self._label(pair, sorted(weighed, key=lambda item: item[0]), usual)
            labels.append(self._placed(label, pair))
        return labels

    def _signs(self, pair: _Pair) -> list[Sign]:
        output, solo = pair.output, pair.solo
        if output.error or id(output) in self.group.signs or solo is output:
            return []
        found = signs(output)
        # A sign that a solo run shows too is not load-dependent. But a damaged server or cache can repeat the
        # damage alone, so a solo run that came after a burst does not excuse a clear sign.
        for reference in filter(None, (solo, self.borrowed.get(output.prompt)) if solo else ()):
            also = {s.symptom for s in self.group.signs_of(reference) if s.strength > CLEAR or not reference.after_load}
            also |= {"wrong answer"} if _cut_before(output, reference) else set()
            found = [sign for sign in found if sign.symptom not in also]
        if solo and pair.at is not None:
            found += [*beside_solo(output, solo, pair.at), *self.group.foreign(output, solo, pair.at)]
            if pair.flip and self.limit and pair.flip.exact and pair.flip.margin <= self.limit:
                # After a near tie the text is free to differ, and to end elsewhere.
                found = [s for s in found if s.strength == CLEAR or s.strength < SOFT and s.at > pair.at + 20]
        elif solo and len(output.body) <= len(solo.body):
            found = [sign for sign in found if sign.strength == CLEAR or sign.symptom == "failed check"]
        elif solo:
            found = [sign for sign in found if sign.strength < SOFT or sign.symptom == "loop"]
        elif not output.solo:
            found += [*self.group.unpaired(output), *self.group.foreign(output, None, 0)]
        return [sign for sign in found if self.finishes_reported or sign.symptom != "no finish reason"]

    def _weighed(self, sign: Sign, pair: _Pair, drifting: float) -> tuple[float, Sign]:
        background = self.group.rate_bound(sign.symptom)
        if (
            sign.symptom in self.group.shown
            or sign.may_be_style
            and len(self.group.solos) < MIN_GROUP
            and not pair.solo
        ):
            sign = replace(sign, strength=SOFT)
        elif pair.output.ignore_eos and sign.symptom != "special tokens":
            # Past a hidden end token, or after a random prompt, a healthy model loops too.
            doubtful = sign.at > _OPENING if self.group.solos else sign.symptom in ("loop", "flood")
            return background, replace(sign, strength=SOFT if doubtful else sign.strength)
        # Solo runs cannot show a difference from themselves, so no number of them makes one rare.
        background = max(background, _AFTER_DRIFT) if pair.solo else background
        return max(sign.floor, drifting * min(sign.strength, background)), sign

    def _label(self, pair: _Pair, weighed: list[tuple[float, Sign]], usual: set[str]) -> Label:
        output, flip = pair.output, pair.flip
        if output.failure:
            return Label("corrupt", output.error or "", output.failure, len(output.body), chance=CLEAR)
        if output.error:
            return Label("error", output.error)
        if id(output) in self.group.signs or pair.solo is output:
            return Label("same", "a solo run: the reference")
        evidence = "solo run" if pair.solo else "solo runs as a group" if self.group.solos else "signs"
        label = None
        if weighed:
            chance, sign = weighed[0]
            if sign.symptom in usual:
                label = Label("drift", f"{sign.reason}, as often happens in the solo runs", evidence=evidence)
            else:
                label = Label("corrupt", sign.reason, sign.symptom, sign.at, evidence=evidence, chance=chance)
                label.kind = "corrupt" if sign.strength <= STRONG else "cannot tell"
        if (damage := self._by_margin(pair)) and not (label and label.symptom):
            label = damage
        elif damage and label:
            label = replace(label, kind="corrupt", at=pair.at, chance=min(label.chance, damage.chance))
            label.evidence = damage.evidence
        return replace(label or self._harmless(pair, evidence), margin=flip.margin if flip else None)

    def _by_margin(self, pair: _Pair) -> Label | None:
        if not self.limit or pair.at is None:
            return None
        clear = max(2 * self.limit, 1.0)
        if pair.flip and pair.flip.margin > self.limit:
            reason = (
                f"it leaves the solo run at a margin of {pair.flip.margin:.2f} nats; noise ends at {self.limit:.2f}"
            )
            # Noise falls off exponentially with the margin.
            way = (pair.flip.margin - self.limit) / (clear - self.limit)
            chance = max(CLEAR, ABOVE_LIMIT * (CLEAR / ABOVE_LIMIT) ** min(way, 2))
            return Label("corrupt", reason, "wrong tokens", pair.at, evidence="margin", chance=chance)
        # Cutting text into tokens afresh can cost one or two bad scores by itself.
        if (unlikely := sum(score > max(self.limit, MAX_DRIFT) for score in pair.output.scores or [])) >= 3:
            if unlikely >= 0.05 * len(pair.output.scores or []):
                reason = f"an idle server finds {unlikely} of its later tokens far from the best"
                return Label("corrupt", reason, "wrong tokens", pair.at, evidence="scores", chance=ABOVE_LIMIT)
        return None

    def _harmless(self, pair: _Pair, evidence: str) -> Label:
        output, flip = pair.output, pair.flip
        if not pair.solo:
            return Label("same", "no sign of damage", evidence=evidence)
        if pair.at is None:
            extent = "" if output.body == pair.solo.body else ", as far as both were allowed to go"
            return Label("same", f"the same as the solo run{extent}", evidence=evidence)
        # Where all the listed tokens tie, noise can reach an unlisted one; damage would not strike only there.
        if flip and flip.margin <= (MAX_DRIFT if flip.exact else min(MAX_DRIFT, self.limit or 0) / 2):
            return Label("drift", f"it leaves the solo run at a near tie ({flip.margin:.2f} nats)", evidence="margin")
        # An answer that came before the difference says nothing of what follows it.
        if not flip and output.answer and output.answer.lower() in output.body[pair.at :].lower():
            return Label(
                "drift", "it differs, shows no sign of damage and reaches the right answer", evidence="answers"
            )
        missing = (
            "its logprobs there do not decide it" if pair.solo.logprobs else "there are no logprobs to judge that by"
        )
        return Label("cannot tell", f"it differs fluently from the solo run, and {missing}", evidence=evidence)

    def _placed(self, label: Label, pair: _Pair) -> Label:
        """Add the place in tokens, and hold back what only this setup's own solo run may convict."""
        output = pair.output
        label.at = pair.at if label.at is None else label.at
        if label.at is not None:
            tokens = output.tokens or len(output.body) // 4
            label.onset = round(label.at / max(1, len(output.body)) * tokens)
            if pair.flip and label.at == pair.at:
                label.onset = pair.flip.index
        elif pair.solo and _cut_before(pair.solo, output):
            label.onset = pair.solo.max_tokens  # nothing past this was compared
        if not label.symptom or output.failure or output.prompt is None:
            return label
        if output.solo:
            return label if pair.solo and not self.borrowed else replace(label, kind="cannot tell")
        if label.symptom in ("special tokens", "flood") and label.chance == CLEAR:
            return label  # no later solo run could excuse it
        own = self.own.get(output.prompt)
        if own is None and (self.borrowed or output.shape != "plain"):
            whole = label.evidence != "margin" or label.onset is None
            return replace(label, kind="cannot tell", needs_solo=0 if whole else (label.onset or 0) + _SOLO_SLACK)
        if own and _cut_before(own, output) and label.evidence != "margin" and label.chance > CLEAR:
            return replace(label, kind="cannot tell", needs_solo=0)
        return label


def _cut_before(one: Output, other: Output) -> bool:
    """Whether one output ended only because it was allowed fewer tokens than the other."""
    if one.max_tokens and other.max_tokens:
        return one.max_tokens < other.max_tokens and one.finish_reason in ("length", None)
    return one.finish_reason == "length" and len(one.body) < len(other.body) - 30
