"""The workload is clean. Does other traffic bring a fault?"""

from collections.abc import Iterator, Sequence
from itertools import islice

from ..judge.evidence import CLEAR
from ..records import Load
from ..traffic.rounds import Hunt, soaks, swarm
from .examining import Scrutiny, burst, examine, growing, send
from .history import History
from .steps import Offer, Steps

SPOT_CHECK = Scrutiny(steps=400)
_LISTED_BURSTS = 3
_HALF_THE_ROUNDS = 6
# Waves for which a load is repeated: after a flag, while flags recur, and after one that no healthy server raises.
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
        yield from examine(history, history.outputs[sent:], SPOT_CHECK if loads[0].shapes else Scrutiny())
        for load in dict.fromkeys(loads):
            yield from _repeat_if_flagged(history, load)


def _each_in_turn(top: int, shapes: Sequence[str]) -> Iterator[Load]:
    for shape in shapes:
        yield from [Load(top, shape)] * (1 if shape == "soak" else _LISTED_BURSTS)


def _rounds(history: History, top: int, shapes: Sequence[str], hunt: Hunt) -> Iterator[Load]:
    """Soaks stand in the middle. They are the cheapest way to many requests, and later rounds meet a worn server."""
    workload = history.workload
    rounds = swarm([shape for shape in shapes if shape != "soak"], top, workload)
    yield from islice(rounds, _HALF_THE_ROUNDS)
    if "soak" in shapes:
        yield from soaks(shapes, top, workload)
    yield from islice(rounds, _HALF_THE_ROUNDS)
    kinds = {request.added for shape in shapes for request in workload.samples(shape, top, history.traits).values()}
    for load in islice(rounds, _HALF_THE_ROUNDS * 4):
        if kinds <= {output.added for output in history.outputs}:
            break
        yield load
    seconds = history.launch_seconds if hunt.seconds is None else hunt.seconds
    while len(history.outputs) < hunt.requests or history.seconds < seconds:
        yield next(rounds)


def _repeat_if_flagged(history: History, load: Load) -> Steps:
    """One flag seldom convicts, so the load that raised it is sent again."""
    while not history.corrupt and _wants_repeating(history, load):
        yield from burst(history, load, Scrutiny(), count=growing(len(history.bursts(load))))


def _wants_repeating(history: History, load: Load) -> bool:
    bursts = history.outputs_by_burst(load)
    flags = [[label for label in map(history.label, outputs) if label.symptom] for outputs in bursts]
    waves = sum(map(len, bursts)) / load.concurrency
    if any(label.chance <= CLEAR for labels in flags for label in labels):
        return waves < _AFTER_CLEAR_DAMAGE
    return any(flags[-_AFTER_A_FLAG:]) and (waves < _WHILE_FLAGGED or len(bursts) == 1)
