"""What other traffic a healthy server was really given. Only answered requests count."""

from collections.abc import Sequence
from dataclasses import replace

from ..records import Coverage, Output
from ..traffic.prompts import rough_tokens
from ..traffic.shapes import SHAPES
from ..words import Kind
from .history import History


def coverage(history: History, top: int, shapes: Sequence[str]) -> Coverage:
    """`shapes` are those that were asked for, the one that was tested fully first."""
    loaded = [output for output in history.outputs if not output.solo and not output.cancelled]
    answered = [output for output in loaded if not output.error]
    tried: dict[str, list[Output]] = {}
    refused, impossible = [], []
    for shape in (shape for shape in shapes if shape != "plain"):
        samples = history.workload.samples(shape, top, replace(history.traits, refused=()))
        added = {request.added for request in samples.values()} - {None}
        # A shape that adds something to some requests is tried by those alone.
        own = [o for o in loaded if (o.added in added if added else shape in o.shape.split("+"))]
        own_answered = [output for output in own if not output.error]
        if not samples:
            impossible.append(shape)
        elif 2 * len(own_answered) <= len(own):
            refused.append(shape)
        elif shape != shapes[0]:
            tried[shape] = own_answered
            # An adapter's name stays out of a verdict, which a private report shows.
            refused += {kind.partition(":")[0]: None for kind in samples if kind in history.traits.refused}
    return Coverage(
        tried=list(tried),
        refused=refused,
        impossible=impossible,
        unasked=[shape for shape in SHAPES if shape not in (*shapes, "plain")],
        fewest_sent=min(map(len, tried.values()), default=0),
        fewest_checked=min((sum(history.label(o).checked for o in group) for group in tried.values()), default=0),
        suspects=sum(history.label(output).kind is Kind.CORRUPT for output in answered),
        requests=len(history.outputs),
        longest_prompt=max(map(_prompt_tokens, answered), default=0),
        longest_output=max((output.tokens for output in answered), default=0),
    )


def _prompt_tokens(output: Output) -> int:
    counted = (output.usage or {}).get("prompt_tokens")
    return counted if isinstance(counted, int) else rough_tokens(output.prompt)
