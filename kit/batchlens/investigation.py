"""The Python interface to a case and its trials. Notebooks, widgets and the command line all call this."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal

from .case import read_budget, read_case
from .deciding import Decider
from .folder.store import Store, write_atomically
from .inputs import InputError, suggestion
from .judge.checks import Check
from .records import Capture, Trial, Verdict
from .search.fault import measured
from .setups.options import Switchboard
from .triage.checks import check_case
from .trials.hosts import Host
from .trials.pulse import Say
from .trials.runner import BudgetSpent, Runner
from .views.options import Options, Preflight
from .views.reproducing import REPRODUCER, TRAFFIC, Reproducer, failing_burst, origin, script_for, traffic_file
from .views.results import Conclusion, Trials
from .views.runs import Run
from .views.sentences import reason
from .views.text import Progress
from .words import Health, Outcome, Purpose, Why
lazy from .views.explorer import LAUNCHING, Explorer
lazy from .views.report import write_reports

Names = str | Sequence[str]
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
        host: Host | None = None,
    ) -> None:
        if isinstance(case, str | Path) and folder is None and Path(case).is_dir():
            case, folder = None, case
        self.folder = Path(
            folder or Path("runs", Path(case).stem if isinstance(case, str | Path) else "case")
        ).expanduser()
        self._case = None if case is None else read_case(case, check)
        self._progress = Progress(progress)
        self._runner = Runner(self._case, Store(self.folder), self._progress, reason, host)
        self._decider = Decider(self._runner, self._progress)

    def __repr__(self) -> str:
        return f"<Investigation with {len(self.board.options)} options and {len(self._runner.trials)} trials>"

    @property
    def replay(self) -> bool:
        return self._case is None

    @property
    def board(self) -> Switchboard:
        return self._runner.board

    @property
    def options(self) -> Options:
        """What trials switch off. Its `fixed` has the settings that they leave alone, each with the reason."""
        options = self._runner.masked_options()
        rows = [{"option": o.name, "to switch it off": o.undoing(), "needs": ", ".join(o.needs)} for o in options]
        rows = [{key: row[key] for key in row if any(other[key] for other in rows)} for row in rows]
        return Options(list(rows), fixed=self._runner.masked_fixed())

    @property
    def trials(self) -> Trials:
        return self._table(self._runner.trials)

    def preflight(self) -> Preflight:
        """What is wrong with the case on its face, and which settings are held fixed. It launches nothing."""
        return Preflight(check_case(self._case) if self._case else [], self._runner.masked_fixed())

    def sweep(self) -> Run:
        """Is the damage real, and from what concurrency?"""
        return self.run_of(self._decider.asked_sweep())

    def toggle(self, *options: Names, concurrency: int | None = None) -> Trials:
        """One launch with these options off."""
        sweep = self._sweep_for(options)
        off = self.board.with_dependents(self._named(options))
        return self._table([sweep, *self._decider.toggle([off], concurrency)])

    def only(self, *options: Names, concurrency: int | None = None) -> Trials:
        """One launch of the safe setup with these options on."""
        sweep = self._sweep_for(options)
        off = self.board.all_but(self._named(options))
        return self._table([sweep, *self._decider.toggle([off], concurrency)])

    def toggle_each(self, direction: Literal["off", "on"] = "off") -> Trials:
        """Each option off from the failing setup, or each on from the safe one."""
        if direction not in ("off", "on"):
            raise InputError(f"direction must be 'off' or 'on', not {direction!r}")
        self._decider.begin()
        sweep, setup = self._decider.sweep(), self.board.with_dependents if direction == "off" else self.board.all_but
        return self._table([sweep, *self._decider.toggle([setup([option.name]) for option in self.board.options])])

    def isolate(self, budget: int | str | dict[str, float] | None = None) -> Conclusion:
        """Every cause, in the fewest launches. A budget counts all of the investigation's trials."""
        if budget is not None:
            self._runner.budget = read_budget(budget)
        self._decider.isolate()
        return self.conclusion()

    def estimate(self) -> str:
        """What isolate() will probably cost from here."""
        return self._decider.estimate()

    def enter(self, outcome: Literal["clean", "corrupt", "unresolved"], *, off: Names = ()) -> Conclusion:
        """Add a trial that you ran yourself. The conclusion says which setup to try next."""
        if outcome not in ("clean", "corrupt", "unresolved"):
            raise InputError(f"the outcome must be clean, corrupt or unresolved, not {outcome!r}")
        names = self.board.with_dependents(self._named([off]))
        if not any((t.purpose, t.off, t.outcome) == (Purpose.BY_HAND, names, outcome) for t in self._runner.trials):
            capture = Capture(Trial(Outcome(outcome), Verdict(Health.INCONCLUSIVE, Why.BY_HAND)))
            with self._progress, self._runner.writing():
                self._runner.add(capture, names, Purpose.BY_HAND)
        return self.conclusion()

    def setup(self, *off: Names) -> str:
        """The command, config and variables with these options off."""
        names = self.board.with_dependents(self._named(off))
        if self._case:
            return str(self._runner.masked(self.board.setup(names)))
        return str((self.tried(names) or self._decider.toggle([names])[0]).setup)

    def conclusion(self) -> Conclusion:
        """What the trials so far prove, and what to try next. It launches nothing."""
        return Conclusion(self._decider.findings(), self.replay, self._decider.reuse_note())

    def shrink(self) -> Run:
        """The fewest requests and shortest prompts that show the fault, saved as reproduce.py and traffic.jsonl."""
        self._decider.shrink()
        with suppress(BudgetSpent):
            self.reproducer()
        return self.run_of(self._smallest_failure())

    def reproducer(self) -> Reproducer:
        """Write reproduce.py and traffic.jsonl, and run the script against the failing setup. One launch."""
        self._decider.begin()
        self._decider.sweep()
        self._decider.fault()
        self._decider.verify(self._reproducer().script)
        return self._reproducer()

    def explore(self) -> Explorer:
        """Switches for the options, over a browser of the outputs."""
        if launching := LAUNCHING.get(self.folder.resolve()):
            return launching

        def launch(off: list[str], concurrency: int, say: Say) -> None:
            self._runner.say = say
            try:
                self._decider.begin()
                self._decider.sweep()
                self._decider.toggle([off], concurrency)
            finally:
                self._runner.say = self._progress

        self._decider.begin()
        sweep = self._decider.sweep()
        tried = {burst.load.concurrency for trial in self._runner.trials for burst in trial.bursts}
        levels = {*tried, *(self._case.levels if self._case else [])} - {1}
        level = sweep.load.concurrency if sweep.load else max(levels, default=1)
        return Explorer(self, sorted({level, *levels}), level, launch, self._runner.stop.set)

    def report(self, folder: str | Path | None = None, *, private: bool = False) -> Path:
        """Write report.html and report.md, and return the first. `private` shows only what is known to be safe."""
        target = Path(folder or self.folder)
        target.mkdir(parents=True, exist_ok=True)
        script = self._reproducer() if measured(self._runner.trials) else Reproducer()
        return write_reports(target, self.conclusion(), self._runner.about, self.run_of, script, private)

    def tried(self, off: list[str], concurrency: int | None = None) -> Trial | None:
        """The stored trial that settles a setup, if there is one."""
        return self._decider.tried(off, concurrency)

    def run_of(self, trial: Trial | int) -> Run:
        """A trial's outputs, by its number."""
        capture = self._runner.capture(trial.id if isinstance(trial, Trial) else str(trial).zfill(4))
        return Run(capture, self.replay, () if capture.trial.purpose is Purpose.SWEEP else self._runner.swept())

    def _named(self, options: Iterable[Names]) -> list[str]:
        names: list[str] = []
        for given in options:
            if not isinstance(given, Iterable):
                raise InputError(f"give the names of options, not {given!r}; `fix` and `next` are None until known")
            names += [self.board.named(given)] if isinstance(given, str) else self._named(given)
        return names

    def _sweep_for(self, options: Iterable[Names]) -> Trial:
        """A sweep may change the options, but a misspelt one should not cost a launch."""
        self._decider.begin()
        self._named(options)
        return self._decider.sweep()

    def _smallest_failure(self) -> Trial:
        sweep = self._runner.sweep_trial()
        shrunk = [trial for trial in self._runner.trials if trial.purpose is Purpose.SHRINK and trial.load]
        assert sweep
        return shrunk[-1] if shrunk else sweep

    def _reproducer(self) -> Reproducer:
        script = self._saved_script(self._case.timeout) if self._case else self._stored_script()
        return Reproducer(script, self._decider.verification(script), self.replay)

    def _saved_script(self, timeout: float | None) -> str:
        sweep = self._runner.sweep_trial()
        assert sweep
        capture = self._runner.capture(self._smallest_failure().id)
        script = script_for(capture, self._runner.capture(sweep.id), self._decider.fault(), timeout)
        write_atomically(self.folder / REPRODUCER, script)
        write_atomically(self.folder / TRAFFIC, traffic_file(failing_burst(capture)))
        return script

    def _stored_script(self) -> str:
        """The folder's script, unless it may be left from an earlier case, whose prompts it would give away."""
        file, trials = self.folder / REPRODUCER, self._runner.trials
        script = file.read_text("utf-8") if file.exists() else ""
        only_one_case = len(trials) == len(self._runner.store.trials())
        return script if only_one_case or any(origin(trial) in script.splitlines() for trial in trials) else ""

    def _table(self, trials: Sequence[Trial]) -> Trials:
        distinct = list({trial.id: trial for trial in trials}.values())
        return Trials(self._runner.masked_options(), distinct, self.replay)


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
