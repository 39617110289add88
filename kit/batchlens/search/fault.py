"""What the trials so far have measured of the fault, and what each of them is worth."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from ..records import Burst, Load, Trial
from ..setups.setup import Option
from ..words import Health, Outcome, Purpose, Symptom, Way, Why
from .hypotheses import Observation
from .planner import mask_of
from .rates import Rate

FATAL = {Symptom.CRASH, Symptom.HANG, Symptom.ERRORS}
_HINT_ERROR = 0.02
_PARTLY_TRIED = 0.6


@dataclass(frozen=True)
class Fault:
    loads: list[Load]  # every trial runs these; the first shows the fault best
    other_loads: list[Load]  # a fix must pass these too
    rates: dict[Load, Rate]
    onsets: list[int]
    symptoms: list[Symptom]
    fluent: bool
    lingers: bool
    way: Way
    warm_up: int
    margin_limit: float | None

    @property
    def load(self) -> Load:
        return self.loads[0]

    def at(self, concurrency: int) -> "Fault":
        load = replace(self.load, concurrency=concurrency)
        return replace(self, loads=[load], rates={_whole(load): self.rates[_whole(self.load)]} | self.rates)

    def exposed_in(self, burst: Burst) -> float:
        """The outputs in which this fault would have been seen."""
        if FATAL.issuperset(self.symptoms):
            return burst.size  # a server that refuses a request has survived it
        return burst.read if self.fluent else burst.exposed

    def miss_at(self, load: Load, bursts: Sequence[Burst]) -> float:
        """The probability that the bursts of a load are clean although the fault is there."""
        alike = [burst for burst in bursts if _whole(burst.load) == _whole(load)]
        if not alike or sum(burst.size for burst in bursts) < 1.5 * self.warm_up:
            return 1.0
        long_enough = [burst for burst in alike if not 0 < burst.load.max_tokens <= max(self.onsets, default=0)]
        return self.rates[_whole(load)].miss(list(map(self.exposed_in, long_enough))) if long_enough else _PARTLY_TRIED

    def miss(self, bursts: Sequence[Burst]) -> float:
        first, *others = (self.miss_at(load, bursts) for load in self.loads)
        return max([first, *(min(miss, _PARTLY_TRIED) for miss in others)])


def _whole(load: Load) -> Load:
    return replace(load, max_tokens=0)


def measured(trials: Sequence[Trial]) -> Fault | None:
    sweep = next((trial for trial in reversed(trials) if trial.purpose is Purpose.SWEEP), None)
    if sweep is None or sweep.load is None:
        return None
    corrupt = [trial for trial in trials if trial.outcome is Outcome.CORRUPT and trial.purpose is not Purpose.SHRINK]
    onsets = [onset for trial in corrupt for onset in trial.onsets]
    # A late onset in any trial means that short requests can hide a cause.
    best = sweep.load if sweep.load.max_tokens > max(onsets, default=0) else _whole(sweep.load)
    # So does a load at which a would-be fix failed after passing the best one.
    found = [t.bursts[-1].load for t in corrupt if t is not sweep and t.full and t.bursts]
    loads = [best, *dict.fromkeys(_whole(load) for load in found if _whole(load) != _whole(best))]
    swept = [burst for burst in sweep.bursts if burst.load.shape == best.shape]
    levels = {burst.load.concurrency for burst in swept if burst.damaged} | {sweep.top or best.concurrency}
    others = [load for level in sorted(levels) if (load := Load(level, best.shape)) not in map(_whole, loads)]
    rates, fluent = {}, any(trial.fluent for trial in corrupt)
    for load in map(_whole, [*loads, *others]):
        alike = [[burst for burst in trial.bursts if _whole(burst.load) == load] for trial in corrupt]
        rates[load] = Rate(*(bursts for bursts in alike if any(burst.damaged for burst in bursts)), fluent=fluent)
    return Fault(
        loads=loads,
        other_loads=others,
        rates=rates,
        onsets=onsets,
        symptoms=sweep.verdict.symptoms,
        fluent=fluent,
        lingers=any(trial.lingers for trial in corrupt),
        way=sweep.way,
        warm_up=sweep.warm_up,
        margin_limit=sweep.verdict.margin_limit,
    )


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
        elif fault and trial.purpose is not Purpose.SHRINK and (trial.off or corrupt):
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
