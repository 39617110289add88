"""Is a known fault present in this setup? One confirmed output says yes. No takes as many bursts as its rate needs."""

from dataclasses import dataclass, replace
from math import inf

from ..judge.evidence import outputs_to_rule_out
from ..records import Load, Trial
from ..search.fault import FATAL, Fault
from ..search.narrowing import NARROWING_MISS, Narrowing
from ..words import Health, Outcome, Way, Why
from .concluding import concluded
from .examining import Scrutiny, burst, closing_test, growing, self_test, solo_pass, until_verdict
from .history import History
from .steps import Steps
from .sweeping import PROBE_TOKENS

_OTHER_LOAD_MISS, _OTHER_LOAD_BURSTS = 0.1, 2
_SHORT_PROBE_TOKENS = 20
_CUT_LOAD_BURSTS, _MOST_TRIES = 4, 16
_REFUSALS = ("HTTP 400", "HTTP 404", "HTTP 413", "HTTP 422")
_GLANCE = 30  # steps a burst, which buys much scoring and nothing else
_FIX_READING = 52  # steps an output: all of a short one, and a third of the long ones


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
        yield from prepare(history, fault, fault.load)
        if self.full:
            yield from self._as_a_fix(history)
        for load in fault.loads:
            yield from self._until_unlikely(history, load, self.miss, fault.most_bursts)
        if not history.corrupt and (self.full or fault.stays):
            yield from closing_test(history)

    def _as_a_fix(self, history: History) -> Steps:
        fault, (uncut, *others) = self.fault, self.fault.full_loads
        scrutiny = _scrutiny_of_a_fix(history, uncut)
        yield from until_verdict(history, uncut, scrutiny)
        if history.judgement.verdict.kind is Health.HEALTHY:  # which bursts that were left unread would undo
            yield from self._until_unlikely(history, fault.load, self.miss, fault.most_bursts, scrutiny)
        if history.corrupt and uncut != fault.load and not fault.lasts:
            # This may be a second cause, which the other trials' lighter load cannot show.
            while len(bursts := history.bursts(fault.load)) < _CUT_LOAD_BURSTS and not any(b.damaged for b in bursts):
                yield from burst(history, fault.load, scrutiny_for(fault))
        for load in others:
            yield from self._until_unlikely(history, load, _OTHER_LOAD_MISS, _OTHER_LOAD_BURSTS)

    def _until_unlikely(
        self, history: History, load: Load, miss: float, most: int, scrutiny: Scrutiny | None = None
    ) -> Steps:
        fault = self.fault
        while not history.corrupt:
            everything = history.bursts()
            bursts = [one for one in everything if one.load == load and fault.is_warm(one.served)]
            just_flagged = history.judgement.evidence > 1 or any(one.damaged for one in everything[-2:])
            # Trials of one burst could never show that the fault spares whole bursts.
            if fault.miss_at(load, everything) <= miss and not just_flagged and len(everything) > 1:
                return
            blind = sum(map(fault.exposed_in, bursts)) < sum(one.size for one in bursts) / 10
            if (
                len(bursts) >= most
                or len(bursts) >= 2
                and (blind or history.never_batched or self._is_refused(history))
            ):
                return
            yield from burst(
                history, load, scrutiny or scrutiny_for(fault), growing(len(bursts) + len(everything) // 4)
            )

    def _is_refused(self, history: History) -> bool:
        """A setup that turns down the very requests that bring the fault has not been tested."""
        outputs = [output for output in history.outputs if not output.solo]
        refused = sum((output.error or "").startswith(_REFUSALS) for output in outputs)
        return refused > (2 * self.fault.refused_share + 0.01) * len(outputs)

    def conclusion(self, history: History) -> Trial:
        fault = self.fault
        if fault.load.concurrency == 1:
            trial = concluded(history, clean=history.judgement.verdict.why is not Why.ERRORS)
            return _fault_gone(replace(trial, full=True), needed=0)
        bursts = history.bursts()
        # A flag that keeps coming back is too little to convict, and too much to acquit.
        suspected = history.judgement.evidence > 1 or sum(bool(one.damaged) for one in bursts) > 2
        clean = fault.miss(bursts) < 0.5 and not suspected and not self._is_refused(history)
        trial = replace(concluded(history, clean), full=self.full)
        symptoms = trial.verdict.symptoms
        if trial.outcome is Outcome.CORRUPT and FATAL.issuperset(symptoms) and FATAL.isdisjoint(fault.symptoms):
            return replace(trial, outcome=Outcome.UNRESOLVED, verdict=replace(trial.verdict, other_failure=True))
        return _fault_gone(trial, needed=outputs_to_rule_out(history.rule_out) if self.full else 0)


@dataclass(frozen=True)
class Narrow:
    """Where damage lasts, each launch tries fewer shapes for as long as it stays clean."""

    fault: Fault
    narrowing: Narrowing

    def steps(self, history: History) -> Steps:
        for _ in range(_MOST_TRIES):
            if history.corrupt or not (load := self.narrowing.with_launch(history.bursts()).next()):
                return
            yield from Chase(self.fault.under(load), NARROWING_MISS).steps(history)

    def conclusion(self, history: History) -> Trial:
        last = history.bursts()[-1].load if history.burst_count else self.fault.load
        return Chase(self.fault.under(last), NARROWING_MISS).conclusion(history)


def _fault_gone(trial: Trial, needed: int) -> Trial:
    """Chasing asks less than "healthy" does: only that the evidence which showed the fault is absent."""
    verdict, sent = trial.verdict, sum(one.size for one in trial.bursts)
    unblemished = verdict.kind is Health.INCONCLUSIVE and verdict.why in (Why.UNDECIDED, Why.TOO_FEW)
    if trial.outcome is Outcome.CLEAN and unblemished and sent >= needed:
        checked = round(sum(one.read for one in trial.bursts))
        return replace(trial, verdict=replace(verdict, why=Why.FAULT_GONE, outputs=sent, checked=checked))
    return trial


def scrutiny_for(fault: Fault) -> Scrutiny:
    worth_a_glance = fault.way is Way.SCORE and not FATAL.issuperset(fault.symptoms)
    return Scrutiny(inf if fault.fluent else _GLANCE * worth_a_glance, thorough=False, once_hit=0)


def _scrutiny_of_a_fix(history: History, load: Load) -> Scrutiny:
    """A fix is read even if signs show the fault, since another cause may be fluent."""
    rationed = history.way in (Way.RESUME, Way.RESUME_TEXT)
    return Scrutiny(_FIX_READING * len(history.requests(load, 0)) if rationed else inf, once_hit=0)


def prepare(history: History, fault: Fault, load: Load) -> Steps:
    """All that needs an undamaged server, and then all that the fault needs before it can show."""
    if fault.way is not Way.SOLO or fault.stays:
        yield from self_test(history, 1, PROBE_TOKENS if fault.stays else _SHORT_PROBE_TOKENS, best=fault.way)
    if fault.lingers and history.way is not Way.SCORE:
        yield from solo_pass(history, load)
    glance = replace(scrutiny_for(fault), steps=min(_GLANCE, scrutiny_for(fault).steps))
    for earlier in fault.lead_in:
        if not history.corrupt:
            yield from burst(history, earlier, glance)
    while not history.corrupt and not fault.is_warm(history.served):
        yield from burst(history, fault.load, glance, growing(history.burst_count))
