"""Varying the load on one setup: is the damage real, from what concurrency, and which load shows it best?"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import ceil

from ..judge.references import is_blatant
from ..judge.signs import signs
from ..records import Burst, Load, Output, Trial
from ..search.rates import Rate
from ..words import Extent, Health, Kind, Outcome, Way
from .concluding import concluded
from .examining import Scrutiny, burst, closing_test, run_alone, self_test, solo_pass, until_verdict
from .history import History
from .steps import Reread, Solo, Steps

PROBES = 3
_EVERY_OUTPUT, _SPOT_CHECK, _SIGNS_ONLY = Scrutiny(), Scrutiny(reads=8), Scrutiny(reads=0)
_SHAPE_BURSTS = 3
_CALIBRATION_BURSTS = 12
_BELOW_THRESHOLD_MISS, _BELOW_THRESHOLD_BURSTS = 0.05, 6
_SEVERAL = 3


@dataclass(frozen=True)
class Sweep:
    levels: Sequence[int]
    shapes: Sequence[str]
    calibrate: bool = False  # measure the fault well enough to chase it

    def steps(self, history: History) -> Steps:
        """Solo runs come first and levels ascend, because a damaged server can stay damaged."""
        yield from self_test(history, PROBES)
        if all(probe.error for probe in history.probes):
            return
        if history.way is Way.SOLO or any(map(_shows_a_sign, history.probes)):
            yield from solo_pass(history, Load(1))
        if history.corrupt:
            return
        yield from self._first_shape(history)
        for shape in self.shapes[1:]:
            if history.corrupt or any(one.errors for one in self._bursts_of(history, self.shapes[0])):
                break
            yield from self._further_shape(history, Load(self.levels[-1], shape))
        yield from closing_test(history)
        if history.corrupt and not _stays_damaged(history):
            yield from self._follow_up(history)

    def _follow_up(self, history: History) -> Steps:
        """Each step can undo the verdict: what looked like damage may turn out to be the model's own, or noise."""
        yield from _confirm(history)
        if history.corrupt:
            yield from self._locate(history, _first_damaged_load(history).shape)
        if not history.corrupt:
            yield from until_verdict(history, Load(self.levels[-1], self.shapes[0]), _EVERY_OUTPUT)

    def _first_shape(self, history: History) -> Steps:
        *lower, top = (Load(level, self.shapes[0]) for level in self.levels)
        for load in lower:
            while not history.corrupt and _wants_another(history.bursts(load)):
                yield from burst(history, load, _SPOT_CHECK)
        yield from until_verdict(history, top, _EVERY_OUTPUT)

    def _further_shape(self, history: History, load: Load) -> Steps:
        yield from burst(history, load, _SPOT_CHECK)
        while not history.corrupt and not history.bursts(load)[-1].errors and load.shape != "soak":
            suspected = history.judgement.evidence > 1
            if len(history.bursts(load)) >= _SHAPE_BURSTS * (3 if suspected else 1):
                return
            yield from burst(history, load, _SPOT_CHECK if suspected else _SIGNS_ONLY)

    def _locate(self, history: History, shape: str) -> Steps:
        loads = [Load(level, shape) for level in self.levels]
        for load in loads:  # every level, since a larger batch can pass where a smaller one fails
            if not history.bursts(load):
                yield from burst(history, load, _EVERY_OUTPUT, apart=True)
        yield from _look_below(history, loads)
        if self.calibrate:
            yield from _calibrate(history, _best_load(history, shape))
        if len(loads) > 1 and history.judgement.verdict.threshold == self.levels[0]:
            yield from _look_alone(history, _best_load(history, shape))

    def _bursts_of(self, history: History, shape: str) -> list[Burst]:
        return [one for one in history.bursts() if one.load.shape == shape]

    def conclusion(self, history: History) -> Trial:
        trial = concluded(history, clean=history.judgement.verdict.kind is Health.HEALTHY)
        if trial.outcome is Outcome.CLEAN:
            refused = [s for s in self.shapes[1:] if any(one.errors for one in self._bursts_of(history, s))]
            lower, further = list(self.levels[:-1]), [s for s in self.shapes[1:] if self._bursts_of(history, s)]
            verdict = replace(trial.verdict, brief_levels=lower, brief_shapes=further, refused_shapes=refused)
            return replace(trial, full=True, verdict=verdict)
        if trial.outcome is Outcome.UNRESOLVED:
            return trial
        if not history.burst_count:
            return replace(trial, load=Load(1))
        first, stays = _first_damaged_load(history), _stays_damaged(history)
        return replace(
            trial,
            verdict=replace(trial.verdict, shape=first.shape, stays_damaged=stays),
            load=first if stays or history.dead else _load_for_trials(history, _best_load(history, first.shape)),
            top=self.levels[-1],
            warm_up=history.damaged[0].id if stays else 0,
        )


