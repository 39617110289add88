"""The least traffic that still shows a known fault."""

from collections.abc import Generator, Sequence
from dataclasses import dataclass, replace

from ..records import Load, Trial
from ..search.fault import Fault
from ..traffic.smaller import shorter_prompts, without_a_part
from ..words import Outcome
from .chasing import prepare, scrutiny_for
from .concluding import concluded
from .examining import examine, send
from .history import History
from .steps import Step, Steps

_BURSTS = 4  # for each load
_MOST_CUTS = 60


@dataclass(frozen=True)
class Shrink:
    """The first of these loads that shows the fault. They come smallest first, so no order of badness is assumed.

    If the server can go on after that, its rows and then its prompts are cut for as long as it still fails.
    """

    fault: Fault
    loads: Sequence[Load]

    def steps(self, history: History) -> Steps:
        # A warm-up that is only a precaution would spoil the server before any small load was tried.
        fault = self.fault if self.fault.needs_time else replace(self.fault, warm_up=0)
        yield from prepare(history, fault, self.loads[0])
        if history.corrupt and self.fault.lasts:
            return
        load = yield from self._first_failing(history, self.loads)
        if load is None or self.fault.lasts:
            return
        if history.workload.rows_differ:
            load = yield from self._with_fewer_rows(history, load)
        yield from self._first_failing(history, shorter_prompts(history.workload, load, history.traits))

    def _first_failing(self, history: History, loads: Sequence[Load]) -> Generator[Step, None, Load | None]:
        for load in loads:
            for number in range(_BURSTS):
                sent = len(history.outputs)
                yield from send(history, load, apart=number == 0 and history.corrupt, number=history.burst_count)
                yield from examine(history, history.outputs[sent:], scrutiny_for(self.fault))
                if history.corrupt and history.bursts(load)[-1].damaged:
                    return load
        return None

    def _with_fewer_rows(self, history: History, load: Load) -> Generator[Step, None, Load]:
        """Drop halves, then quarters, and so on down to single rows."""
        rows = tuple(history.workload.rows(load, history.burst_count - 1))
        most = history.burst_count + _MOST_CUTS * _BURSTS
        smallest, parts = replace(load, rows=rows), 2
        while parts < 2 * len(smallest.rows) and len(smallest.rows) > 2 and history.burst_count < most:
            if smaller := (yield from self._first_failing(history, without_a_part(smallest, parts))):
                smallest = load = smaller
                parts = max(2, parts - 1)
            else:
                parts *= 2
        return load

    def conclusion(self, history: History) -> Trial:
        trial = concluded(history, clean=True)
        failed = [burst.load for burst in trial.bursts if burst.damaged]
        return replace(trial, load=failed[-1]) if trial.outcome is Outcome.CORRUPT and failed else trial
