"""The one trial loop: ask the policy for a step, do it on the server, and add the result to the history."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Protocol

from ..judge.checks import with_check
from ..judge.signs import signs
from ..records import Burst, Load, Output, Request, Trial
from ..servers.batch_size import most_at_once
from ..servers.protocol import Answers, DiedReading, Reader, Subject
from ..words import Extent, Symptom, Way
from .history import History
from .patience import patience
from .pulse import Pulse, Say
from .selftest import best_reader, is_readable, passing_readings
from .steps import Offer, Reread, Reset, Retest, RunScript, SelfTest, Send, Solo, Step, Steps

_ERRORS_IN_A_ROW = 3
_BUSY = ("HTTP 429", "HTTP 503")


class Policy(Protocol):
    def steps(self, history: History) -> Steps:
        """What to do next, for as long as there is anything. It may be cut off by the server's death."""

    def conclusion(self, history: History) -> Trial: ...


class Loop:
    def __init__(self, server: Subject, history: History, say: Say) -> None:
        self._server, self._history, self._say = server, history, Pulse(say)
        self._reader: Reader | None = None
        self._told = 0
        self._reset_failed = False

    def run(self, policy: Policy) -> Trial:
        history = self._history
        history.launch_seconds = self._server.launch().seconds
        history.traits = history.given_traits or self._server.traits()
        try:
            for step in policy.steps(history):
                self._do(step)
                history.served = self._server.requests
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
            case Offer():
                self._offer(step)
            case SelfTest():
                self._self_test(step)
            case Retest():
                if self._reader and not passing_readings(self._reader, step.solos):
                    self._history.void_readings()
            case Reread():
                self._reread(step)
            case Reset():
                if (failure := self._server.reset_cache()) and not self._reset_failed:
                    self._reset_failed = True
                    self._say(f"  Warning: {failure}")
            case RunScript():
                run = self._server.run_script(step.source, lambda: self._say.beat("  the reproducer is running"))
                self._history.script_runs.append(run)

    def _send(self, step: Send) -> None:
        self._tell()
        history = self._history
        requests = [replace(request, burst=history.burst_count) for request in step.requests]
        answers = self._exchange(requests, step.load.concurrency, _named(step.load), step.apart)
        spans = [(output.started or 0, output.ended or 0) for output in answers.outputs]
        seconds = max(ended for _, ended in spans) - min(started for started, _ in spans)
        burst = Burst(
            step.load, len(spans), most_at_once(spans), answers.batched, seconds=seconds, served=history.served
        )
        history.add(answers.outputs, burst)

    def _solo(self, step: Solo) -> None:
        history, errors = self._history, 0
        after_load = step.after_load and history.burst_count > 0
        if len(step.requests) > 1:
            self._say(f"  {len(step.requests)} solo runs")
        for number, request in enumerate(step.requests, 1):
            doing = f"solo run {number} of {len(step.requests)}"
            self._say.beat(f"  {doing}")
            [output] = self._exchange([replace(request, burst=None, after_load=after_load)], 1, doing).outputs
            history.add([output])
            errors = errors + 1 if output.error else 0
            if errors == _ERRORS_IN_A_ROW or history.dead:
                return

    def _offer(self, step: Offer) -> None:
        history = self._history
        for kind, request in step.samples.items():
            [output] = self._exchange([request], 1, f"trying {step.shape} alone").outputs
            if (output.error or "").startswith(_BUSY):
                continue  # which is not about this request
            if output.failure:
                history.dead, history.fatal_shape = True, step.shape
                return
            # A server that does not know response_format may simply pass over it.
            if output.error or any(sign.symptom is Symptom.BROKEN_JSON for sign in signs(output)):
                history.traits = replace(history.traits, refused=(*history.traits.refused, kind))

    def _exchange(self, requests: Sequence[Request], concurrency: int, doing: str, apart: bool = False) -> Answers:
        history = self._history

        def tick(ended: int, tokens: int) -> None:
            answered = f"{ended} of {len(requests)} answered, " if concurrency > 1 else ""
            self._say.beat(f"  {doing}: {answered}{tokens} tokens so far")

        first_id = len(history.outputs) + 1
        requests = [replace(request, id=id, concurrency=concurrency) for id, request in enumerate(requests, first_id)]
        timed = [*history.probes, *history.sound[:3]] or history.outputs[:3]
        answers = self._server.send(requests, concurrency, patience(requests[:concurrency], timed), apart, tick)
        batched = answers.batched if concurrency > 1 else 0
        return replace(answers, outputs=[replace(self._checked(output), batched=batched) for output in answers.outputs])

    def _checked(self, output: Output) -> Output:
        workload = self._history.workload
        cut_by_the_kit = output.finish_reason == "length" and output.max_tokens not in workload.limits
        if not workload.check or cut_by_the_kit or output.cancelled or not (prompt := workload.as_written(output)):
            return output
        return replace(with_check(workload.check, replace(output, prompt=prompt)), prompt=output.prompt)

    def _self_test(self, step: SelfTest) -> None:
        history, referees = self._history, self._server.referees()
        history.probes = step.solos
        history.traits = history.given_traits or replace(history.traits, reasons=any(map(_reasons, step.solos)))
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
        for number, output in enumerate(step.outputs, 1):
            self._say.beat(f"  re-reading {number} of {len(step.outputs)}")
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
            errors = f", {burst.errors} errors" if burst.errors else ""
            self._say(f"  {_named(burst.load)}: {burst.damaged} of {burst.size} damaged{errors}")
        self._told = count


def _named(load: Load) -> str:
    return f"concurrency {load.concurrency}" + (f", {load.shape}" if load.shapes else "")


def _reasons(output: Output) -> bool:
    """Without a parser, the reasoning stands at the start of the text."""
    return bool(output.reasoning) or output.text.lstrip().startswith("<think>")
