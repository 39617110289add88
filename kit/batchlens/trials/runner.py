"""The one way to a trial: look in the store, keep the budget, launch, and save."""

import threading
import time
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import closing, contextmanager
from dataclasses import asdict, dataclass, replace
from functools import cached_property, partial
from re import search
from typing import Any

from ..case import Budget, Case
from ..folder.store import Store
from ..inputs import InputError
from ..records import Capture, Output, Trial, Verdict
from ..search.fault import BY_HAND
from ..servers.client import Client
from ..servers.launch import LaunchError, Lost, Running, Server
from ..servers.logs import explain_log
from ..servers.slurm import Slurm
from ..setups.options import Switchboard
from ..setups.setup import Option, Setup, described
from ..setups.table import Engine
from .fingerprint import Fingerprints, Stamps, looks_alike, predates_fingerprints
from .trial import Say, Session

_ATTEMPTS = 3


class BudgetSpent(InputError):
    pass


@dataclass(frozen=True)
class Order:
    off: list[str]
    purpose: str
    loop: Callable[[Session], Capture]
    earlier: Capture | None = None


def serve(
    case: Case,
    setup: Setup,
    loop: Callable[[Session], Capture],
    say: Say,
    server: Server,
    options: Sequence[Option] = (),
    **session: Any,
) -> Capture:
    """Run a trial's loop beside its server, which may be on another machine."""
    began = time.monotonic()
    client = Client(server, case.workload, case.engine, case.redactor, str(setup), case.logprobs, case.timeout)
    version, effective = client.version(), client.effective_config()
    capture = loop(Session(client, case.rule_out, say, **session))
    trial = capture.trial
    capture.log = case.redactor.text(server.log())
    trial.requests, trial.launch_seconds = client.requests, server.launch_seconds
    trial.seconds, trial.version = time.monotonic() - began + server.launch_seconds, version
    trial.environment = {
        "engine": f"{client.engine.name} {version or case.engine.version or ''}".strip(),
        **server.environment,
    }
    if effective:
        trial.shown_on = [option.name for option in options if option.shown_on and search(option.shown_on, effective)]
    if client.dead:
        trial.verdict.reason += "".join(f" {f.cause} {f.remedy}" for f in explain_log(capture.log)[-1:])
    return capture


