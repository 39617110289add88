"""What each trial is worth to the search."""

from collections.abc import Sequence

from ..records import Trial
from ..setups.setup import Option
from ..words import Health, Outcome, Purpose, Why
from .fault import measured
from .hypotheses import Observation
from .planner import mask_of

_HINT_ERROR = 0.02


def hinted(options: Sequence[Option], trial: Trial) -> Observation:
    """A trial taken at its word."""
    clean = trial.outcome is Outcome.CLEAN
    return Observation(_on(options, trial), _is_corrupt(trial), _HINT_ERROR, _HINT_ERROR, full=clean, healthy=clean)


def observations(options: Sequence[Option], trials: Sequence[Trial]) -> list[Observation]:
    fault = measured(trials)
    # That the failing setup fails is the user's premise, until a sweep has tested it.
    seen = [] if fault else [Observation((1 << len(options)) - 1, True)]
    for trial in trials:
        on, corrupt = _on(options, trial), _is_corrupt(trial)
        if trial.purpose is Purpose.BY_HAND:
            seen.append(hinted(options, trial))
        elif fault and trial.purpose is Purpose.SWEEP and corrupt:
            # Solo runs are the same in every trial, so a fault that shows in them needs no control.
            seen.append(Observation(on, True, as_a_trial=fault.load.concurrency == 1))
        elif fault and not trial.purpose.is_aside and (trial.off or corrupt):
            miss = fault.miss(trial.bursts) if corrupt is False else 0
            passed = trial.verdict.kind is Health.HEALTHY or trial.verdict.why is Why.FAULT_GONE
            healthy = passed and trial.full and miss < 1
            ran = trial.verdict.kind is not Health.CORRUPT and any(burst.damaged for burst in trial.bursts)
            seen.append(Observation(on, corrupt, miss, full=trial.full and miss < 1, healthy=healthy, ran=ran))
    return seen


def _on(options: Sequence[Option], trial: Trial) -> int:
    return mask_of(options, [option.name for option in options if option.name not in trial.off])


def _is_corrupt(trial: Trial) -> bool | None:
    return None if trial.outcome is Outcome.UNRESOLVED else trial.outcome is Outcome.CORRUPT
