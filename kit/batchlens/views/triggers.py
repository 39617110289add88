"""A trigger in words."""

from collections.abc import Iterator

from ..search.trigger import Trigger
from ..traffic.shapes import SHAPES
from .sentences import listed


def trigger_sentence(trigger: Trigger) -> str:
    return "Trigger: " + " ".join(_parts(trigger))


def _parts(trigger: Trigger) -> Iterator[str]:
    shapes = [f"{SHAPES[name].needs} ({name})" for name in trigger.shapes]
    lowest = min(trigger.failed, default=0)
    below = [level for level in trigger.passed if level < lowest]
    in_flight = [f"{max(below) + 1} or more requests in flight"] if below else []
    if not trigger.narrowed:
        yield f"it showed under {listed(shapes or ['the workload'])}, but just what it needs is not known."
    elif shapes:
        yield f"it needs {listed([*shapes, *in_flight])}."
    else:
        yield "the workload itself brings it" + (f", with {in_flight[0]}." if in_flight else ".")
    if trigger.after:
        yield f"It showed only after about {float(f'{trigger.after:.2g}'):.0f} requests, re-reads included (soak)."
    if trigger.replayed:
        yield "It came back only after all the traffic that the sweep had sent before it, so every trial sends that."
    if above := [level for level in trigger.passed if level > lowest]:
        yield f"It showed with {listed(trigger.failed)} in flight, and not with {listed(above, 'or')}."
