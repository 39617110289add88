"""The moves that every policy shares: the self-test, a burst, and asking the idle server about its outputs."""

import random
from bisect import bisect_right
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import accumulate
from math import inf

from ..judge.evidence import outputs_to_rule_out
from ..judge.solo import vouches_for
from ..records import Load, Output, Request
from ..words import Extent, Kind, Way, Why
from .costs import SHORT_OUTPUT, reading_steps
from .history import History
from .selftest import is_readable
from .steps import Reread, Reset, Retest, SelfTest, Send, Solo, Steps

_MIN_WAVES = 6
_FEWEST_READS = 3


@dataclass(frozen=True)
class Scrutiny:
    """How closely to look at a burst. Its suspects are settled first."""

    steps: float = inf  # of decoding, to spend on re-reading outputs of the burst that show no sign
    thorough: bool = True  # short outputs are read whole
    once_hit: float = 800  # steps after which reading stops, if it has shown damage in the burst


def self_test(history: History, count: int, max_tokens: int, best: Way = Way.SCORE) -> Steps:
    """Find a way to re-read. Solo runs of the first prompts test it."""
    requests = distinct(history.requests(Load(1, max_tokens=max_tokens), 0))[:count]
    yield Solo([request.again() for request in requests])
    probes = history.outputs[-len(requests) :]
    yield SelfTest(probes, best)


def solo_pass(history: History, load: Load) -> Steps:
    """Run each of a load's prompts alone, unless that has been done."""
    yield from run_alone(history, history.requests(load, 0))


def run_alone(history: History, requests: Iterable[Request]) -> Steps:
    done: dict[str | None, float] = {}
    for solo in history.solos:
        done[solo.key] = max(done.get(solo.key, 0), inf if solo.ends_itself else solo.max_tokens or 0)
    if missing := [request for request in distinct(requests) if done.get(request.key, 0) < (request.max_tokens or 0)]:
        if history.burst_count:
            yield Reset()
        yield Solo([request.again() for request in missing])


def distinct(requests: Iterable[Request]) -> list[Request]:
    return list({request.key: request for request in requests}.values())


def closing_test(history: History) -> Steps:
    """Is the idle server still the one that passed the self-test? One that stays damaged agrees with its damage."""
    probes = [probe for probe in history.probes if not probe.error]
    for probe in probes:
        yield Solo([probe.again()])
        if vouches_for(probe, history.outputs[-1]):
            return
    if probes and not history.corrupt:
        yield Retest(probes)


def send(history: History, load: Load, apart: bool = False, number: int | None = None) -> Steps:
    """One burst. Each has another order of prompts, unless its `number` is given."""
    if history.burst_count % 2 == 0 or apart:  # both a cold and a warm cache are tried
        yield Reset()
    yield Send(load, history.requests(load, history.burst_count + history.seed if number is None else number), apart)


def burst(history: History, load: Load, scrutiny: Scrutiny, count: int = 1, apart: bool = False) -> Steps:
    """Send some bursts, and examine them."""
    sent = len(history.outputs)
    for _ in range(count):
        yield from send(history, load, apart)
    yield from examine(history, history.outputs[sent:], scrutiny)


def growing(done: int) -> int:
    """How many bursts to send before judging again. Judging after each would take time that grows with its square."""
    return done // 8 + 1


def examine(history: History, outputs: Sequence[Output], scrutiny: Scrutiny) -> Steps:
    """Early parts are small, to stop soon after a hit. Later ones are large, so that judging stays cheap."""
    among = outputs if history.corrupt else history.outputs
    asked: set[int] = set()
    unread: list[Output] | None = None
    left, fewest = scrutiny.once_hit, 1
    while left > 0 or not _hit(history, among):
        if suspects := _suspects(history, among, asked):
            part, cost = _part(suspects, lambda output: reading_steps(output, history.way), left, fewest)
            asked.update(output.id for output in part)
            yield from _settle(history, part)
        else:
            unread = _worth_reading(history, outputs, scrutiny) if unread is None else unread
            if not unread:
                return
            part, cost = _part(unread, partial(_reading_steps, history), left, fewest + 1)
            unread = unread[len(part) :]
            yield from _read(history, part, scrutiny)
        left, fewest = left - cost, fewest * 3


