"""From the evidence on each output to its one label, which nothing changes afterwards."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from math import sqrt

from ..records import Label, Output
from ..words import Kind, Symptom, Way
from .continuation import encoded, follows_logprobs
from .dossier import Dossier
from .evidence import STRONG, WEAK, Evidence
from .memo import Memo

CanReread = Callable[[Output], bool]
_SEVERAL = 3


@dataclass(frozen=True)
class _Prevalence:
    shown: Counter[Symptom]
    firm: set[Symptom]  # that some output shows beyond doubt
    outputs: int

    def is_beyond(self, symptom: Symptom, chance: float) -> bool:
        """Whether a symptom is far commoner under load than a healthy server would make it."""
        expected = chance * self.outputs
        return self.shown[symptom] >= _SEVERAL and self.shown[symptom] > expected + 3 * sqrt(expected * (1 - chance))


def labels_of(dossiers: Sequence[Dossier], live: bool, can_reread: CanReread, memo: Memo) -> list[Label]:
    """In a `live` run the idle server can still be asked, so nothing is convicted until it has been."""
    loaded = [dossier for dossier in dossiers if not dossier.output.solo]
    signs = [sign for dossier in loaded for sign in dossier.evidence]
    firm = {sign.symptom for sign in signs if sign.chance <= STRONG}
    prevalence = _Prevalence(Counter(sign.symptom for sign in signs), firm, len(loaded))
    labels = []
    for dossier in dossiers:
        work = partial(_label, dossier, prevalence, unsettled=live and _unsettled(dossier, can_reread))
        labels.append(work() if dossier.evidence or dossier.by_margin else memo.label(dossier, work))
    return labels


def _unsettled(dossier: Dossier, can_reread: CanReread) -> bool:
    # A text can drift into a loop that its solo run lacks. Only re-reading shows that the loop is the model's own.
    worth_rereading = bool(dossier.evidence) and not dossier.reread and can_reread(dossier.output)
    return worth_rereading or not dossier.settled


def _label(dossier: Dossier, prevalence: _Prevalence, unsettled: bool) -> Label:
    if dossier.evidence or dossier.by_margin:
        label = _suspected(dossier, prevalence)
    elif dossier.output.error:
        label = Label(Kind.ERROR, dossier.output.error)
    else:
        label = _unsuspected(dossier)
    if unsettled and label.kind is Kind.CORRUPT:
        label = replace(label, kind=Kind.CANNOT_TELL)
    return _measured(label, dossier, unsettled)


def _suspected(dossier: Dossier, prevalence: _Prevalence) -> Label:
    # A sign names the damage better than a margin does, and a margin places it better.
    signs = sorted(dossier.evidence, key=lambda sign: (sign.source is None, sign.chance))
    margin = [dossier.by_margin] if dossier.by_margin else []
    telling = [sign for sign in signs if sign.chance <= STRONG or sign.source]
    named: Evidence = [*telling, *margin, *signs][0]
    chance = min(evidence.chance for evidence in (*signs, *margin))
    convicts = chance <= STRONG or prevalence.is_beyond(named.symptom, chance)
    convicts |= named.ambiguous and named.symptom in prevalence.firm
    return Label(
        Kind.CORRUPT if convicts else Kind.CANNOT_TELL,
        named.reason,
        named.symptom,
        at=min(evidence.at for evidence in (named, *margin)),
        source=named.source,
        evidence=_basis(dossier) if margin or dossier.comparison else "signs",
        chance=chance,
        visible=any(sign.chance < WEAK for sign in dossier.signs),
    )


def _unsuspected(dossier: Dossier) -> Label:
    reading, differs_at, basis = dossier.reading, dossier.leaves_solo_at, _basis(dossier)
    if reading is None:
        if dossier.output.cancelled:
            return Label(Kind.CANNOT_TELL, "the client hung up on it, as planned")
        if dossier.output.solo:
            return Label(Kind.SAME, "a solo run: the reference")
        return Label(Kind.CANNOT_TELL, "no sign of damage, but it was neither re-read nor compared with a solo run")
    at = min(reading.expected, default=differs_at)
    if _ends_unseen(dossier.output):
        return Label(Kind.CANNOT_TELL, "it runs to its limit in tokens that the server does not show", evidence=basis)
    if dossier.doubtful:
        reason = "it disagrees with the idle server more than rounding explains, but too little to convict"
        return Label(Kind.CANNOT_TELL, reason, at=at, evidence=basis)
    if not reading.to_end and not dossier.output.solo:
        return Label(Kind.CANNOT_TELL, _why_unread(dossier), at=at, evidence=basis)
    if at is not None:
        return Label(Kind.DRIFT, "it differs from the idle server only at near ties", at=at, evidence=basis)
    reason = "the same as the solo run" if reading.way is Way.SOLO else "the idle server would have written the same"
    return Label(Kind.SAME, reason, evidence=basis)


def _seen_tokens(output: Output) -> int:
    return min(output.tokens, len(encoded(output.body)) + 1)


def _ends_unseen(output: Output) -> bool:
    """As with hidden reasoning. Two empty texts are the same, but nothing in them was examined."""
    return output.finish_reason == "length" and (not output.body or _seen_tokens(output) < output.tokens / 2)


def _why_unread(dossier: Dossier) -> str:
    if dossier.output.temperature:
        return "it was sampled, so it need not match its solo run"
    if not follows_logprobs(dossier.output):
        return "it differs from its solo run, and its penalties or its grammar make margins meaningless"
    if dossier.leaves_solo_at is None:
        return "it matches its solo run, which was cut off before its end"
    if dossier.comparison and dossier.comparison.explained:
        return "it leaves its solo run at a near tie, and nothing could read on from there"
    return "it differs fluently from its solo run, and nothing could read on from there"


def _basis(dossier: Dossier) -> str:
    return dossier.reading.way if dossier.reading else "signs"


def _measured(label: Label, dossier: Dossier, unsettled: bool) -> Label:
    """With what the reading shows of the output's length, margins and onset."""
    output, reading, at = dossier.output, dossier.reading, label.at
    onset = None if at is None else round(output.tokens * at / max(1, len(output.body)))
    if reading is None:
        return replace(label, onset=onset, unsettled=unsettled)
    by_token = reading.from_start and reading.way is not Way.RESUME_TEXT
    if at is not None and by_token and reading.starts and at <= reading.starts[-1]:
        onset = bisect_left(reading.starts, at)
    return replace(
        label,
        onset=onset,
        margin=max(reading.margins, default=None) if reading.expected else None,
        expected=None if at is None else reading.expected.get(at),
        tokens_read=round(reading.share * _seen_tokens(output)),
        checked=label.kind in (Kind.SAME, Kind.DRIFT) and reading.to_end,
        unsettled=unsettled,
    )
