"""The Python interface to a case and its trials. Notebooks, widgets and the command line all call this."""

from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache, partial
from pathlib import Path
from statistics import median
from typing import TYPE_CHECKING, Any, Literal

from .case import read_budget, read_case
from .folder.store import Store, write_atomically
from .inputs import InputError, suggestion, within
from .records import Capture, Trial, Verdict
from .search.fault import BY_HAND, Fault, measured
from .search.hints import Search
from .search.planner import PROOF_MISS
from .setups.options import Switchboard
from .traffic.workload import MAX_CONCURRENCY, Check
from .triage.checks import check_case
from .trials import sweeping
from .trials.runner import Gateway, Order
from .trials.trial import Say, chase
from .views.conclusions import Findings, hints_note, reuse_note
from .views.results import Conclusion, Run, Table, Triage, Trials
from .views.text import Progress

if TYPE_CHECKING:
    from .views.explorer import Explorer

_PACKAGE = Path(__file__).parent
# A wheel holds the notebooks and the data; a checkout has them at its top.
DATA = (_PACKAGE / "bundled" if (_PACKAGE / "bundled").is_dir() else _PACKAGE.parents[1]) / "data"


class Investigation:
    """A case and all its trials, in one folder. Given a folder alone, it replays what is there."""

    def __init__(
        self,
        case: str | Path | Mapping[str, Any] | None = None,
        folder: str | Path | None = None,
        *,
        check: Check | None = None,
        progress: bool = True,
    ) -> None:
        if isinstance(case, str | Path) and folder is None and Path(case).is_dir():
            case, folder = None, case
        self.folder = Path(
            folder or Path("runs", Path(case).stem if isinstance(case, str | Path) else "case")
        ).expanduser()
        self._case = None if case is None else read_case(case, check)
        self._progress = Progress(progress)
        self._gateway = Gateway(self._case, Store(self.folder), self._progress)
        # What kept these from a result may have been mended since, so they do not count as tried.
        self._retry = {t.id for t in self._gateway.trials if t.outcome == "unresolved" and not self.replay}
        self._noted = ""
        self._concluded = False
        self._captures = lru_cache(8)(lambda id: self._gateway.store.capture(self._trial(id)))

    def __repr__(self) -> str:
        return f"<Investigation with {len(self.board.options)} options and {len(self._gateway.trials)} trials>"

    @property
    def replay(self) -> bool:
        return self._case is None

    @property
    def board(self) -> Switchboard:
        return self._gateway.board

    @property
    def options(self) -> Table:
        options = self._gateway.masked_options()
        rows = [{"option": o.name, "to switch it off": o.undoing(), "needs": ", ".join(o.needs)} for o in options]
        return Table([{key: row[key] for key in row if any(other[key] for other in rows)} for row in rows])

    @property
    def trials(self) -> Trials:
        return self._table(self._gateway.trials)

    def preflight(self) -> Triage:
        """What is wrong with the case on its face. It launches nothing."""
        return Triage(check_case(self._case) if self._case else [])

    def sweep(self) -> Run:
        """Is the damage real, and from what concurrency?"""
        self._begin()
        last = self._gateway.sweep_trial()
        if not self.replay and last and (last.outcome == "unresolved" or self._gateway.unseen()):
            return self.run_of(self._new_sweep())
        return self.run_of(self._sweep())

    def toggle(self, *options: str, concurrency: int | None = None) -> Trials:
        """One launch with these options off."""
        self._begin()
        off = self.board.with_dependents(map(self.board.named, options))
        return self._table([self._sweep(), *self._toggle([off], concurrency)])

    def only(self, *options: str, concurrency: int | None = None) -> Trials:
        """One launch of the safe setup with these options on."""
        self._begin()
        off = self.board.all_but(map(self.board.named, options))
        return self._table([self._sweep(), *self._toggle([off], concurrency)])

    def toggle_each(self, direction: Literal["off", "on"] = "off") -> Trials:
        """Each option off from the failing setup, or each on from the safe one."""
        if direction not in ("off", "on"):
            raise InputError(f"direction must be 'off' or 'on', not {direction!r}")
        self._begin()
        sweep, setup = self._sweep(), self.board.with_dependents if direction == "off" else self.board.all_but
        return self._table([sweep, *self._toggle([setup([option.name]) for option in self.board.options])])

    def isolate(self, budget: int | str | dict[str, float] | None = None) -> Conclusion:
        """Every cause, in the fewest launches. A budget counts all of the investigation's trials."""
        gateway = self._gateway
        if budget is not None:
            gateway.budget = read_budget(budget)
        if self._concluded and gateway.unseen():
            gateway.own.clear()  # to ask again is to begin a new run
        self._begin()
        resuming = gateway.sweep_trial() is not None and not self._finished()
        self._sweep(may_be_old=resuming)
        if not self.replay and not self._finished():
            with self._progress, gateway.writing() as case:
                gateway.say(self.estimate())
                self._search(case.launcher.workers)
                # If the fault went away during the interruption, every later trial was clean for that reason alone.
                failed_again = any(t.outcome == "corrupt" and t.id in gateway.own for t in gateway.trials)
                if gateway.unseen() and not failed_again and not gateway.budget_spent:
                    self._run_sweep()
        self._concluded = self._finished()
        return self.conclusion()

    def _search(self, workers: int) -> None:
        gateway = self._gateway
        ignored: set[str] = set()
        most = gateway.launches + 20 + 3 * len(self.board.options)
        while (width := int(min(workers, gateway.launches_left(), most - gateway.launches))) > 0:
            trials = [trial for trial in gateway.trials if trial.id not in ignored]
            search, fault = Search(self.board.options, trials, gateway.hints, trust_by_hand=False), self._fault()
            if steps := search.steps(width):
                loops = [partial(chase, fault=fault, miss=s.miss, full=s.full) for s in steps]
                gateway.run([Order(step.off, "isolate", loop) for step, loop in zip(steps, loops, strict=True)])
            elif search.answer().complete or ignored == self._retry:
                break
            else:
                ignored = set(self._retry)

    def estimate(self) -> str:
        """What isolate() will probably cost from here."""
        trials, sweep = self._gateway.trials, self._gateway.sweep_trial()
        launches = Search(self.board.options, trials, self._gateway.hints, trust_by_hand=False).launches_left()
        if not launches:
            return "The search is complete, and needs no more launches."
        cost = f"About {launches} more launches for {len(self.board.options)} options"
        if not (sweep and sweep.load):
            return f"{cost}, after the sweep's one."
        # A trial takes about three bursts, counting a confirming solo run as one.
        seconds = sweep.launch_seconds + 3 * median(b.seconds for b in sweep.bursts if b.load == sweep.load)
        return f"{cost}, or {launches * seconds / 60:.1f} minutes of server time."

    def enter(self, outcome: Literal["clean", "corrupt", "unresolved"], *, off: Iterable[str] = ()) -> Conclusion:
        """Add a trial that you ran yourself. The conclusion says which setup to try next."""
        if outcome not in ("clean", "corrupt", "unresolved"):
            raise InputError(f"the outcome must be clean, corrupt or unresolved, not {outcome!r}")
        names = self.board.with_dependents(map(self.board.named, [off] if isinstance(off, str) else off))
        if not any((t.purpose, t.off, t.outcome) == (BY_HAND, names, outcome) for t in self._gateway.trials):
            capture = Capture(Trial(outcome, Verdict("inconclusive", "Entered by hand.")))
            with self._progress, self._gateway.writing():
                self._gateway.add(capture, names, BY_HAND)
        return self.conclusion()

    def setup(self, *off: str) -> str:
        """The command, config and variables with these options off."""
        names = self.board.with_dependents(map(self.board.named, off))
        if self._case:
            return str(self._gateway.masked(self.board.setup(names)))
        return str((self.tried(names) or self._toggle([names])[0]).setup)

    def conclusion(self) -> Conclusion:
        """What the trials so far prove, and what to try next. It launches nothing."""
        return Conclusion(self._findings(), self.replay, self._reuse_note())

    def shrink(self) -> Run:
        """The fewest requests and shortest prompts that show the fault, saved as reproduce.py in the folder."""
        self._begin()
        self._sweep()
        fault = self._fault()
        done = [trial for trial in self._gateway.trials if trial.purpose == "shrink"]
        with self._progress:
            # Two launches, because the first stage ends on a damaged server.
            if not done and (loads := sweeping.fewer_requests(fault.load)):
                done = self._gateway.run([Order([], "shrink", partial(sweeping.shrink, fault=fault, loads=loads))])
            best = done[0].load if done and done[0].load else fault.load
            if len(done) == 1 and self._case and (loads := sweeping.shorter_prompts(self._case.workload, best)):
                self._gateway.run([Order([], "shrink", partial(sweeping.shrink, fault=fault, loads=loads))])
        self._save_reproducer()
        return self.run_of(self._smallest_failure())

    def explore(self) -> "Explorer":
        """Switches for the options, over a browser of the outputs."""
        from .views.explorer import Explorer

        def launch(off: list[str], concurrency: int, say: Say) -> None:
            self._gateway.say = say
            try:
                self._begin()
                self._sweep()
                self._toggle([off], concurrency)
            finally:
                self._gateway.say = self._progress

        self._begin()
        sweep = self._sweep()
        tried = {burst.load.concurrency for trial in self._gateway.trials for burst in trial.bursts}
        levels = sorted({*tried, *(self._case.levels if self._case else [])}) or [1]
        return Explorer(
            self, levels, sweep.load.concurrency if sweep.load else levels[-1], launch, self._gateway.stop.set
        )

    def report(self, folder: str | Path | None = None, *, private: bool = False) -> Path:
        """Write report.html and report.md, and return the first. `private` shows only what is known to be safe."""
        from .views.report import write_reports

        target = Path(folder or self.folder)
        target.mkdir(parents=True, exist_ok=True)
        script = ""
        if measured(self._gateway.trials):
            script = self._save_reproducer() if self._case else self._stored_reproducer()
        return write_reports(target, self.conclusion(), self._gateway.about, self.run_of, script, private)

    def tried(self, off: list[str], concurrency: int | None = None) -> Trial | None:
        """The stored trial that settles a setup, if there is one."""
        fault = measured(self._gateway.trials)
        level = concurrency or (fault.load.concurrency if fault else None)
        if not off:
            return self._gateway.sweep_trial()
        own = [t for t in self._gateway.trials if t.off == off and t.purpose not in ("shrink", BY_HAND)]
        fitting = [
            trial
            for trial in own
            if trial.id not in self._retry
            and (not trial.bursts or any(b.load.concurrency == level for b in trial.bursts))
        ]
        return max(fitting, key=lambda t: (t.outcome != "unresolved", t.full, t.id), default=None)

    def run_of(self, trial: Trial | int) -> Run:
        """A trial's outputs, by its number."""
        capture = self._captures(f"{trial:04}" if isinstance(trial, int) else trial.id)
        return Run(capture, self.replay, () if capture.trial.purpose == "sweep" else self._gateway.borrowed)

    def _trial(self, id: str) -> Trial:
        trials = {trial.id: trial for trial in self._gateway.trials}
        if id not in trials:
            raise InputError(f"there is no trial {id}; there are {', '.join(trials) or 'none'}")
        return trials[id]

    def _findings(self) -> Findings:
        gateway = self._gateway
        trials = list(gateway.trials)
        return Findings(gateway.masked_options(), trials, self.board.held, gateway.hints, gateway.budget_spent)

    def _finished(self) -> bool:
        """Whether the sweep, and the search that it calls for, have both come to an end."""
        findings = self._findings()
        return findings.sweep is not None and (findings.answer is None or findings.answer.complete)

    def _reused(self) -> list[Trial]:
        """The launches of earlier runs that still count."""
        return [t for t in self._gateway.trials if t.id not in self._gateway.own and t.purpose != BY_HAND]

    def _reuse_note(self) -> str:
        reused = [] if self.replay else self._reused()
        return reuse_note(len(reused), self._gateway.unseen()) if reused else ""

    def _begin(self) -> None:
        """Start a call that may launch. Since the last one, the user may have edited or mended anything."""
        if not self.replay:
            self._gateway.refresh()
            self._retry |= {t.id for t in self._gateway.trials if t.outcome == "unresolved" and not t.requests}

    def _sweep(self, may_be_old: bool = False) -> Trial:
        """The sweep that applies. Where a change cannot be seen, one from an earlier run does only if `may_be_old`."""
        trial = self._gateway.sweep_trial()
        if trial is None or trial.id in self._retry:
            return self._new_sweep()
        if trial.id not in self._gateway.own and self._gateway.unseen() and not may_be_old:
            return self._new_sweep()
        self._say_what_is_reused()
        return trial

    def _new_sweep(self) -> Trial:
        """Sweep. Where a change cannot be seen, an earlier run's finished investigation starts over."""
        gateway = self._gateway
        with self._progress, gateway.writing() as case:
            unseen, last = gateway.unseen(), gateway.sweep_trial()
            if unseen and last and last.id not in gateway.own and last.outcome != "unresolved" and self._finished():
                self._progress.note(f"Sweeping again, since the kit cannot see a change in {unseen}.")
                gateway.retire(self._reused())
            if gateway.hints and self.board.options:
                self._progress.note(hints_note(len(gateway.hints)))
            for finding in check_case(case):
                gateway.say(f"Warning: {finding}")
            trial = self._run_sweep()
        self._say_what_is_reused()
        return trial

    def _run_sweep(self) -> Trial:
        gateway = self._gateway
        with gateway.writing() as case:
            earlier = [trial for trial in gateway.trials if trial.purpose != BY_HAND]
            loop = partial(sweeping.sweep, levels=case.levels, shapes=case.shapes, calibrate=bool(self.board.options))
            *_, trial = gateway.run([Order([], "sweep", loop)])
            # Earlier trials are worth keeping only as part of a search for a fault that is still there.
            if earlier and gateway.unseen() and (trial.outcome == "clean" or not self.board.options):
                gateway.retire(earlier)
        return trial

    def _say_what_is_reused(self) -> None:
        if (note := self._reuse_note()) and note != self._noted:
            self._progress.note(note)
        self._noted = note

    def _fault(self) -> Fault:
        fault = measured(self._gateway.trials)
        if fault is None:
            verdict = self._findings().verdict
            raise InputError(f"there is no fault to chase, since the sweep is {verdict.kind}: {verdict.reason}")
        return fault

    def _toggle(self, setups: Sequence[list[str]], concurrency: int | None = None) -> list[Trial]:
        level = within(concurrency, 2, MAX_CONCURRENCY, "concurrency") if concurrency else None
        if not all(self.tried(off, level) for off in setups):
            with self._progress, self._gateway.writing() as case:
                while missing := list({tuple(off): off for off in setups if not self.tried(off, level)}.values()):
                    fault = self._fault()
                    loop = partial(chase, fault=fault.at(level) if level else fault, miss=PROOF_MISS / 2, full=False)
                    self._gateway.run([Order(off, "toggle", loop) for off in missing[: case.launcher.workers]])
        return [trial for off in setups if (trial := self.tried(off, level))]

    def _smallest_failure(self) -> Trial:
        sweep = self._gateway.sweep_trial()
        shrunk = [trial for trial in self._gateway.trials if trial.purpose == "shrink" and trial.load]
        assert sweep
        return shrunk[-1] if shrunk else sweep

    def _save_reproducer(self) -> str:
        from .views.report import REPRODUCER, reproducer

        trial = self._smallest_failure()
        if not (self._case and trial.load):
            return ""
        script = reproducer(trial, trial.load, self._case.workload, self._fault().margin_limit)
        script = self._case.redactor.prose(script)
        write_atomically(self.folder / REPRODUCER, script)
        return script

    def _stored_reproducer(self) -> str:
        """The folder's script, unless it may be left from an earlier case, whose prompts it would give away."""
        from .views.report import REPRODUCER, origin

        file, trials = self.folder / REPRODUCER, self._gateway.trials
        script = file.read_text("utf-8") if file.exists() else ""
        only_one_case = len(trials) == len(self._gateway.store.trials())
        return script if only_one_case or any(origin(trial) in script.splitlines() for trial in trials) else ""

    def _table(self, trials: Sequence[Trial]) -> Trials:
        distinct = list({trial.id: trial for trial in trials}.values())
        return Trials(self.board.options, distinct, self.replay)


def example(name: str, *, live: bool = False, folder: str | Path | None = None) -> Investigation:
    """One of the kit's own cases: replayed from its recording, or run live in runs/NAME."""
    cases = sorted(path.stem for path in (DATA / "cases").glob("*.yaml"))
    if name not in cases:
        raise InputError(f"there is no example {name!r}; {suggestion(name, cases)}")
    if live:
        return Investigation(DATA / "cases" / f"{name}.yaml", folder)
    if not (DATA / "recorded" / name).is_dir():
        raise InputError(f"{name} has no recording; pass live=True")
    return Investigation(folder=DATA / "recorded" / name)