class Gateway:
    """Without a case it replays a folder, and launches nothing."""

    def __init__(self, case: Case | None, store: Store, say: Say) -> None:
        self.case, self.store, self.say = case, store, say
        self.budget = case.budget if case else Budget()
        self.stop = threading.Event()
        self._writers = 0
        self._busy = threading.RLock()
        self.trials: list[Trial] = []  # those that apply to the case as it is now
        self.hints: list[Trial] = []  # those of setups that read the same, but may have changed
        self.own: set[str] = set()  # those that this run has added
        self._retired: set[str] = set()
        self._load()

    def refresh(self) -> None:
        """Look again at the folder, and at all that the setups depend on."""
        if self.case and not self._writers:
            self._load()

    def _load(self) -> None:
        index, stored = self.store.index(), self.store.trials()
        vars(self).pop("borrowed", None)
        if self.case:
            self._retired.update((index or {}).get("retired", []))
            self._sort(self.case, stored)
            return
        if index is None:
            raise InputError(f"{self.store.folder} is not an investigation: it has no investigation.json")
        self.board = Switchboard(Setup(("(recorded)",)), Engine(), tuple(index["options"]), held=index["held"])
        self.trials = [trial for trial in stored if trial.id not in index["superseded"]]
        self.about: dict[str, str] = {key: index[key] for key in ("workload", "note")}
        self._was_spent = bool(index.get("budget_spent"))

    def _sort(self, case: Case, stored: Sequence[Trial]) -> None:
        self._prints = Fingerprints(case)
        sweeps = [trial for trial in stored if trial.purpose == "sweep" and self._applies(trial, case.failing)]
        self.board = case.switchboard(sweeps[-1].version if sweeps else None)
        self.about = case.redactor.value({"workload": str(case.workload), "note": case.note})
        names = {option.name for option in self.board.options}
        trials, hints = [], []
        for trial in (trial for trial in stored if names.issuperset(trial.off)):
            setup = self.board.setup(trial.off)
            if self._applies(trial, setup):
                trials.append(trial)
            elif trial.purpose != "shrink" and looks_alike(trial.setup, self.masked(setup)):
                hints.append(trial)
        self.trials, self.hints = trials, hints

    def _applies(self, trial: Trial, setup: Setup) -> bool:
        if predates_fingerprints(trial):
            return trial.purpose == BY_HAND and looks_alike(trial.setup, self.masked(setup))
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

    @cached_property
    def borrowed(self) -> list[Output]:
        """The one full solo pass, against which every other setup is screened."""
        sweep = self.sweep_trial()
        capture = (
            self.store.capture(sweep, solos_only=True) if sweep else Capture(Trial("clean", Verdict("healthy", "")))
        )
        return [solo for solo, label in zip(capture.outputs, capture.labels, strict=True) if label.kind == "same"]

    def sweep_trial(self) -> Trial | None:
        return next((trial for trial in reversed(self.trials) if trial.purpose == "sweep"), None)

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
                "this is a replay, and that was not recorded. To launch it, go live: "
                "example(name, live=True), or Investigation(case file, folder)"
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
        index = {**self.about, "held": self.board.held, "options": [asdict(option) for option in self.masked_options()]}
        superseded = [trial.id for trial in self.store.trials() if trial.id not in applying]
        self.store.save_index(
            index | {"superseded": superseded, "retired": sorted(self._retired), "budget_spent": self.budget_spent}
        )

    def run(self, orders: Sequence[Order]) -> list[Trial]:
        with self.writing() as case:
            if len(orders) > self.launches_left():
                raise BudgetSpent("the budget is spent; raise `budget` in the case and run again to go on")
            for number, order in enumerate(orders, self.launches + 1):
                self.say(f"Launch {number}: {described(self.board.options, order.off)}")
            trials, again = [], []
            before = {tuple(order.off): self._prints.stamps(self.board.setup(order.off)) for order in orders}
            with closing(self._captures(case, orders)) as finished:
                for order, capture in finished:
                    trials.append(self.add(capture, order.off, order.purpose, before[tuple(order.off)]))
                    again += [replace(order, earlier=capture)] if capture.doubted else []
            return trials + (self.run(again) if 0 < len(again) <= self.launches_left() else [])

    def _captures(self, case: Case, orders: Sequence[Order]) -> Generator[tuple[Order, Capture], None, None]:
        if case.launcher.workers == 1:
            yield from ((order, self._launch(case, order)) for order in orders)
            return
        with ThreadPoolExecutor(case.launcher.workers) as pool:
            jobs = {pool.submit(self._launch, case, order): order for order in orders}
            try:
                yield from ((jobs[job], job.result()) for job in as_completed(jobs))
            except BaseException:
                self.stop.set()
                raise

    def _launch(self, case: Case, order: Order) -> Capture:
        setup, began = self.board.setup(order.off), time.monotonic()
        borrowed = [] if order.purpose == "sweep" else self.borrowed
        seed = 100 * sum(trial.off == order.off and trial.purpose != "sweep" for trial in self.trials)
        say = quiet if isinstance(case.launcher, Slurm) else self.say
        doubts = not any(trial.rechecked and trial.outcome == "clean" for trial in self.trials)
        session: dict[str, Any] = {"borrowed": borrowed, "seed": seed, "earlier": order.earlier, "doubts": doubts}
        work = partial(serve, case, setup, order.loop, say, options=self.board.options, **session)
        for attempt in range(1, _ATTEMPTS + 1):
            try:
                return self._vetted(case.launcher.run(setup, work, self.stop), order)
            except (LaunchError, Lost) as failure:
                message = case.redactor.text(str(failure))
                if isinstance(failure, Lost) and attempt < _ATTEMPTS:
                    self.say(f"  {message}; trying again")
                    continue
                seconds = time.monotonic() - began
                trial = Trial("unresolved", Verdict("inconclusive", f"It did not start: {message}"), seconds=seconds)
                trial.launch_seconds = 0 if isinstance(case.launcher, Running) else seconds
                return Capture(trial, log=case.redactor.text(getattr(failure, "log", "")))
        raise AssertionError

    def _vetted(self, capture: Capture, order: Order) -> Capture:
        """A trial counts only if the engine really ran the setup that it was given."""
        trial, sweep = capture.trial, self.sweep_trial()
        if order.off and sweep and sweep.shown_on is not None and trial.shown_on is not None:
            ignored = [f"{name} stayed on" for name in order.off if name in trial.shown_on]
            moved = [f"{name} went off too" for name in sweep.shown_on if name not in (*order.off, *trial.shown_on)]
            if ignored or moved:
                reason = f"The engine did not run this setup as given: {', '.join(ignored + moved)}."
                trial.outcome, trial.verdict = "unresolved", Verdict("inconclusive", reason)
        return capture

    def masked_options(self) -> list[Option]:
        mask = self.case.redactor.value if self.case else lambda value, _: value
        return [replace(o, off=tuple((key, mask(value, key[-1])) for key, value in o.off)) for o in self.board.options]

    def masked(self, setup: Setup) -> Setup:
        assert self.case
        fields = self.case.redactor.value(vars(setup))
        return Setup(**fields | {"command": tuple(fields["command"])})

    def add(self, capture: Capture, off: list[str], purpose: str, before: Stamps | None = None) -> Trial:
        """Store a trial. `before` is how its setup's files stood when it was launched."""
        assert self.case
        setup, trial = self.board.setup(off), capture.trial
        before = self._prints.stamps(setup) if before is None else before
        trial.key, replaced = self._prints.key_after_launch(setup, purpose, before)
        trial.purpose, trial.off, trial.setup = purpose, off, self.masked(setup)
        trial = self.store.save(capture)
        self.trials.append(trial)
        self.own.add(trial.id)
        if purpose == "sweep":
            vars(self).pop("borrowed", None)
            self.board = self.case.switchboard(trial.version)
        elif purpose != BY_HAND:
            self.say(f"  {trial.outcome}" + (f": {trial.verdict.reason}" if trial.outcome == "unresolved" else ""))
        if replaced:
            self._load()
        if replaced or purpose == "sweep" or self.budget_spent:
            self._save_index()
        if replaced:
            raise InputError(f"{replaced[0]} changed while trials ran, so they cannot be compared; run again")
        return trial


def quiet(message: str) -> None:
    pass
