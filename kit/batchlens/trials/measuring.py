"""What a sweep does once it has found a fault that leaves the server usable: its shapes, its levels, its rate."""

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
from .costs import SHORT_OUTPUT, reading_steps, sending_steps
from .examining import Scrutiny, burst, growing
from .history import History
from .steps import Reread, Solo, Steps

_LOWER_LEVEL_STEPS, _BESIDE_THRESHOLD_STEPS, _ALONE_STEPS = 200, 1200, 800  # of decoding
_CALIBRATION_BURSTS, _BELOW_THRESHOLD_BURSTS, _LIGHTER_BURSTS = 12, 6, 4
_MOST_NARROWING_BURSTS = 20
_SEVERAL = 3
_LONG_PROMPT, _SHORT_SHARE = 800, 1 / 16  # tokens; what is kept of them
_RATE_ENOUGH = 0.25  # a trial has two bursts however common the fault is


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
    yield from _until(history, found, _is_measured, _CALIBRATION_BURSTS)
    most = max(_MOST_NARROWING_BURSTS, 3 * len(history.bursts(found)))
    while (load := (narrowing := _narrowing(history)).next()) and load != narrowing.load:
        began = len(history.bursts(load))

        def is_settled(bursts: Sequence[Burst], since: int = began, known: Narrowing = narrowing) -> bool:
            return any(one.damaged for one in bursts[since:]) or known.miss(bursts[since:]) <= NARROWING_MISS

        yield from _until(history, load, is_settled, began + most, Scrutiny(thorough=False, once_hit=0))
    yield from _until(history, narrowed(history), _is_measured, _CALIBRATION_BURSTS)


def _until(
    history: History, load: Load, enough: Callable[[Sequence[Burst]], bool], most: int, scrutiny: Scrutiny | None = None
) -> Steps:
    """Once there has been damage, bursts are kept apart from whatever a cache has kept of it."""
    while not enough(bursts := history.bursts(load)) and len(bursts) < most:
        yield from burst(history, load, scrutiny or Scrutiny(), growing(len(bursts)), apart=not bursts)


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
    late = any(one.load.concurrency == levels[-1] and one.served + one.size <= first for one in history.bursts())

    def bursts_at(level: int) -> list[Burst]:
        return [one for one in history.bursts(loads[level]) if not late or one.served + one.size > first]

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
    return (
        steps >= _BESIDE_THRESHOLD_STEPS
        or len(bursts) >= _BELOW_THRESHOLD_BURSTS
        or len(bursts) > 1
        and miss <= LEVEL_MISS
    )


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


def best_load(history: History, shape: str) -> Load:
    """The load that shows the most damage for its server time. One that has failed twice beats one that has not."""
    counts, since = {}, history.served_before_damage(Load(0, shape).shapes)
    for load in dict.fromkeys(one.load for one in history.bursts() if one.load.shape == shape):
        bursts = [one for one in history.bursts(load) if one.served + one.size > since]
        counts[load] = sum(one.damaged for one in bursts), sum(one.examined(history.fluent) for one in bursts)
    failing = [count for count in counts.values() if count[0]] or [(1, 1)]
    usual = sum(hits for hits, _ in failing) / (sum(examined for _, examined in failing) or 1)

    def merit(load: Load) -> tuple[int, float]:
        (hits, examined), outputs = counts[load], history.outputs_by_burst(load)[0]
        rate = (hits + _SEVERAL) / (examined + _SEVERAL / usual)  # a few hits say little, so it leans to the usual
        steps = sending_steps(outputs, load.concurrency)
        if history.fluent:
            steps += sum(reading_steps(output, history.way, load.ends_only) for output in outputs)
        return min(hits, 2), min(rate, _RATE_ENOUGH) * len(outputs) / steps

    return max(counts, key=merit)


def calibrate(history: History, shape: str) -> Steps:
    """Measure the rate, and see whether lighter loads fail too."""
    # Short answers make the other tries cheap, but may have to wait until those have shown enough onsets.
    for lighten in (_with_short_answers, _with_ends_alone, _with_less_to_prefill, _with_short_answers):
        load = best_load(history, shape)
        if (lighter := lighten(history, load)) != load:
            yield from _until(history, lighter, _is_measured, _LIGHTER_BURSTS)
    yield from _until(history, best_load(history, shape), _is_measured, _CALIBRATION_BURSTS)


def _with_less_to_prefill(history: History, load: Load) -> Load:
    """One wave, of short prompts. A user's check may need them whole."""
    workload = history.workload
    if len(workload.prompts) > load.concurrency and not load.requests:
        load = replace(load, requests=load.concurrency)
    if workload.input_tokens > _LONG_PROMPT and not workload.check:
        load = replace(load, prompt_share=_SHORT_SHARE)
    return load


def _with_ends_alone(history: History, load: Load) -> Load:
    long = (history.outputs_by_burst(load)[0][0].max_tokens or 0) > SHORT_OUTPUT
    resumes = history.way in (Way.RESUME, Way.RESUME_TEXT)
    return replace(load, ends_only=True) if history.fluent and resumes and long else load


def _with_short_answers(history: History, load: Load) -> Load:
    """If the onset is early."""
    onsets = history.onsets
    tokens, usual = round(1.25 * max(onsets, default=0)) + 6, history.outputs_by_burst(load)[0][0].max_tokens or 0
    if history.workload.check or len(onsets) < _SEVERAL or tokens > usual / 2:
        return load
    return replace(load, max_tokens=tokens)
