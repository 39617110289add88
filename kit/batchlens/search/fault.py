"""What the trials so far have measured of the fault, and what each of them is worth."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from ..records import Burst, Load, Trial
from ..setup import Option
from .hypotheses import Observation
from .planner import mask_of
from .rates import Rate

BY_HAND = "by hand"
_BY_HAND_ERROR = 0.02
_TOO_SHORT_MISS = 0.6


@dataclass(frozen=True)
class Fault:
    load: Load
    rate: Rate
    onsets: list[int]
    symptoms: list[str]
    fluent: bool
    warm_up: int

    def miss(self, bursts: Sequence[Burst]) -> float:
        """The probability that these bursts are clean although the fault is there."""
        alike = [burst for burst in bursts if _alike(burst.load, self.load)]
        if not alike or sum(burst.size for burst in alike) < 1.5 * self.warm_up:
            return 1.0
        long_enough = [burst for burst in alike if not 0 < burst.load.max_tokens <= max(self.onsets, default=0)]
        return self.rate.miss([burst.exposed for burst in long_enough]) if long_enough else _TOO_SHORT_MISS


def _alike(one: Load, other: Load) -> bool:
    return replace(one, max_tokens=0) == replace(other, max_tokens=0)


def measured(trials: Sequence[Trial]) -> Fault | None:
    sweep = next((trial for trial in reversed(trials) if trial.purpose == "sweep" and trial.load), None)
    if sweep is None or sweep.load is None:
        return None
    corrupt = [trial for trial in trials if trial.outcome == "corrupt"]
    onsets = [onset for trial in corrupt for onset in trial.onsets]
    # A late onset in any trial means that short requests can hide a cause.
    load = sweep.load if sweep.load.max_tokens > max(onsets, default=0) else replace(sweep.load, max_tokens=0)
    rate = Rate(burst for trial in corrupt for burst in trial.bursts if _alike(burst.load, load))
    return Fault(load, rate, onsets, sweep.verdict.symptoms, any(trial.fluent for trial in corrupt), sweep.warm_up)


def observations(options: Sequence[Option], trials: Sequence[Trial], trust_by_hand: bool = False) -> list[Observation]:
    fault, everything = measured(trials), (1 << len(options)) - 1
    # That the failing setup fails is the user's premise, until a sweep has tested it.
    seen = [] if fault else [Observation(everything, True)]
    for trial in trials:
        on = everything ^ mask_of(options, trial.off)
        corrupt = {"corrupt": True, "clean": False, "unresolved": None}[trial.outcome]
        if trial.purpose == BY_HAND:
            proves = trust_by_hand and corrupt is False
            seen.append(
                Observation(on, corrupt, _BY_HAND_ERROR if trust_by_hand else 0.2, _BY_HAND_ERROR, proves, proves)
            )
        elif fault and trial.purpose != "shrink" and (trial.off or corrupt):
            miss = fault.miss(trial.bursts) if corrupt is False else 0
            healthy = trial.verdict.kind == "healthy" and trial.full and miss < 1
            seen.append(Observation(on, corrupt, miss, full=trial.full and miss < 1, healthy=healthy))
    return seen
