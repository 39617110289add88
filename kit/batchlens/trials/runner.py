"""The one way to a trial: look in the store, keep the budget, launch, and save."""

import hashlib
import inspect
import json
import shutil
import threading
import time
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import closing, contextmanager
from dataclasses import asdict, dataclass, replace
from functools import cached_property, partial
from pathlib import Path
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
from ..setups.setup import Option, Setup, described, expanded
from ..setups.table import Engine
from .trial import Say, Session

_ATTEMPTS = 3
_PROGRAMS_AND_MODELS = (".py", ".sh", ".gguf", ".safetensors", ".engine")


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
        self._load()

    def _load(self) -> None:
        index, stored = self.store.index(), self.store.trials()
        vars(self).pop("borrowed", None)
        if self.case is None:
            if index is None:
                raise InputError(f"{self.store.folder} is not an investigation: it has no investigation.json")
            self.board = Switchboard(Setup(("(recorded)",)), Engine(), tuple(index["options"]), held=index["held"])
            self.trials = [trial for trial in stored if trial.id not in index["superseded"]]
            self.about: dict[str, str] = {key: index[key] for key in ("workload", "note")}
            return
        sweeps = [trial for trial in stored if trial.key == self._key(self.case.failing, "sweep")]
        self.board = self.case.switchboard(sweeps[-1].version if sweeps else None)
        self.about = self.case.redactor.value({"workload": str(self.case.workload), "note": self.case.note})
        names = {option.name for option in self.board.options}
        self.trials = [
            trial
            for trial in stored
            if names.issuperset(trial.off) and trial.key == self._key(self.board.setup(trial.off), trial.purpose)
            # Nothing tells whether a server that somebody else runs is still the same.
            if not isinstance(self.case.launcher, Running)
        ]

    def _key(self, setup: Setup, purpose: str) -> str:
        """All that a result depends on, so that a changed case reuses only what still applies."""
        case = self.case
        assert case
        files = [case.directory / expanded(word, {}) for word in setup.command if word.endswith(_PROGRAMS_AND_MODELS)]
        program = expanded(setup.command[0], {})
        files.append(Path(shutil.which(case.directory / program if "/" in program else program) or "/nonexistent"))
        stamps = [(file.stat().st_size, int(file.stat().st_mtime)) for file in files if file.is_file()]
        sweeping = [case.levels, case.shapes] if purpose == "sweep" else []
        parts = [case.redactor.value([vars(setup), case.deployment]), stamps, case.engine.version, sweeping]
        return _digest([parts, self._workload_key if purpose != BY_HAND else None])

    @cached_property
    def _workload_key(self) -> str:
        assert self.case
        workload = self.case.workload
        prompts = [vars(prompt) for prompt in workload.prompts]
        settings = [workload.max_tokens, workload.request, workload.endpoint, workload.seed, _source(workload.check)]
        return _digest([prompts, settings, self.case.rule_out, self.case.logprobs, self.case.timeout])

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
                if not isinstance(self.case.launcher, Running):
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
        self.store.save_index(index | {"superseded": superseded})

    def run(self, orders: Sequence[Order]) -> list[Trial]:
        with self.writing() as case:
            if len(orders) > self.launches_left():
                raise BudgetSpent("the budget is spent; raise `budget` in the case and run again to go on")
            for number, order in enumerate(orders, self.launches + 1):
                self.say(f"Launch {number}: {described(self.board.options, order.off)}")
            trials, again = [], []
            with closing(self._captures(case, orders)) as finished:
                for order, capture in finished:
                    trials.append(self.add(capture, order.off, order.purpose))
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

    def add(self, capture: Capture, off: list[str], purpose: str) -> Trial:
        assert self.case
        setup, trial = self.board.setup(off), capture.trial
        trial.key, trial.purpose, trial.off, trial.setup = self._key(setup, purpose), purpose, off, self.masked(setup)
        trial = self.store.save(capture)
        self.trials.append(trial)
        if purpose == "sweep":
            vars(self).pop("borrowed", None)
            self.board = self.case.switchboard(trial.version)
            self._save_index()
        elif purpose != BY_HAND:
            self.say(f"  {trial.outcome}" + (f": {trial.verdict.reason}" if trial.outcome == "unresolved" else ""))
        return trial


def quiet(message: str) -> None:
    pass


def _digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, default=str).encode()).hexdigest()[:24]


def _source(check: Any) -> str | None:
    try:
        return check and inspect.getsource(check)
    except (OSError, TypeError):
        return repr(check)
