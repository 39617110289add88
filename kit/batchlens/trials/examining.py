"""The moves that every policy shares: the self-test, a burst, and asking the idle server about its outputs."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from ..judge.evidence import outputs_to_rule_out
from ..judge.solo import vouches_for
from ..records import Load, Output, Request
from ..words import Extent, Kind, Way, Why
from .history import History
from .steps import Reread, Reset, Retest, SelfTest, Send, Solo, Steps

MIN_BURSTS = 6
_SHORT_OUTPUT = 64  # tokens. Windows would save little


@dataclass(frozen=True)
class Scrutiny:
    """How closely to look at a burst. Its suspects are always settled."""

    reads: int | None = None  # how many outputs to re-read although they show no sign; None for all
    thorough: bool = True  # short outputs are read whole
    until_corrupt: bool = False


def self_test(history: History, count: int, max_tokens: int = 0, best: Way = Way.SCORE) -> Steps:
    """Find a way to re-read. Solo runs of the first prompts test it."""
    requests = distinct(history.workload.requests(Load(1, max_tokens=max_tokens), 0))[:count]
    yield Solo(requests)
    probes = history.outputs[-len(requests) :]
    yield SelfTest(probes, best)


def solo_pass(history: History, load: Load) -> Steps:
    """Run each of a load's prompts alone, unless that has been done."""
    yield from run_alone(history, history.workload.requests(load, 0))


def run_alone(history: History, requests: Iterable[Request]) -> Steps:
    done: dict[str | None, int] = {}
    for solo in history.solos:
        done[solo.key] = max(done.get(solo.key, 0), solo.max_tokens or 0)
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


def burst(
    history: History, load: Load, scrutiny: Scrutiny, count: int = 1, apart: bool = False, number: int | None = None
) -> Steps:
    """Send some bursts, and examine them. Each has another order of prompts, unless its `number` is given."""
    sent = len(history.outputs)
    for _ in range(count):
        if history.burst_count % 2 == 0 or apart:  # both a cold and a warm cache are tried
            yield Reset()
        order = history.burst_count + history.seed if number is None else number
        yield Send(load, history.workload.requests(load, order), apart)
    yield from examine(history, history.outputs[sent:], scrutiny)


def examine(history: History, outputs: Sequence[Output], scrutiny: Scrutiny) -> Steps:
    yield from settle(history, scrutiny)
    unread = [output for output in outputs if _is_unread(history, output)]
    if history.way is not Way.SCORE:  # scoring is cheap enough for all
        unread = unread[: scrutiny.reads]
    for some in _in_growing_parts(unread) if scrutiny.until_corrupt else [unread]:
        if not some or scrutiny.until_corrupt and history.corrupt:
            return
        yield from _read(history, some, scrutiny)
        yield from settle(history, scrutiny)


def _is_unread(history: History, output: Output) -> bool:
    label = history.label(output)
    return label.kind is Kind.CANNOT_TELL and output.id not in history.readings and not output.error


def _read(history: History, outputs: Sequence[Output], scrutiny: Scrutiny) -> Steps:
    if history.way is not Way.SOLO:
        whole = scrutiny.thorough and max(output.tokens for output in outputs) <= _SHORT_OUTPUT
        yield Reread(outputs, Extent.WHOLE if whole else Extent.WINDOWS)
    yield from run_alone(history, [output for output in outputs if output.id not in history.readings])


def settle(history: History, scrutiny: Scrutiny) -> Steps:
    """Ask the idle server about each output that looks wrong, the likeliest first: is that the model's own?"""
    tried: set[int] = set()
    part = 1 if scrutiny.until_corrupt else len(history.outputs)
    while not (scrutiny.until_corrupt and history.corrupt):
        suspects = [output for output in history.outputs if history.label(output).unsettled and output.id not in tried]
        if not suspects:
            return
        suspects = sorted(suspects, key=lambda output: history.label(output).chance)[:part]
        tried.update(output.id for output in suspects)
        part *= 2
        yield Reread(list(filter(history.can_reread, suspects)), Extent.WHOLE)
        yield from run_alone(history, [output for output in suspects if history.label(output).unsettled])


def _in_growing_parts(outputs: Sequence[Output]) -> Iterator[Sequence[Output]]:
    """Early parts are small, to stop at the first hit. Later ones are large, so that judging stays cheap."""
    start = 0
    while start < len(outputs):
        yield outputs[start : 2 * start + 2]
        start = 2 * start + 2


def until_verdict(history: History, load: Load, scrutiny: Scrutiny) -> Steps:
    """Burst until the verdict is corrupt or healthy, or until more of the same cannot make it so."""
    needed = outputs_to_rule_out(history.rule_out)
    while not history.corrupt:
        bursts, why = history.bursts(load), history.judgement.verdict.why
        sent = sum(one.size for one in bursts)
        if why is Why.ERRORS and len(bursts) >= 3 or history.never_batched and len(bursts) >= 2:
            return
        enough = sent >= needed and (len(bursts) >= MIN_BURSTS or load.shape == "soak")
        if enough and (why not in (Why.SUSPECTS, Why.TOO_FEW) or sent >= 3 * needed):
            return
        # Judging after every burst of a long run would take time that grows with its square.
        yield from burst(history, load, scrutiny, count=len(bursts) // 8 + 1)
