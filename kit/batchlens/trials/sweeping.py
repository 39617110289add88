"""Varying the traffic on one setup: is the damage real, what brings it, and which load shows it best?"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from ..judge.references import is_blatant
from ..judge.signs import signs
from ..records import Burst, Load, Output, Trial
from ..search.narrowing import found_load
from ..traffic.rounds import Hunt
from ..words import Health, Kind, Outcome, Way, Why
from .concluding import concluded
from .coverage import coverage
from .examining import Scrutiny, burst, closing_test, run_alone, self_test, solo_pass, until_verdict
from .history import History
from .hunting import SPOT_CHECK, try_shapes
from .lightening import best_load, calibrate
from .measuring import few_at, locate, look_alone, narrow, narrowed
from .steps import Solo, Steps

PROBES, PROBE_TOKENS = 3, 64
_SEVERAL = 3


@dataclass(frozen=True)
class Sweep:
    levels: Sequence[int]
    shapes: Sequence[str]  # the first is tested fully
    hunt: Hunt | None = None
    calibrate: bool = False  # measure the fault well enough to chase it

    def steps(self, history: History) -> Steps:
        yield from self.find(history)
        for _ in range(_SEVERAL):
            if not history.corrupt or not history.burst_count or _stays_damaged(history):
                return
            yield from self._follow_up(history)
            if history.corrupt:
                return
            yield from self._at_the_top(history)

    def find(self, history: History) -> Steps:
        """Solo runs come first and levels ascend, because a damaged server can stay damaged."""
        yield from self_test(history, PROBES, 0 if history.workload.check else PROBE_TOKENS)
        if all(probe.error for probe in history.probes):
            return
        if history.way is Way.SOLO or any(map(_shows_a_sign, history.probes)):
            yield from solo_pass(history, Load(1))
        if history.corrupt:
            return
        for load in (few_at(history, Load(level, self.shapes[0])) for level in self.levels[:-1]):
            while not history.corrupt and _wants_another(history.bursts(load)):
                yield from burst(history, load, SPOT_CHECK)
        yield from self._at_the_top(history)

    def _at_the_top(self, history: History) -> Steps:
        top = Load(self.levels[-1], self.shapes[0])
        for _ in range(_SEVERAL):
            yield from until_verdict(history, top, Scrutiny())
            if not history.corrupt and history.judgement.verdict.why is not Why.ERRORS and not history.never_batched:
                yield from try_shapes(history, top.concurrency, self.shapes[1:], self.hunt)
            convicted = history.corrupt
            yield from closing_test(history)
            if history.corrupt or not convicted or history.changed:  # else its solo runs undid a narrow conviction
                return

    def _follow_up(self, history: History) -> Steps:
        """Each step can undo the verdict: what looked like damage may turn out to be the model's own, or noise."""
        yield from _confirm(history)
        if history.corrupt and not history.lingers:
            yield from narrow(history)
        if history.corrupt:
            found = narrowed(history)
            yield from locate(history, found, self.levels, hunted=found.shape != self.shapes[0])
            if self.calibrate:
                yield from calibrate(history, found.shape)
            if len(self.levels) > 1 and history.judgement.verdict.threshold == self.levels[0] and not found.shapes:
                yield from look_alone(history, best_load(history, found.shape))

    def conclusion(self, history: History) -> Trial:
        trial = concluded(history, clean=history.judgement.verdict.kind is Health.HEALTHY)
        if trial.outcome is Outcome.CLEAN:
            tried = coverage(history, self.levels[-1], self.shapes)
            verdict = replace(trial.verdict, brief_levels=list(self.levels[:-1]), coverage=tried)
            return replace(trial, full=True, verdict=verdict)
        if trial.outcome is Outcome.UNRESOLVED:
            return trial
        if not history.burst_count:
            return replace(trial, load=Load(1))
        stays = _stays_damaged(history)
        load = found_load(trial.bursts) if stays or history.dead else best_load(history, narrowed(history).shape)
        return replace(
            trial,
            verdict=replace(trial.verdict, stays_damaged=stays),
            load=load,
            top=self.levels[-1],
            warm_up=history.served_before_damage(load.shapes),
        )


def _wants_another(bursts: Sequence[Burst]) -> bool:
    """A level below the top gets one burst, and a few more while they show damage that cannot yet convict."""
    return not bursts or bursts[-1].damaged > 0 and len(bursts) <= _SEVERAL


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


def _shows_a_sign(output: Output) -> bool:
    return any(map(is_blatant, signs(output)))
