"""The one way to a trial: look in the store, keep the budget, launch, and save."""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import asdict, replace
from functools import lru_cache

from ..case import Budget, Case
from ..folder.schema import Index
from ..folder.store import Store
from ..inputs import InputError
from ..records import Capture, Output, Trial, Verdict
from ..search.swept import last_sweep
from ..servers.launch import Running
from ..setups.options import Switchboard
from ..setups.setup import Option, Setup, described
from ..setups.table import Engine
from ..words import Outcome, Purpose
from .fingerprint import Fingerprints, Stamps, looks_alike, predates_fingerprints
from .hosts import Host, HttpHost
from .launching import Order, Round, sound_outputs
from .pulse import Say

_WHY = {
    Purpose.TRIGGER: ", under other traffic",
    Purpose.CONTROL: ", as a control",
    Purpose.REPRODUCE: ", to try the reproducer",
}


class BudgetSpent(InputError):
    pass


class Runner:
    """Without a case it replays a folder, and launches nothing."""

    def __init__(
        self, case: Case | None, store: Store, say: Say, explain: Callable[[Verdict], str], host: Host | None
    ) -> None:
        self._explain, self._host = explain, host or case and HttpHost(case)
        self.case, self.store, self.say = case, store, say
        self.budget = case.budget if case else Budget()
        self.stop = threading.Event()
        self._writers = 0
        self._busy = threading.RLock()
        self.trials: list[Trial] = []  # those that apply to the case as it is now
        self.hints: list[Trial] = []  # those of setups that read the same, but may have changed
        self.own: set[str] = set()  # those that this run has added
        self._retired: set[str] = set()
        self.capture = lru_cache(8)(self._capture)
        self._load()

    @property
    def workers(self) -> int:
        return self._host.workers if self._host else 1

    @property
    def can_launch(self) -> bool:
        return self.case is not None and not isinstance(self.case.launcher, Running)

    def refresh(self) -> None:
        """Look again at the folder, and at all that the setups depend on."""
        if self.case and not self._writers:
            self._load()

    def _load(self) -> None:
        index, stored = self.store.index(), self.store.trials()
        if self.case:
            self._retired.update(index.retired if index else [])
            self._sort(self.case, stored)
            return
        if index is None:
            raise InputError(f"{self.store.folder} is not an investigation: it has no investigation.json")
        options = tuple(option.loaded() for option in index.options)
        self.board = Switchboard(Setup(("(recorded)",)), Engine(), options, held=tuple(index.held), fixed=index.fixed)
        self.trials = [trial for trial in stored if trial.id not in index.superseded]
        self.about: dict[str, str] = {"workload": index.workload, "note": index.note, "start": index.start}
        self._was_spent = index.budget_spent

    def _sort(self, case: Case, stored: Sequence[Trial]) -> None:
        self._prints = Fingerprints(case)
        sweeps = [trial for trial in stored if trial.purpose is Purpose.SWEEP and self._applies(trial, case.failing)]
        self.board = case.switchboard(sweeps[-1] if sweeps else None)
        about = {"workload": str(case.workload), "note": case.note, "start": case.deployment.get("start", "")}
        self.about = case.redactor.value(about)
        names = {option.name for option in self.board.options}
        trials, hints = [], []
        for trial in (trial for trial in stored if names.issuperset(trial.off)):
            setup = self.board.setup(trial.off)
            if self._applies(trial, setup):
                trials.append(trial)
            elif not trial.purpose.is_aside and looks_alike(trial.setup, self.masked(setup)):
                hints.append(trial)
        self.trials, self.hints = trials, hints

    def _applies(self, trial: Trial, setup: Setup) -> bool:
        if predates_fingerprints(trial):
            return trial.purpose is Purpose.BY_HAND and looks_alike(trial.setup, self.masked(setup))
        return trial.id not in self._retired and self._prints.matches(trial, setup)

    def unseen(self) -> str | None:
        """What could have changed since a trial without the kit's noticing."""
        if self.case is None:
            return None
        safe = self.board.setup([option.name for option in self.board.options])
        return self._prints.unseen(self.case.failing) or self._prints.unseen(safe)

    def retire(self, trials: Sequence[Trial]) -> None:
        """From now on these are only hints, whatever their fingerprints say."""
        with self.writing():
            self._retired.update(trial.id for trial in trials)
            self._load()
            self._save_index()

    def _capture(self, id: str) -> Capture:
        trials = {trial.id: trial for trial in self.trials}
        if id not in trials:
            raise InputError(f"there is no trial {id}; there are {', '.join(trials) or 'none'}")
        return self.store.capture(trials[id])

    def swept(self) -> list[Output]:
        """The sweep's sound outputs, which later trials need not read again."""
        sweep = self.sweep_trial()
        return sound_outputs(self.capture(sweep.id)) if sweep else []

    def sweep_trial(self) -> Trial | None:
        return last_sweep(self.trials)

    @property
    def launches(self) -> int:
        return sum(trial.launch_seconds > 0 for trial in self.trials)

    def launches_left(self) -> float:
        launched = [trial.seconds for trial in self.trials if trial.launch_seconds]
        seconds_left = 60 * self.budget.minutes - sum(launched)
        typical = sorted(launched)[len(launched) // 2] if launched else 1e-9
        return min(self.budget.launches - len(launched), seconds_left // typical if seconds_left < 1e12 else 1e12)

    @property
    def budget_spent(self) -> bool:
        return self.launches_left() < 1 if self.case else self._was_spent

    @contextmanager
    def writing(self) -> Iterator[Case]:
        if self.case is None:
            raise InputError(
                "this is a replay, and that was not recorded. To launch it, set LIVE = True in the notebook; "
                "that is example(name, live=True), or Investigation(case file, folder)"
            )
        if not self._busy.acquire(blocking=False):
            raise InputError("this investigation is running a trial; wait for it, or stop it")
        try:
            self._writers += 1
            if self._writers > 1:
                yield self.case
                return
            with self.store.writing():
                self.stop.clear()
                self._load()  # another writer may have added trials
                self._save_index()
                yield self.case
        finally:
            self._writers -= 1
            self._busy.release()

    def _save_index(self) -> None:
        applying = {trial.id for trial in self.trials}
        index = {
            **self.about,
            "options": [asdict(option) for option in self.masked_options()],
            "held": self.board.held,
            "fixed": self.masked_fixed(),
            "superseded": [trial.id for trial in self.store.trials() if trial.id not in applying],
            "retired": sorted(self._retired),
            "budget_spent": self.budget_spent,
        }
        self.store.save_index(Index.model_validate(index))

    def run(self, orders: Sequence[Order]) -> list[Trial]:
        with self.writing() as case:
            if len(orders) > self.launches_left():
                raise BudgetSpent("the budget is spent; raise `budget` in the case and run again to go on")
            for number, order in enumerate(orders, self.launches + 1):
                self.say(f"Launch {number}: {described(self.masked_options(), order.off)}{_WHY.get(order.purpose, '')}")
            before = {tuple(order.off): self._prints.stamps(self.board.setup(order.off)) for order in orders}
            sound = self.swept() if any(order.purpose is not Purpose.SWEEP for order in orders) else []
            assert self._host
            launches = Round(case, self._host, self.board, list(self.trials), sound, self.say, self.stop)
            with closing(launches.captures(orders)) as finished:
                return [self.add(capture, o.off, o.purpose, before[tuple(o.off)]) for o, capture in finished]

    def masked_options(self) -> list[Option]:
        mask = self.case.redactor.value if self.case else lambda value, _: value
        return [
            replace(
                option,
                off=tuple((key, mask(value, key[-1])) for key, value in option.off),
                value=mask(option.value, option.name),
            )
            for option in self.board.options
        ]

    def masked_fixed(self) -> dict[str, str]:
        # A config may use keys as the names in a block.
        mask = self.case.redactor.prose if self.case else str
        return {mask(name): reason for name, reason in self.board.fixed.items()}

    def masked(self, setup: Setup) -> Setup:
        assert self.case
        fields = self.case.redactor.value(vars(setup))
        return Setup(**fields | {"command": tuple(fields["command"])})

    def add(self, capture: Capture, off: list[str], purpose: Purpose, before: Stamps | None = None) -> Trial:
        """Store a trial. `before` is how its setup's files stood when it was launched."""
        assert self.case
        setup = self.board.setup(off)
        before = self._prints.stamps(setup) if before is None else before
        key, replaced = self._prints.key_after_launch(setup, purpose, before)
        trial = replace(capture.trial, key=key, purpose=purpose, off=off, setup=self.masked(setup))
        trial = self.store.save(replace(capture, trial=trial))
        self.trials.append(trial)
        self.own.add(trial.id)
        if purpose is Purpose.SWEEP:
            self.board = self.case.switchboard(trial)
        elif purpose not in (Purpose.BY_HAND, Purpose.REPRODUCE):
            self.say(
                f"  {trial.outcome}"
                + (f": {self._explain(trial.verdict)}" if trial.outcome is Outcome.UNRESOLVED else "")
            )
        if replaced:
            self._load()
        if replaced or purpose is Purpose.SWEEP or self.budget_spent:
            self._save_index()
        if replaced:
            raise InputError(f"{replaced[0]} changed while trials ran, so they cannot be compared; run again")
        return trial