def _wants_another(bursts: Sequence[Burst]) -> bool:
    """A level below the top gets one burst, and a few more while they show damage that cannot yet convict."""
    return not bursts or bursts[-1].damaged > 0 and len(bursts) <= _SEVERAL


def _first_damaged_load(history: History) -> Load:
    bursts = history.bursts()
    return next((one for one in bursts if one.damaged), bursts[-1]).load


def _stays_damaged(history: History) -> bool:
    """Whether every probe came back damaged in the closing test. One may be no more than its own cached blocks."""
    repeats = {solo.key: solo for solo in history.solos if solo.after_load}
    probes = [repeats.get(probe.key) for probe in history.probes if not probe.error]
    return all(repeat is not None and history.label(repeat).kind is Kind.CORRUPT for repeat in probes)


def _confirm(history: History) -> Steps:
    """Run a damaged output's prompt alone. If the answer is the same, the load is innocent, so try them all."""
    damaged = [output for output in history.damaged if not output.solo]
    if not damaged:
        return
    yield Solo([damaged[0].again()])
    if history.label(damaged[0]).kind is not Kind.CORRUPT:
        yield from run_alone(history, damaged)


def _look_below(history: History, loads: Sequence[Load]) -> Steps:
    """One clean burst says little of a rare fault, so the level below the threshold gets as many as its rate needs."""
    while threshold := history.judgement.verdict.threshold:
        below = [load for load in loads if load.concurrency < threshold]
        if not below:
            return
        bursts = history.bursts(below[-1])
        rate = Rate(history.bursts(replace(below[-1], concurrency=threshold)), fluent=history.fluent)
        exposed = [one.read if history.fluent else one.exposed for one in bursts]
        sure = len(bursts) > 1 and rate.miss(exposed) <= _BELOW_THRESHOLD_MISS
        if sure or len(bursts) >= _BELOW_THRESHOLD_BURSTS:
            return
        yield from burst(history, below[-1], _EVERY_OUTPUT, apart=True)


def _look_alone(history: History, load: Load) -> Steps:
    """A fault that strikes now and then, whatever the load, shows in solo runs of prompts that no cache has."""
    bursts = history.bursts(load)
    rate = sum(one.damaged for one in bursts) / sum(one.size for one in bursts)
    # Three expected hits miss it one time in twenty.
    for request in history.workload.requests(Load(1, "fresh"), -1)[: ceil(3 / max(rate, 0.01))]:
        yield Solo([request], after_load=False)
        if history.way is not Way.SOLO:
            yield Reread(history.outputs[-1:], Extent.WHOLE)
        if history.outputs[-1].id not in history.readings or _shows_a_sign(history.outputs[-1]):
            yield Solo([request], after_load=False)
        if history.judgement.verdict.threshold == 1:
            return


def _shows_a_sign(output: Output) -> bool:
    return any(map(is_blatant, signs(output)))


def _best_load(history: History, shape: str) -> Load:
    """The level that shows the most damage for its decoding time."""

    def yield_of(load: Load) -> float:
        bursts = history.bursts(load)
        return load.concurrency * min(0.25, sum(one.damaged for one in bursts) / sum(one.size for one in bursts))

    loads = [one.load for one in history.bursts() if one.load.shape == shape and not one.load.max_tokens]
    return max(dict.fromkeys(loads), key=yield_of)


def _calibrate(history: History, load: Load) -> Steps:
    """Measure the rate, and try short requests if the onset is early."""
    may_shorten = not history.workload.check
    for _ in range(_CALIBRATION_BURSTS):
        onsets = history.onsets
        short = replace(load, max_tokens=round(1.25 * max(onsets, default=0)) + 6)
        if may_shorten and len(onsets) >= _SEVERAL and short.max_tokens <= history.workload.max_tokens / 2:
            may_shorten = False
            yield from burst(history, short, _EVERY_OUTPUT, count=2 if _damaged_a_burst(history, load) > 2 else 4)
            if _load_for_trials(history, load) == short:
                return
        if sum(bool(one.damaged) for one in history.bursts(load)) >= 2 and len(onsets) >= _SEVERAL:
            return
        yield from burst(history, load, _EVERY_OUTPUT)


def _damaged_a_burst(history: History, load: Load) -> float:
    bursts = history.bursts(load)
    return sum(one.damaged for one in bursts) / len(bursts)


def _load_for_trials(history: History, load: Load) -> Load:
    """The load with short requests, if they were tried and really fail."""
    short = [one for one in history.bursts() if one.load.max_tokens and replace(one.load, max_tokens=0) == load]
    if sum(one.damaged for one in short) >= max(1.5, _damaged_a_burst(history, load)):
        return short[0].load
    return load
