"""The workload is clean. Does other traffic bring a fault?"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice

from ..case import Hunt
from ..judge.evidence import CLEAR
from ..records import Coverage, Load, Output
from ..traffic.rounds import swarm
from ..traffic.shapes import SHAPES
from ..traffic.workload import BRIEF_TOKENS
from ..words import Kind
from .examining import Scrutiny, burst, examine, growing, send
from .history import History
from .steps import Offer, Steps

SPOT_CHECK = Scrutiny(steps=400)
_LISTED_BURSTS = 3
_HALF_THE_ROUNDS = 6
# How long a load is repeated: after a flag, while flags recur, and after one that no healthy server would raise.
_AFTER_A_FLAG, _WHILE_FLAGGED, _AFTER_CLEAR_DAMAGE = 3, 12, 100


def try_shapes(history: History, top: int, shapes: Sequence[str], hunt: Hunt | None) -> Steps:
    """Without a hunt, each shape by itself, briefly."""
    for shape in shapes:
        yield Offer(shape, history.workload.samples(shape, top, history.traits))
    usable = [shape for shape in shapes if history.workload.samples(shape, top, history.traits)]
    usable = [shape for shape in usable if shape not in history.traits.refused]
    rounds = _rounds(history, top, usable, hunt) if hunt else _each_in_turn(top, usable)
    done = 0
    while not history.corrupt:
        sent = len(history.outputs)
        loads = []
        for load in islice(rounds, growing(max(0, done - 2 * _HALF_THE_ROUNDS))):
            yield from send(history, load)
            loads.append(load)
        if not loads:
            return
        done += len(loads)
        yield from examine(history, history.outputs[sent:], SPOT_CHECK)
        for load in dict.fromkeys(loads):
            yield from _follow_up(history, load)


def _each_in_turn(top: int, shapes: Sequence[str]) -> Iterator[Load]:
    for shape in shapes:
        yield from [Load(top, shape)] * (1 if shape == "soak" else _LISTED_BURSTS)


def _rounds(history: History, top: int, shapes: Sequence[str], hunt: Hunt) -> Iterator[Load]:
    """A soak stands in the middle. It is the cheapest way to many requests, and later rounds meet a worn server."""
    rounds = swarm([shape for shape in shapes if shape != "soak"], top, history.workload.seed)
    soak = Load(top, "soak", BRIEF_TOKENS, requests=top)
    yield from islice(rounds, _HALF_THE_ROUNDS)
    while "soak" in shapes and (
        not history.bursts(soak) or len(history.outputs) + _HALF_THE_ROUNDS * top < hunt.requests
    ):
        yield soak
    yield from islice(rounds, _HALF_THE_ROUNDS)
    seconds = history.launch_seconds if hunt.seconds is None else hunt.seconds
    while len(history.outputs) < hunt.requests or history.seconds < seconds:
        yield next(rounds)


def _follow_up(history: History, load: Load) -> Steps:
    """One flag seldom convicts, so the load that raised it is sent again."""
    while not history.corrupt:
        bursts = history.outputs_by_burst(load)
        flags = [[label for label in map(history.label, outputs) if label.symptom] for outputs in bursts]
        if any(label.chance <= CLEAR for labels in flags for label in labels):
            most = _AFTER_CLEAR_DAMAGE
        else:
            most = _WHILE_FLAGGED if any(flags[-_AFTER_A_FLAG:]) else 0
        if sum(map(len, bursts)) >= most * load.concurrency and (len(bursts) > 1 or not most):
            return
        yield from burst(history, load, Scrutiny(), count=growing(len(bursts)))


def coverage(history: History, top: int, shapes: Sequence[str]) -> Coverage:
    """`shapes` are those that were asked for, the one that was tested fully first."""
    loaded = [output for output in history.outputs if not output.solo and not output.cancelled]
    answered = [output for output in loaded if not output.error]
    groups = {shape: _under(shape, answered) for shape in shapes[1:]}
    tried = {shape: group for shape, group in groups.items() if 2 * len(group) > len(_under(shape, loaded))}
    others = [shape for shape in groups if shape not in tried]
    unrefused = replace(history.traits, refused=())
    refused = [shape for shape in others if history.workload.samples(shape, top, unrefused)]
    return Coverage(
        tried=list(tried),
        refused=refused,
        impossible=[shape for shape in others if shape not in refused],
        unasked=[shape for shape in SHAPES if shape not in (*shapes, "plain")],
        fewest_sent=min(map(len, tried.values()), default=0),
        fewest_checked=min((sum(history.label(o).checked for o in group) for group in tried.values()), default=0),
        suspects=sum(history.label(output).kind is Kind.CORRUPT for output in answered),
        requests=len(history.outputs),
        longest_prompt=max(map(_prompt_tokens, answered), default=0),
        longest_output=max((output.tokens for output in answered), default=0),
    )


def _under(shape: str, outputs: Sequence[Output]) -> list[Output]:
    return [output for output in outputs if shape in output.shape.split("+")]


def _prompt_tokens(output: Output) -> int:
    counted = (output.usage or {}).get("prompt_tokens")
    return counted if isinstance(counted, int) else len(output.prompt or "") * 2 // 9
