"""What the trials so far have measured of the fault, and so what a trial must send to be sure of meeting it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from ..records import Burst, Load, Traits, Trial
from ..words import Outcome, Purpose, Symptom, Way
from .rates import Rate
from .swept import cascades, damage_lasts, last_sweep, narrowing, since_the_sweep, up_to_the_fault

FATAL = {Symptom.CRASH, Symptom.HANG, Symptom.ERRORS}
_PARTLY_TRIED = 0.6
_MOST_BURSTS, _MOST_HITS_EXPECTED = 40, 10
_WORTH_WARMING_UP = 0.1  # the chance that the bursts before the first damage were clean by luck
_SOME_TIME = 64  # requests
_PAST_THE_WARM_UP = 1.2


@dataclass(frozen=True)
class Fault:
    loads: list[Load]  # every trial runs these; the first shows the fault best
    full_loads: list[Load]  # a fix must pass these; the first is the first of `loads` as it was before any cutting
    rates: dict[Load, Rate]
    onsets: list[int]
    symptoms: list[Symptom]
    fluent: bool
    lingers: bool  # in a cache
    stays: bool  # the server itself stays damaged
    lasts: bool  # in any way, so that a launch that has shown it can show nothing more
    refused_share: float  # of the requests of its load, in the sweep
    way: Way
    traits: Traits
    warm_up: int  # requests that a launch must have answered before a clean burst counts
    luck: float  # the chance that it needs no warm-up, and the early bursts were clean all the same
    lead_in: list[Load]  # what a launch must be sent first
    most_bursts: int
    margin_limit: float | None

    @property
    def load(self) -> Load:
        return self.loads[0]

    @property
    def needs_time(self) -> bool:
        return self.luck < _WORTH_WARMING_UP or bool(self.lead_in)

    def under(self, load: Load) -> Fault:
        """As if it were as common under another load."""
        return replace(self, loads=[load], rates={load: self.rates[self.load]} | self.rates)

    def at(self, concurrency: int) -> Fault:
        if concurrency == self.load.concurrency:
            return self
        return self.under(replace(self.load, concurrency=concurrency, requests=self.load.requests and concurrency))

    def exposed_in(self, burst: Burst) -> float:
        """The outputs in which this fault would have been seen."""
        if FATAL.issuperset(self.symptoms):
            return burst.exposed + burst.errors  # a server that refuses a request has survived it
        return burst.examined(self.fluent)

    def is_warm(self, served: int) -> bool:
        return served >= _PAST_THE_WARM_UP * self.warm_up

    def miss_at(self, load: Load, bursts: Sequence[Burst]) -> float:
        """The probability that the bursts of a load are clean although the fault is there."""
        if not {burst.load for burst in bursts}.issuperset(self.lead_in):
            return 1.0
        warm = [burst for burst in bursts if self.is_warm(burst.served)]
        if covering := [burst for burst in warm if burst.load.covers(load)]:
            return self.rates[load].miss(list(map(self.exposed_in, covering)))
        return _PARTLY_TRIED if any(load.covers(burst.load) for burst in warm) else 1.0

    def miss(self, bursts: Sequence[Burst]) -> float:
        first, *others = (self.miss_at(load, bursts) for load in self.loads)
        return max([first, *(min(miss, _PARTLY_TRIED) for miss in others)])


def measured(trials: Sequence[Trial]) -> Fault | None:
    sweep = last_sweep(trials)
    if sweep is None or sweep.load is None:
        return None
    corrupt = [trial for trial in trials if trial.outcome is Outcome.CORRUPT and not trial.purpose.is_aside]
    corrupt = [trial for trial in corrupt if trial.bursts]
    fluent = any(trial.fluent for trial in corrupt)
    best = narrowing(trials).load if since_the_sweep(trials, Purpose.TRIGGER) else sweep.load
    loads, full_loads = _loads(best, sweep, corrupt), _full_loads(best, sweep)
    first_damage = min((0 if trial.bursts[0].damaged else trial.warm_up for trial in corrupt), default=0)
    # Any few bursts may be clean by luck, and leaving them out would make the fault look commoner than it is.
    came_late = first_damage >= _SOME_TIME
    luck = _luck(best, corrupt, first_damage, fluent) if came_late else 1.0
    lingers = any(trial.lingers for trial in corrupt)
    lasts = damage_lasts(sweep) or lingers
    warm_up = first_damage if luck < _WORTH_WARMING_UP or lasts else 0
    swept = [burst for burst in sweep.bursts if burst.load.shapes >= best.shapes]
    lead_in = []
    # The failing setup passed a trial, so the fault needs something that came earlier in the sweep.
    if any(control.outcome is Outcome.CLEAN for control in since_the_sweep(trials, Purpose.CONTROL)):
        lead_in, warm_up = [burst.load for burst in up_to_the_fault(sweep)], max(first_damage, 1)
    return Fault(
        loads=loads,
        full_loads=full_loads,
        rates={load: _rate(load, corrupt, warm_up * came_late, fluent) for load in (*loads, *full_loads)},
        onsets=[onset for trial in corrupt for onset in trial.onsets],
        symptoms=sweep.verdict.symptoms,
        fluent=fluent,
        lingers=lingers,
        lasts=lasts,
        refused_share=sum(burst.errors for burst in swept) / (sum(burst.size for burst in swept) or 1),
        stays=sweep.verdict.stays_damaged,
        way=sweep.way,
        traits=sweep.traits,
        warm_up=warm_up,
        luck=luck,
        lead_in=lead_in,
        most_bursts=_most_bursts(best, corrupt, warm_up * came_late),
        margin_limit=sweep.verdict.margin_limit,
    )


def _uncut(load: Load, sweep: Trial) -> Load:
    """The heaviest load of its kind that the sweep sent."""
    for burst in sweep.bursts:
        if burst.load.covers(load):
            load = burst.load
    return load


def _loads(best: Load, sweep: Trial, corrupt: Sequence[Trial]) -> list[Load]:
    """The best load, uncut if cutting it can hide a cause, and any at which a would-be fix failed after passing it."""
    later = [trial for trial in corrupt if trial.purpose is not Purpose.SWEEP]
    late_onset = any(0 < best.max_tokens <= onset for trial in later for onset in trial.onsets)
    spared = any(_spares(best, trial) for trial in later if trial.full)
    first = _uncut(best, sweep) if late_onset or spared else best
    failed = [burst.load for trial in later if trial.full for burst in trial.bursts[-1:] if burst.damaged]
    return [first, *dict.fromkeys(load for load in failed if not load.covers(best) and load.shape == best.shape)]


def _spares(load: Load, trial: Trial) -> bool:
    """Whether a trial tried a load after its first damage, to no effect."""
    bursts = [burst for burst in trial.bursts if burst.load == load]
    return any(burst.served >= trial.warm_up for burst in bursts) and not any(burst.damaged for burst in bursts)


def _full_loads(best: Load, sweep: Trial) -> list[Load]:
    alike = [b for b in sweep.bursts if b.load.shape == best.shape and (b.damaged or b.load.concurrency == sweep.top)]
    others = {burst.load.concurrency: _uncut(burst.load, sweep) for burst in reversed(alike)}
    ends = sorted({min(others), max(others)} - {best.concurrency}) if others else []
    return [_uncut(best, sweep), *(others[level] for level in ends)]


def _rate(load: Load, corrupt: Sequence[Trial], warm_up: int, fluent: bool) -> Rate:
    """From bursts at least as heavy; or, if none of those has failed, from lighter ones."""

    def failing_among(is_alike: Callable[[Load], bool]) -> list[list[Burst]]:
        alike = [[b for b in trial.bursts if is_alike(b.load) and b.reaches_past(warm_up)] for trial in corrupt]
        return [bursts for bursts in alike if any(burst.damaged for burst in bursts)]

    failing = failing_among(lambda other: other.covers(load)) or failing_among(load.covers)
    return Rate(*failing, fluent=fluent, cascades=any(map(cascades, corrupt)))


def _most_bursts(load: Load, corrupt: Sequence[Trial], warm_up: int) -> int:
    """After one or two hits the rate could be very low. More trials show that sooner than one endless trial."""
    bursts = [b for trial in corrupt for b in trial.bursts if b.load.covers(load) and b.reaches_past(warm_up)]
    return max(_MOST_BURSTS, _MOST_HITS_EXPECTED * len(bursts) // max(1, sum(bool(b.damaged) for b in bursts)))


def _luck(load: Load, corrupt: Sequence[Trial], first_damage: int, fluent: bool) -> float:
    early = [
        burst.examined(fluent)
        for trial in corrupt
        for burst in trial.bursts
        if not burst.reaches_past(first_damage)
        and burst.load.concurrency == load.concurrency
        and burst.load.shapes >= load.shapes
    ]
    return _rate(load, corrupt, first_damage, fluent).miss(early) if early else 1.0
