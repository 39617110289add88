"""Carrying out orders: side by side where the host allows, again if a machine is lost, and only as they were given."""

import threading
import time
from collections.abc import Generator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import dataclass, replace
from functools import partial

from ..case import Case
from ..records import Capture, Output, Trial, Verdict
from ..search.fault import measured
from ..servers.launch import LaunchError, Lost, Running, StopError
from ..servers.slurm import Slurm
from ..setups.options import Switchboard
from ..words import Health, Kind, Outcome, Purpose, Why
from .history import History
from .hosts import Host, conduct
from .loop import Policy
from .pulse import Say

_ATTEMPTS = 3


@dataclass(frozen=True)
class Order:
    off: list[str]
    purpose: Purpose
    policy: Policy


Finished = Generator[tuple[Order, Capture]]


@dataclass(frozen=True)
class Round:
    """The launches that follow from one state of the investigation."""

    case: Case
    host: Host
    board: Switchboard
    trials: Sequence[Trial]
    sound: Sequence[Output]
    say: Say
    stop: threading.Event

    def captures(self, orders: Sequence[Order]) -> Finished:
        return self._in_turn(orders) if min(self.host.workers, len(orders)) == 1 else self._side_by_side(orders)

    def _in_turn(self, orders: Sequence[Order]) -> Finished:
        for order in orders:
            try:
                yield order, self._launch(order, self.say)
            except StopError as failure:
                if failure.finished:  # the server is still up, but its trial is sound
                    yield order, self._vetted(failure.finished, order)
                raise

    def _side_by_side(self, orders: Sequence[Order]) -> Finished:
        speaking = threading.Lock()

        def say_of(number: int, message: str) -> None:
            with speaking:
                self.say(f"  [{number}] {message.strip()}")

        first = 1 + sum(trial.launch_seconds > 0 for trial in self.trials)
        with ThreadPoolExecutor(self.host.workers) as pool:
            jobs = {}
            try:
                for number, order in enumerate(orders, first):
                    jobs[pool.submit(self._launch, order, partial(say_of, number))] = number, order
                for job in as_completed(jobs):
                    number, order = jobs[job]
                    failure = job.exception()
                    # The server may still be up, but its trial is sound.
                    sound = failure.finished if isinstance(failure, StopError) else None
                    capture = self._vetted(sound, order) if sound else job.result()
                    with speaking:  # the caller says the outcome, which belongs right under this line
                        self.say(f"Launch {number} has ended:")
                        yield order, capture
                    if failure:
                        raise failure
            except BaseException:
                self.stop.set()
                for job in jobs:  # the pool would swallow a failure to cancel a job
                    if isinstance(job.exception(), StopError):
                        job.result()
                raise

    def _launch(self, order: Order, say: Say) -> Capture:
        case, began = self.case, time.monotonic()
        beside_server = _quiet if isinstance(case.launcher, Slurm) else say
        watched = (*self.board.options, *self.board.inactive)
        attempt = 1
        while True:
            work = partial(conduct, order.policy, self._history(order), case.redactor, watched, beside_server)
            try:
                return self._vetted(self.host.run(self.board.setup(order.off), work, self.stop), order)
            except (LaunchError, Lost) as failure:
                if isinstance(failure, LaunchError) or attempt == _ATTEMPTS:
                    return self._not_started(failure, time.monotonic() - began)
                say(f"  {case.redactor.text(str(failure))}; trying again")
                attempt += 1

    def _history(self, order: Order) -> History:
        case = self.case
        if order.purpose is Purpose.SWEEP:
            return History(case.workload, case.rule_out)
        fault = measured(self.trials)
        # A setup that is launched again gets other bursts.
        seed = 100 * sum(trial.off == order.off and trial.purpose is not Purpose.SWEEP for trial in self.trials)
        assert fault
        return History(case.workload, case.rule_out, self.sound, fault.onsets, seed, fault.traits)

    def _not_started(self, failure: Exception, seconds: float) -> Capture:
        mask = self.case.redactor.text
        verdict = Verdict(Health.INCONCLUSIVE, Why.NOT_STARTED, detail=mask(str(failure)))
        launching = 0 if isinstance(self.case.launcher, Running) else seconds
        trial = Trial(Outcome.UNRESOLVED, verdict, seconds=seconds, launch_seconds=launching)
        return Capture(trial, log=mask(getattr(failure, "log", "")))

    def _vetted(self, capture: Capture, order: Order) -> Capture:
        """A trial counts only if the engine really ran the setup that it was given."""
        trial = capture.trial
        sweep = next((one for one in reversed(self.trials) if one.purpose is Purpose.SWEEP), None)
        if not order.off or sweep is None or sweep.shown_on is None or trial.shown_on is None:
            return capture
        changes = [f"{name} stayed on" for name in order.off if name in trial.shown_on]
        changes += [f"{name} went off too" for name in sweep.shown_on if name not in (*order.off, *trial.shown_on)]
        changes += [f"{name} came on" for name in sweep.shown_off if name in trial.shown_on]
        if not changes:
            return capture
        verdict = Verdict(Health.INCONCLUSIVE, Why.NOT_AS_GIVEN, detail=", ".join(changes))
        return replace(capture, trial=replace(trial, outcome=Outcome.UNRESOLVED, verdict=verdict))


def sound_outputs(sweep: Capture) -> list[Output]:
    """Each answer that the sweep cleared, once. Where the idle server was damaged too, its word clears nothing."""
    if sweep.trial.verdict.threshold == 1:
        return []
    sound: dict[tuple[str | None, str], Output] = {}
    for output, label in zip(sweep.outputs, sweep.labels, strict=True):
        before_load = output.solo and not output.after_load and label.kind is Kind.SAME
        if before_load or label.checked and not sweep.trial.lingers:
            sound.setdefault((output.key, output.body), replace(output, logprobs=None))
    return list(sound.values())


def _quiet(message: str) -> None:
    pass