def _part(
    outputs: Sequence[Output], steps_for: Callable[[Output], float], steps: float, fewest: int
) -> tuple[Sequence[Output], float]:
    """As many as some steps pay for, and what they cost."""
    totals = list(accumulate(map(steps_for, outputs)))
    count = min(len(outputs), max(fewest, bisect_right(totals, steps)))
    return outputs[:count], totals[count - 1]


def _hit(history: History, outputs: Sequence[Output]) -> bool:
    return history.corrupt and any(history.label(output).kind is Kind.CORRUPT for output in outputs)


def _suspects(history: History, outputs: Sequence[Output], asked: set[int]) -> list[Output]:
    """Those that look wrong, the likeliest first, and then those whose damage is soonest reached."""
    suspects = [output for output in outputs if history.label(output).unsettled and output.id not in asked]
    return sorted(suspects, key=lambda output: (history.label(output).chance, history.label(output).at or 0))


def _settle(history: History, suspects: Sequence[Output]) -> Steps:
    """Ask the idle server whether what looks wrong is the model's own."""
    yield Reread(list(filter(history.can_reread, suspects)), Extent.WHOLE)
    yield from run_alone(history, [output for output in suspects if history.label(output).unsettled])


def _worth_reading(history: History, outputs: Sequence[Output], scrutiny: Scrutiny) -> list[Output]:
    unread = [output for output in outputs if _is_unread(history, output)]
    if history.corrupt and not history.fluent:  # signs show this fault, and only scoring is cheap
        unread = list(filter(is_readable, unread)) if history.way is Way.SCORE else []
    return _affordable(history, unread, scrutiny.steps)


def _reading_steps(history: History, output: Output) -> float:
    return reading_steps(output, history.way, history.load_of(output).ends_only)


def _is_unread(history: History, output: Output) -> bool:
    readable = output.id not in history.readings and not output.error and not output.cancelled
    # A solo run says nothing of a sampled output.
    return readable and history.label(output).kind is Kind.CANNOT_TELL and not output.temperature


def _affordable(history: History, outputs: Sequence[Output], steps: float) -> list[Output]:
    """A fair sample from each burst, since shapes give different places different parts."""
    chosen = []
    for number in dict.fromkeys(output.burst for output in outputs) if steps else ():
        own = [output for output in outputs if output.burst == number]
        random.Random(number).shuffle(own)
        left = steps
        for count, output in enumerate(own):
            cost = _reading_steps(history, output)
            if cost <= left or count < _FEWEST_READS:
                chosen.append(output)
                left -= cost
    return chosen


def _read(history: History, outputs: Sequence[Output], scrutiny: Scrutiny) -> Steps:
    if history.way is not Way.SOLO:
        whole = scrutiny.thorough and max(output.tokens for output in outputs) <= SHORT_OUTPUT
        extent = Extent.WHOLE if whole else Extent.WINDOWS
        yield Reread(outputs, Extent.END if history.load_of(outputs[0]).ends_only else extent)
    yield from run_alone(history, [output for output in outputs if output.id not in history.readings])


def until_verdict(history: History, load: Load, scrutiny: Scrutiny) -> Steps:
    """Burst until the verdict is corrupt or healthy, or until more of the same cannot make it so."""
    needed = outputs_to_rule_out(history.rule_out)
    while not history.corrupt:
        bursts, why = history.bursts(load), history.judgement.verdict.why
        sent = sum(one.size for one in bursts)
        if why is Why.ERRORS and len(bursts) >= 3 or history.never_batched and len(bursts) >= 2:
            return
        waves = sum(max(1, one.size // load.concurrency) for one in bursts)
        enough = sent >= needed and waves >= _MIN_WAVES
        if enough and (why not in (Why.SUSPECTS, Why.TOO_FEW) or sent >= 3 * needed):
            return
        yield from burst(history, load, scrutiny, count=growing(len(bursts)))
