"""Which launches a call needs, given the trials that still apply. An investigation's calls all launch through here."""

from collections.abc import Sequence
from statistics import median

from .inputs import InputError, within
from .records import Load, Trial
from .search.fault import Fault, measured
from .search.hints import Search
from .search.planner import PROOF_MISS, Step
from .search.swept import narrowing, since_the_sweep
from .setups.options import Switchboard
from .traffic.keys import MAX_CONCURRENCY
from .traffic.smaller import fewer_requests, shorter_prompts
from .triage.checks import check_case
from .trials.chasing import Chase, Narrow
from .trials.launching import Order
from .trials.runner import Runner
from .trials.shrinking import Shrink
from .trials.sweeping import Sweep
from .trials.verifying import Verify, digest
from .views.conclusions import Findings, hints_note, reuse_note
from .views.sentences import reason
from .views.text import Progress
from .words import Outcome, Purpose

_MOST_TRIGGER_LAUNCHES = 10


class Decider:
    def __init__(self, runner: Runner, progress: Progress) -> None:
        self._runner, self._progress, self.replay = runner, progress, runner.case is None
        # What kept these from a result may have been mended since, so they do not count as tried.
        self._retry = {t.id for t in self._runner.trials if t.outcome is Outcome.UNRESOLVED and not self.replay}
        self._noted = ""
        self._concluded = False

    @property
    def board(self) -> Switchboard:
        return self._runner.board

    def asked_sweep(self) -> Trial:
        """The sweep, for a user who asks for just that: a new one, unless the last is sure to be current."""
        self.begin()
        last = self._runner.sweep_trial()
        if not self.replay and last and (last.outcome is Outcome.UNRESOLVED or self._runner.unseen()):
            return self._new_sweep()
        return self.sweep()

    def isolate(self) -> None:
        runner = self._runner
        if self._concluded and runner.unseen():
            runner.own.clear()  # to ask again is to begin a new run
        self.begin()
        resuming = runner.sweep_trial() is not None and not self._finished()
        self.sweep(may_be_old=resuming)
        if not self.replay and not self._finished():
            with self._progress, runner.writing():
                self._narrow()
                if self.board.options:
                    runner.say(self.estimate())
                    self._search()
                # If the fault went away during the interruption, every later trial was clean for that reason alone.
                failed_again = any(t.outcome is Outcome.CORRUPT and t.id in runner.own for t in runner.trials)
                if runner.unseen() and not failed_again and not runner.budget_spent:
                    self._run_sweep()
        self._concluded = self._finished()

    def _next_shapes(self) -> Load | None:
        """Where damage lasts, the sweep cannot drop the needless shapes itself."""
        trials = self._runner.trials
        fault, tries = measured(trials), since_the_sweep(trials, Purpose.TRIGGER)
        if not (fault and fault.lasts and self._runner.can_launch):
            return None
        if len(tries) >= _MOST_TRIGGER_LAUNCHES or any(trial.outcome is Outcome.UNRESOLVED for trial in tries):
            return None
        return narrowing(trials).next()

    def _narrow(self) -> None:
        while self._runner.launches_left() >= 1 and self._next_shapes():
            self._runner.run([Order([], Purpose.TRIGGER, Narrow(self.fault(), narrowing(self._runner.trials)))])

    def _search(self) -> None:
        runner = self._runner
        ignored: set[str] = set()
        most = runner.launches + 20 + 3 * len(self.board.options)
        while (width := int(min(runner.workers, runner.launches_left(), most - runner.launches))) > 0:
            trials = [trial for trial in runner.trials if trial.id not in ignored]
            search, fault = Search(self.board.options, trials, runner.hints, trust_by_hand=False), self.fault()
            if steps := search.steps(width):
                runner.run([_order(step, fault) for step in steps])
            elif search.answer().complete or ignored == self._retry:
                break
            else:
                ignored = set(self._retry)

    def estimate(self) -> str:
        trials, sweep = self._runner.trials, self._runner.sweep_trial()
        if not self.board.options:
            return "There are no options to search. That takes the server's command, as `failing`."
        if sweep and sweep.outcome is not Outcome.CORRUPT:
            return f"There is no fault to search for, since the sweep is {sweep.verdict.kind}."
        launches = Search(self.board.options, trials, self._runner.hints, trust_by_hand=False).launches_left()
        if not launches:
            return "The search is complete, and needs no more launches."
        cost = f"About {launches} more launches for {len(self.board.options)} options"
        if not (sweep and sweep.load):
            return f"{cost}, after the sweep's one."
        # A trial takes about three bursts, counting a confirming solo run as one.
        seconds = sweep.launch_seconds + 3 * median(b.seconds for b in sweep.bursts if b.load == sweep.load)
        return f"{cost}, or {launches * seconds / 60:.1f} minutes of server time."

    def shrink(self) -> None:
        self.begin()
        self.sweep()
        done = [trial for trial in self._runner.trials if trial.purpose is Purpose.SHRINK]
        if done and self.replay:
            return
        with self._progress, self._runner.writing() as case:
            self._narrow()
            workload, fault = case.workload, self.fault()
            if not done and (loads := fewer_requests(workload, fault.load)):
                done = self._runner.run([Order([], Purpose.SHRINK, Shrink(fault, loads))])
            # Where damage lasts, shorter prompts need a launch of their own.
            best = done[0].load if done and done[0].load else fault.load
            if len(done) == 1 and fault.lasts and (loads := shorter_prompts(workload, best, fault.traits)):
                self._runner.run([Order([], Purpose.SHRINK, Shrink(fault, loads))])

    def verify(self, script: str) -> None:
        """Run the reproducer against the failing setup, unless that was done."""
        if not self.replay and not self.verification(script):
            with self._progress:
                self._runner.run([Order([], Purpose.REPRODUCE, Verify(script, self.fault().lasts))])

    def verification(self, script: str) -> Trial | None:
        return next((trial for trial in reversed(self._runner.trials) if trial.script == digest(script)), None)

    def tried(self, off: list[str], concurrency: int | None = None) -> Trial | None:
        fault = measured(self._runner.trials)
        level = concurrency or (fault.load.concurrency if fault else None)
        if not off:
            return self._runner.sweep_trial()
        own = [t for t in self._runner.trials if t.off == off and t.purpose is not Purpose.BY_HAND]
        fitting = [
            trial
            for trial in own
            if trial.id not in self._retry
            and (not trial.bursts or any(b.load.concurrency == level for b in trial.bursts))
        ]
        telling = [Outcome.UNRESOLVED, Outcome.CLEAN, Outcome.CORRUPT].index
        return max(fitting, key=lambda t: (telling(t.outcome), t.purpose is Purpose.TOGGLE, t.full, t.id), default=None)

    def findings(self) -> Findings:
        runner = self._runner
        trials = list(runner.trials)
        fixed = list(runner.masked_fixed())
        return Findings(runner.masked_options(), trials, self.board.held, runner.hints, runner.budget_spent, fixed)

    def _finished(self) -> bool:
        """Whether the sweep, and the search that it calls for, have both come to an end."""
        findings = self.findings()
        searched = findings.answer is None or findings.answer.complete
        return findings.sweep is not None and searched and self._next_shapes() is None

    def _reused(self) -> list[Trial]:
        """The launches of earlier runs that still count."""
        return [t for t in self._runner.trials if t.id not in self._runner.own and t.purpose is not Purpose.BY_HAND]

    def reuse_note(self) -> str:
        reused = [] if self.replay else self._reused()
        return reuse_note(len(reused), self._runner.unseen()) if reused else ""

    def begin(self) -> None:
        """Start a call that may launch. Since the last one, the user may have edited or mended anything."""
        if not self.replay:
            self._runner.refresh()
            self._retry |= {t.id for t in self._runner.trials if t.outcome is Outcome.UNRESOLVED and not t.requests}

    def sweep(self, may_be_old: bool = False) -> Trial:
        """The sweep that applies. Where a change cannot be seen, one from an earlier run does only if `may_be_old`."""
        trial = self._runner.sweep_trial()
        if trial is None or trial.id in self._retry:
            return self._new_sweep()
        if trial.id not in self._runner.own and self._runner.unseen() and not may_be_old:
            return self._new_sweep()
        self._say_what_is_reused()
        return trial

    def _new_sweep(self) -> Trial:
        """Sweep. Where a change cannot be seen, an earlier run's finished investigation starts over."""
        runner = self._runner
        with self._progress, runner.writing() as case:
            unseen, last = runner.unseen(), runner.sweep_trial()
            if (
                unseen
                and last
                and last.id not in runner.own
                and last.outcome is not Outcome.UNRESOLVED
                and self._finished()
            ):
                self._progress.note(f"Sweeping again, since the kit cannot see a change in {unseen}.")
                runner.retire(self._reused())
            if runner.hints and self.board.options:
                self._progress.note(hints_note(len(runner.hints)))
            for finding in check_case(case):
                runner.say(f"Warning: {finding}")
            trial = self._run_sweep()
        self._say_what_is_reused()
        return trial

    def _run_sweep(self) -> Trial:
        runner = self._runner
        with runner.writing() as case:
            earlier = [trial for trial in runner.trials if trial.purpose is not Purpose.BY_HAND]
            policy = Sweep(case.levels, case.shapes, case.hunt, calibrate=bool(self.board.options))
            [trial] = runner.run([Order([], Purpose.SWEEP, policy)])
            # Earlier trials are worth keeping only as part of a search for a fault that is still there.
            if earlier and runner.unseen() and (trial.outcome is Outcome.CLEAN or not self.board.options):
                runner.retire(earlier)
        return trial

    def _say_what_is_reused(self) -> None:
        if (note := self.reuse_note()) and note != self._noted:
            self._progress.note(note)
        self._noted = note

    def fault(self) -> Fault:
        fault = measured(self._runner.trials)
        if fault is None:
            verdict = self.findings().verdict
            raise InputError(f"there is no fault to chase, since the sweep is {verdict.kind}: {reason(verdict)}")
        return fault

    def toggle(self, setups: Sequence[list[str]], concurrency: int | None = None) -> list[Trial]:
        fault = measured(self._runner.trials)
        lowest = 1 if fault and fault.load.concurrency == 1 else 2
        level = within(concurrency, lowest, MAX_CONCURRENCY, "concurrency") if concurrency else None
        if not all(self.tried(off, level) for off in setups):
            with self._progress, self._runner.writing():
                while missing := list({tuple(off): off for off in setups if not self.tried(off, level)}.values()):
                    fault = self.fault()
                    policy = Chase(fault.at(level) if level else fault, PROOF_MISS / 2)
                    self._runner.run([Order(off, Purpose.TOGGLE, policy) for off in missing[: self._runner.workers]])
        return [trial for off in setups if (trial := self.tried(off, level))]


def _order(step: Step, fault: Fault) -> Order:
    return Order(step.off, Purpose.ISOLATE if step.off else Purpose.CONTROL, Chase(fault, step.miss, step.full))
