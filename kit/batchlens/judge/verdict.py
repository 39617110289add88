"""From labels to one of three verdicts."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from ..records import Label, Output, Reading, Verdict
from ..words import Health, Kind, Way, Why
from .evidence import CLEAR, outputs_to_rule_out, upper_bound
from .labels import CanReread, labels_of
from .memo import Memo
from .signs import is_refusal
from .sources import gathered
from .stakes import Labelled, Stakes

SAVED_OUTPUTS, SAVED_RATE = 30, 0.1
_SEVERAL = 3


@dataclass(frozen=True)
class Judgement:
    labels: list[Label]
    verdict: Verdict
    evidence: float = 0  # an e-value; above 1 it leans towards damage


class Judge:
    """Judges one run, as often as it grows. The same outputs and readings always get the same judgement.

    `rule_out` is the rate of damage that "healthy" must exclude. In a `live` run, the idle server can still be asked.
    """

    def __init__(self, rule_out: float | None = None, live: bool = False) -> None:
        self.rule_out, self.live, self._memo = rule_out, live, Memo()

    def __call__(
        self, outputs: Sequence[Output], readings: Mapping[int, Reading], can_reread: CanReread = lambda output: False
    ) -> Judgement:
        dossiers, noise = gathered(outputs, readings, self._memo)
        labels = labels_of(dossiers, self.live, can_reread, self._memo)
        labelled = list(zip(outputs, labels, strict=True))
        stakes = Stakes(labelled)
        if stakes.convict and any(label.kind is Kind.CORRUPT for label in labels):
            verdict = _corrupt(labelled, stakes.threshold())
        else:
            verdict = self._short_of_conviction(labelled, stakes.evidence)
        return Judgement(labels, replace(verdict, margin_limit=noise.limit()), stakes.evidence)

    def _short_of_conviction(self, labelled: Labelled, evidence: float) -> Verdict:
        loaded = [(output, label) for output, label in labelled if not output.solo and not output.cancelled]
        shape = loaded[0][0].shape if loaded else "plain"
        if errors := _errors(labelled, shape):
            commonest = Counter(errors).most_common(1)[0][0]
            return Verdict(Health.INCONCLUSIVE, Why.ERRORS, outputs=len(labelled), errors=len(errors), detail=commonest)
        if max((output.batched for output, _ in loaded), default=0) == 1:
            return Verdict(Health.INCONCLUSIVE, Why.NEVER_BATCHED)
        claimed = self._claimed([(output, label) for output, label in loaded if output.shape == shape])
        facts = _facts(claimed, labelled, outputs_to_rule_out(self.rule_out) if self.rule_out else SAVED_OUTPUTS)
        allowed = self.rule_out or SAVED_RATE
        flagged = [(output, label) for output, label in labelled if label.symptom]
        if flagged and (evidence > 1 or _too_suspect(flagged, allowed * facts.checked)):
            likeliest = min((label for _, label in flagged), key=lambda label: label.chance)
            return replace(facts, why=Why.SUSPECTS, outputs=len(loaded), damaged=len(flagged), detail=likeliest.reason)
        if facts.undecided > allowed * facts.outputs:
            reasons = Counter(label.reason for _, label in claimed if not label.checked)
            return replace(facts, why=Why.UNDECIDED, detail=reasons.most_common(1)[0][0])
        if facts.checked < facts.needed or self.rule_out and (facts.bound or 1) > allowed:
            return facts
        return replace(facts, kind=Health.HEALTHY, why=Why.NO_DAMAGE)

    def _claimed(self, loaded: Labelled) -> Labelled:
        """The outputs that "healthy" would be a claim about."""
        sizes = Counter(output.concurrency or 0 for output, _ in loaded)
        if self.live:  # one load says little about another, so the bound is for the one that was tried most
            main = max(sizes, key=lambda level: (sizes[level], level), default=None)
            return [(output, label) for output, label in loaded if output.concurrency == main]
        top = max(sizes, default=0)
        return [(output, label) for output, label in loaded if label.tokens_read or (output.concurrency or 0) == top]


def _errors(labelled: Labelled, first_shape: str) -> list[str]:
    """Later shapes are the kit's own idea, so turning their requests down is no verdict on the server."""
    errors = [(output, label.reason) for output, label in labelled if label.kind is Kind.ERROR]
    return [error for output, error in errors if output.shape in (first_shape, "plain") or not is_refusal(error)]


def _too_suspect(flagged: Labelled, allowed: float) -> bool:
    """Whether flags too weak to convict forbid "healthy": a clear one, or a third of what it allows in one shape."""
    suspects = Counter(shape for shape, *_ in {(o.shape, o.key or o.id, label.symptom) for o, label in flagged})
    return max(suspects.values()) > allowed / 3 or any(label.chance <= CLEAR for _, label in flagged)


def _corrupt(labelled: Labelled, threshold: int | None) -> Verdict:
    loaded = [(output, label) for output, label in labelled if not output.solo]
    under_load = any(label.kind is Kind.CORRUPT for _, label in loaded)
    among = loaded if under_load else [(output, label) for output, label in labelled if output.solo]
    symptoms = Counter(label.symptom for _, label in among if label.kind is Kind.CORRUPT and label.symptom)
    return Verdict(
        Health.CORRUPT,
        Why.DAMAGE,
        [symptom for symptom, _ in symptoms.most_common()],
        threshold,
        outputs=len(among),
        damaged=symptoms.total(),
        intermittent=under_load and threshold == 1,
    )


def _facts(claimed: Labelled, labelled: Labelled, needed: int) -> Verdict:
    """What was examined. An output that could not be cleared may be damaged, and counts against the bound."""
    checked = [(output, label) for output, label in claimed if label.checked]
    answers = [o.answer.lower() in o.body.lower() for o, _ in labelled if o.solo and o.answer and o.finish_reason]
    return Verdict(
        Health.INCONCLUSIVE,
        Why.TOO_FEW,
        outputs=len(claimed),
        undecided=len(claimed) - len(checked),
        checked=len(checked),
        needed=needed,
        bound=upper_bound(len(claimed) - len(checked), len(claimed)),
        bursts=len({(output.concurrency, output.burst) for output, _ in checked if output.burst is not None}),
        share_read=sum(label.tokens_read for _, label in claimed) / (sum(output.tokens for output, _ in claimed) or 1),
        max_tokens=max((output.max_tokens or 0 for output, _ in checked), default=0),
        levels=sorted({output.concurrency for output, _ in checked if output.concurrency}),
        ways=[way for way in Way if any(label.evidence == way for _, label in checked)],
        sampled=any(output.temperature for output, _ in claimed),
        unanswered=len(answers) > _SEVERAL and sum(answers) < len(answers) / 2,
    )
