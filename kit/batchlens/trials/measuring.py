"""What a sweep does once it has found a fault that leaves the server usable: its shapes and its levels."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from math import ceil

from ..judge.references import is_blatant
from ..judge.signs import signs
from ..records import Burst, Load
from ..search.narrowing import NARROWING_MISS, Narrowing
from ..search.rates import Rate
from ..search.trigger import LEVEL_MISS
from ..words import Extent, Way
from .costs import sending_steps
from .examining import Scrutiny, burst, growing
from .history import History
from .steps import Reread, Solo, Steps

_LOWER_LEVEL_STEPS, _BESIDE_THRESHOLD_STEPS, _ALONE_STEPS = 200, 1200, 800  # of decoding
_CALIBRATION_BURSTS, _BELOW_THRESHOLD_BURSTS = 12, 6
_MOST_NARROWING_BURSTS = 20
_SEVERAL = 3


def few_at(history: History, load: Load) -> Load:
    """A level below the top needs only a few requests, and each wave of them takes as long as one at the top."""
    workload = history.workload
    requests = load.concurrency * max(1, _LOWER_LEVEL_STEPS // (load.max_tokens or workload.max_tokens))
    return replace(load, requests=requests if requests < len(workload.prompts) else 0)


def _narrowing(history: History) -> Narrowing:
    return Narrowing([history.bursts()], history.fluent)


def narrowed(history: History) -> Load:
    return _narrowing(history).load


def narrow(history: History) -> Steps:
    """Drop the shapes that the fault does not need."""
    found = _narrowing(history).found
    if not found.shapes:
        return
    yield from measure(history, found)
    most = max(_MOST_NARROWING_BURSTS, 3 * len(history.bursts(found)))
    while (load := (narrowing := _narrowing(history)).next()) and load != narrowing.load:
        began = len(history.bursts(load))

        def is_settled(bursts: Sequence[Burst], since: int = began, known: Narrowing = narrowing) -> bool:
            return any(one.damaged for one in bursts[since:]) or known.miss(bursts[since:]) <= NARROWING_MISS

        yield from _until(history, load, is_settled, began + most, Scrutiny(thorough=False, once_hit=0))
    yield from measure(history, narrowed(history))


def _until(
    history: History, load: Load, enough: Callable[[Sequence[Burst]], bool], most: int, scrutiny: Scrutiny | None = None
) -> Steps:
    """Once there has been damage, bursts are kept apart from whatever a cache has kept of it."""
    while not enough(bursts := history.bursts(load)) and len(bursts) < most:
        yield from burst(history, load, scrutiny or Scrutiny(), growing(len(bursts)), apart=not bursts)


def measure(history: History, load: Load, most: int = _CALIBRATION_BURSTS) -> Steps:
    """Send a load until it has failed often enough to have a rate."""
    yield from _until(history, load, _is_measured, most)


def _is_measured(bursts: Sequence[Burst]) -> bool:
    return sum(bool(one.damaged) for one in bursts) >= 2 and sum(one.damaged for one in bursts) >= _SEVERAL


def locate(history: History, found: Load, levels: Sequence[int], hunted: bool) -> Steps:
    """Every level, since a larger batch can pass where a smaller one fails."""
    loads = {}
    for level in levels:
        if hunted and found.requests:
            loads[level] = replace(found, concurrency=level, requests=level)
        else:
            whole = replace(found, concurrency=level, requests=0)
            loads[level] = whole if level == levels[-1] else few_at(history, whole)
    loads[found.concurrency] = found
    # If the top level was clean at first, the fault may have come with time, and the early bursts say nothing.
    first = history.served_before_damage(found.shapes)
    late = any(one.load.concurrency == levels[-1] and not one.reaches_past(first) for one in history.bursts())

    def bursts_at(level: int) -> list[Burst]:
        return [one for one in history.bursts(loads[level]) if not late or one.reaches_past(first)]

    for level in levels:
        if not bursts_at(level):
            yield from burst(history, loads[level], Scrutiny(), apart=True)
    # One clean burst says little of a rare fault, so the levels beside the failing ones get as many as its rate needs.
    while failing := [level for level in sorted(loads) if any(one.damaged for one in bursts_at(level))]:
        rate = Rate(bursts_at(failing[0]), fluent=history.fluent)
        below, above = [n for n in levels if n < failing[0]], [n for n in levels if n > failing[-1]]
        unsure = [level for level in (*below[-1:], *above[:1]) if not _has_had_enough(history, bursts_at(level), rate)]
        if not unsure:
            return
        yield from burst(history, loads[unsure[0]], Scrutiny(), apart=True)


def _has_had_enough(history: History, bursts: Sequence[Burst], rate: Rate) -> bool:
    miss = rate.miss([one.examined(history.fluent) for one in bursts])
    steps = len(bursts) * sending_steps(history.outputs_by_burst(bursts[0].load)[0], bursts[0].load.concurrency)
    spent = steps >= _BESIDE_THRESHOLD_STEPS or len(bursts) >= _BELOW_THRESHOLD_BURSTS
    return spent or (len(bursts) > 1 and miss <= LEVEL_MISS)


def look_alone(history: History, load: Load) -> Steps:
    """A fault that strikes now and then, whatever the load, shows in solo runs of prompts that no cache has."""
    # Three expected hits miss it one time in twenty.
    count = min(
        ceil(3 / max(_share_damaged(history.bursts(load)), 0.01)),
        _ALONE_STEPS // (load.max_tokens or history.workload.max_tokens),
    )
    for request in history.requests(replace(load, concurrency=1, shape="fresh", requests=max(1, count)), -1):
        yield Solo([request], after_load=False)
        if history.way is Way.SCORE or history.way is not Way.SOLO and history.fluent:
            yield Reread(history.outputs[-1:], Extent.WHOLE)
        unread = history.fluent and history.outputs[-1].id not in history.readings
        if unread or any(map(is_blatant, signs(history.outputs[-1]))):
            yield Solo([request], after_load=False)
        if history.judgement.verdict.threshold == 1:
            return


def _share_damaged(bursts: Sequence[Burst]) -> float:
    return sum(one.damaged for one in bursts) / (sum(one.size for one in bursts) or 1)
