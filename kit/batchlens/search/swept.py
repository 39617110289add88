"""What the latest sweep showed, and which trials have followed it."""

from collections.abc import Sequence

from ..records import Burst, Trial
from ..words import Outcome, Purpose, Symptom
from .narrowing import Narrowing, found_load


def last_sweep(trials: Sequence[Trial]) -> Trial | None:
    return next((trial for trial in reversed(trials) if trial.purpose is Purpose.SWEEP), None)


def since_the_sweep(trials: Sequence[Trial], purpose: Purpose) -> list[Trial]:
    sweep = last_sweep(trials)
    return [trial for trial in trials if sweep and trial.id > sweep.id and trial.purpose is purpose]


def narrowing(trials: Sequence[Trial]) -> Narrowing:
    """For trials whose sweep is corrupt."""
    sweep = last_sweep(trials)
    assert sweep
    later = [trial for trial in since_the_sweep(trials, Purpose.TRIGGER) if trial.outcome is not Outcome.UNRESOLVED]
    swept = up_to_the_fault(sweep) if _went_bad(sweep) else sweep.bursts
    return Narrowing([swept, *(trial.bursts for trial in later)], sweep.fluent, damage_lasts(sweep))


def damage_lasts(sweep: Trial) -> bool:
    return cascades(sweep) or sweep.lingers or _went_bad(sweep)


def cascades(sweep: Trial) -> bool:
    """Whether one hit takes all later requests with it."""
    return sweep.verdict.stays_damaged or bool({Symptom.CRASH, Symptom.HANG}.intersection(sweep.verdict.symptoms))


def _went_bad(sweep: Trial) -> bool:
    """The workload passed, and failed after other traffic. Only a new launch can tell whether time did that."""
    found = found_load(sweep.bursts)
    return bool(sweep.load and not sweep.load.shapes and found.shapes and not sweep.bursts[0].load.shapes)


def up_to_the_fault(sweep: Trial) -> list[Burst]:
    found = found_load(sweep.bursts)
    first = next((index for index, burst in enumerate(sweep.bursts) if burst.load == found and burst.damaged), 0)
    return sweep.bursts[: first + 1]
