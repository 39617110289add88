"""Is a known fault present in this setup? One confirmed output says yes. No takes as many bursts as its rate needs."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from ..judge.evidence import outputs_to_rule_out
from ..records import Load, Trial
from ..search.fault import FATAL, Fault
from ..words import Health, Outcome, Way, Why
from .concluding import concluded
from .examining import Scrutiny, burst, closing_test, self_test, solo_pass, until_verdict
from .history import History
from .steps import Steps

MAX_BURSTS = 40
_OTHER_LOAD_MISS, _OTHER_LOAD_BURSTS = 0.1, 3
_PROBE_TOKENS = 20
_SHRINK_BURSTS = 4


@dataclass(frozen=True)
class Chase:
    fault: Fault
    miss: float  # how likely a clean result may be wrong
    full: bool = False  # if clean this is the fix, so go on to "healthy"

    def steps(self, history: History) -> Steps:
        fault = self.fault
        if fault.load.concurrency == 1:
            yield from solo_pass(history, Load(1))
            return
        scrutiny = scrutiny_for(fault, self.full)
        yield from prepare(history, fault, fault.load)
        for number, load in enumerate(fault.loads):
            load = replace(load, max_tokens=0) if self.full else load
            if self.full and number == 0:
                yield from until_verdict(history, load, scrutiny)
            yield from self._until_unlikely(history, load, self.miss, MAX_BURSTS)
        for load in fault.other_loads if self.full else ():
            yield from self._until_unlikely(history, load, _OTHER_LOAD_MISS, _OTHER_LOAD_BURSTS)
        if not history.corrupt and (self.full or fault.warm_up):
            yield from closing_test(history)

    def _until_unlikely(self, history: History, load: Load, miss: float, most: int) -> Steps:
        fault = self.fault
        while not history.corrupt and len(bursts := history.bursts(load)) < most:
            everything = history.bursts()
            suspected = history.judgement.evidence > 1 or any(one.damaged for one in everything[-2:])
            # Trials of one burst could never show that the fault spares whole bursts.
            if fault.miss_at(load, everything) <= miss and not suspected and len(everything) > 1:
                return
            blind = sum(map(fault.exposed_in, bursts)) < sum(one.size for one in bursts) / 10
            if len(bursts) >= 2 and (blind or history.never_batched):
                return
            yield from burst(history, load, scrutiny_for(fault, full=False))

    def conclusion(self, history: History) -> Trial:
        fault = self.fault
        if fault.load.concurrency == 1:
            trial = concluded(history, clean=history.judgement.verdict.why is not Why.ERRORS)
            return _fault_gone(replace(trial, full=True), needed=0)
        bursts = history.bursts()
        # A flag that keeps coming back is too little to convict, and too much to acquit.
        suspected = history.judgement.evidence > 1 or sum(bool(one.damaged) for one in bursts) > 2
        trial = replace(concluded(history, clean=fault.miss(bursts) < 0.5 and not suspected), full=self.full)
        symptoms = trial.verdict.symptoms
        if trial.outcome is Outcome.CORRUPT and FATAL.issuperset(symptoms) and FATAL.isdisjoint(fault.symptoms):
            return replace(trial, outcome=Outcome.UNRESOLVED, verdict=replace(trial.verdict, other_failure=True))
        return _fault_gone(trial, needed=outputs_to_rule_out(history.rule_out) if self.full else 0)


def _fault_gone(trial: Trial, needed: int) -> Trial:
    """Chasing asks less than "healthy" does: only that the evidence which showed the fault is absent."""
    verdict, sent = trial.verdict, sum(one.size for one in trial.bursts)
    unblemished = verdict.kind is Health.INCONCLUSIVE and verdict.why in (Why.UNDECIDED, Why.TOO_FEW)
    if trial.outcome is Outcome.CLEAN and unblemished and sent >= needed:
        checked = round(sum(one.read for one in trial.bursts))
        return replace(trial, verdict=replace(verdict, why=Why.FAULT_GONE, outputs=sent, checked=checked))
    return trial


def scrutiny_for(fault: Fault, full: bool) -> Scrutiny:
    needs_reading = full or fault.fluent or fault.way is Way.SCORE
    return Scrutiny(reads=None if needs_reading else 0, thorough=full, until_corrupt=True)


def prepare(history: History, fault: Fault, load: Load) -> Steps:
    """All that needs an undamaged server, before any load."""
    if fault.way is not Way.SOLO or fault.warm_up:
        yield from self_test(history, 1, 0 if fault.warm_up else _PROBE_TOKENS, best=fault.way)
    if fault.lingers and history.way is not Way.SCORE:
        yield from solo_pass(history, load)


@dataclass(frozen=True)
class Shrink:
    """The first of these loads that shows the fault. They come smallest first, so no order of badness is assumed."""

    fault: Fault
    loads: Sequence[Load]

    def steps(self, history: History) -> Steps:
        yield from prepare(history, self.fault, self.loads[0])
        for load in self.loads:
            for number in range(_SHRINK_BURSTS):
                yield from burst(history, load, scrutiny_for(self.fault, full=False), number=number)
                if history.corrupt:
                    return

    def conclusion(self, history: History) -> Trial:
        trial = concluded(history, clean=True)
        return replace(trial, load=trial.bursts[-1].load) if trial.outcome is Outcome.CORRUPT else trial
