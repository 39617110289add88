"""The one trial loop: ask the policy for a step, do it on the server, and add the result to the history."""

import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Protocol

from ..judge.checks import with_check
from ..records import Burst, Output, Request, Trial
from ..servers.batch_size import most_at_once
from ..servers.protocol import Answers, DiedReading, Reader, Subject
from ..words import Extent, Way
from .history import History
from .patience import patience
from .selftest import best_reader, is_readable, passing_readings
from .steps import Reread, Reset, Retest, SelfTest, Send, Solo, Step, Steps

Say = Callable[[str], None]
_ERRORS_IN_A_ROW = 3


class Policy(Protocol):
    def steps(self, history: History) -> Steps:
        """What to do next, for as long as there is anything. It may be cut off by the server's death."""

    def conclusion(self, history: History) -> Trial: ...


class Loop:
    def __init__(self, server: Subject, history: History, say: Say) -> None:
        self._server, self._history, self._say = server, history, say
        self._reader: Reader | None = None
        self._told = 0

    def run(self, policy: Policy) -> Trial:
        history = self._history
        try:
            for step in policy.steps(history):
                self._do(step)
                if history.dead:
                    break
        except DiedReading:
            history.died_reading = True
        self._tell(finished=True)
        return policy.conclusion(history)

    def _do(self, step: Step) -> None:
        match step:
            case Send():
                self._send(step)
            case Solo():
                self._solo(step)
            case SelfTest():
                self._self_test(step)
            case Retest():
                if self._reader and not passing_readings(self._reader, step.solos):
                    self._history.void_readings()
            case Reread():
                self._reread(step)
            case Reset():
                self._server.reset_cache()

    def _send(self, step: Send) -> None:
        self._tell()
        history, began = self._history, time.monotonic()
        requests = [replace(request, burst=history.burst_count) for request in step.requests]
        answers = self._exchange(requests, step.load.concurrency, step.apart)
        in_flight = most_at_once([(output.started or 0, output.ended or 0) for output in answers.outputs])
        burst = Burst(step.load, len(answers.outputs), in_flight, answers.batched, seconds=time.monotonic() - began)
        history.add(answers.outputs, burst)

    def _solo(self, step: Solo) -> None:
        history, errors = self._history, 0
        after_load = step.after_load and history.burst_count > 0
        if len(step.requests) > 1:
            self._say(f"  {len(step.requests)} solo runs")
        for request in step.requests:
            [output] = self._exchange([replace(request, burst=None, after_load=after_load)], 1).outputs
            history.add([output])
            errors = errors + 1 if output.error else 0
            if errors == _ERRORS_IN_A_ROW or history.dead:
                return

    def _exchange(self, requests: Sequence[Request], concurrency: int, apart: bool = False) -> Answers:
        history = self._history
        first_id = len(history.outputs) + 1
        requests = [replace(request, id=id, concurrency=concurrency) for id, request in enumerate(requests, first_id)]
        timed = [*history.probes, *history.sound[:3]] or history.outputs[:3]
        answers = self._server.send(requests, concurrency, patience(requests[:concurrency], timed), apart)
        batched = answers.batched if concurrency > 1 else 0
        return replace(answers, outputs=[replace(self._checked(output), batched=batched) for output in answers.outputs])

    def _checked(self, output: Output) -> Output:
        workload = self._history.workload
        cut_by_the_kit = output.finish_reason == "length" and output.max_tokens not in workload.limits
        return output if cut_by_the_kit else with_check(workload.check, output)

    def _self_test(self, step: SelfTest) -> None:
        history, referees = self._history, self._server.referees()
        history.probes = step.solos
        found = best_reader([*self._server.readers(), *referees], step.solos, step.best)
        if found is None:
            history.referee_failed = bool(referees) and any(map(is_readable, step.solos))
            return
        self._reader, readings = found
        history.way, history.referee_failed = self._reader.way, False
        if step.best is Way.SCORE and not history.sound:
            self._say(f"  re-reading by {history.way}" + (" on the referee" if self._reader in referees else ""))
        for solo in step.solos:
            history.add_reading(solo, readings.get(solo.id), Extent.FROM_THE_MIDDLE)

    def _reread(self, step: Reread) -> None:
        history = self._history
        for output in step.outputs:
            reading = None
            if self._reader and is_readable(output):
                twin = history.reading_of_twin(output, step.extent)
                reading = twin or self._reader.read(output, step.extent, history.fork(output))
            history.add_reading(output, reading, step.extent)

    def _tell(self, finished: bool = False) -> None:
        """A line for each burst that has been examined. In a long run, judging is not worth a line each."""
        count = self._history.burst_count
        if not finished and count - self._told <= count // 8:
            return
        for burst in self._history.bursts()[self._told :]:
            shape = "" if burst.load.shape == "plain" else f", {burst.load.shape}"
            errors = f", {burst.errors} errors" if burst.errors else ""
            self._say(f"  concurrency {burst.load.concurrency}{shape}: {burst.damaged} of {burst.size} damaged{errors}")
        self._told = count
