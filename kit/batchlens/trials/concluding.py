"""What every policy concludes from a finished history."""

from dataclasses import replace

from ..records import Burst, Load, Trial, Verdict
from ..words import Health, Kind, Outcome, Why
from .history import History

_MOST_OF_THE_LOAD = 0.75


def concluded(history: History, clean: bool) -> Trial:
    """A trial that is corrupt if the judge says so, and otherwise `clean` only if it was a fair test."""
    verdict = replace(_verdict(history), referee_failed=history.referee_failed)
    trial = Trial(
        Outcome.UNRESOLVED, verdict, history.bursts() or _solo_pass(history), way=history.way, traits=history.traits
    )
    if history.corrupt:
        return replace(
            trial,
            outcome=Outcome.CORRUPT,
            onsets=history.onsets,
            fluent=history.fluent,
            lingers=history.lingers,
            warm_up=history.served_before_damage(),
        )
    fair = not (history.never_batched or history.died_reading or history.changed or history.fatal_shape)
    return replace(trial, outcome=Outcome.CLEAN) if clean and fair else trial


def _verdict(history: History) -> Verdict:
    verdict, bursts = history.judgement.verdict, history.bursts()
    if history.corrupt:
        return verdict
    if history.died_reading:
        return Verdict(Health.INCONCLUSIVE, Why.DIED_READING)
    if history.fatal_shape:
        return Verdict(Health.INCONCLUSIVE, Why.DIED_OF_SHAPE, fatal_shape=history.fatal_shape)
    if history.changed:
        return Verdict(Health.INCONCLUSIVE, Why.CHANGED)
    batched = max((burst.batched for burst in bursts), default=0)
    asked = max((burst.load.concurrency for burst in bursts), default=0)
    return replace(verdict, batched=batched) if 1 < batched < _MOST_OF_THE_LOAD * asked else verdict


def _solo_pass(history: History) -> list[Burst]:
    """The solo runs in a burst's form, for a trial that sent nothing else."""
    solos = history.solos
    if not solos:
        return []
    kinds = [history.label(solo).kind for solo in solos]
    errors, seconds = kinds.count(Kind.ERROR), (solos[-1].ended or 0) - (solos[0].started or 0)
    answered = len(solos) - errors
    return [Burst(Load(1), len(solos), 1, 1, kinds.count(Kind.CORRUPT), errors, seconds, answered, answered)]
