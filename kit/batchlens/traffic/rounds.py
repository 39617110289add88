"""The rounds of a hunt. Each has half of the shapes: it tries many, and one that hides a fault is often absent."""

import random
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations_with_replacement, count, cycle
from math import ceil

from ..records import Load
from .shapes import SHAPES, combined, with_lighter
from .workload import Workload

_FEWEST_REQUESTS = 8  # so that each shape has some to change
_CANDIDATES = 30  # for each round. The one whose pairs of shapes have met least is sent


@dataclass(frozen=True)
class Hunt:
    """The least that it lasts."""

    requests: int = 600  # some servers go bad only after 500
    seconds: float | None = None  # None for as long as the launch took


def swarm(shapes: Sequence[str], top: int, workload: Workload) -> Iterator[Load]:
    """Of every four rounds, one has dear shapes, and one has a batch that is no power of two."""
    draw = random.Random(workload.seed)
    met: Counter[tuple[str, ...]] = Counter()
    dear = [shape for shape in shapes if SHAPES[shape].dear]
    cheap = [shape for shape in shapes if shape not in dear]
    # Together they are dearer still, so each comes alone first.
    dear_turns = cycle([*([shape] for shape in dear), dear])
    uneven = [size for size in range(3, top) if size.bit_count() > 1]
    for number in count():
        given = next(dear_turns) if number % 4 == 1 or not cheap else []
        pool = [shape for shape in cheap if not given or shape not in with_lighter(dear)]
        halves = [given + _half(pool, draw) for _ in range(_CANDIDATES)]
        half = max(halves, key=lambda half: sum(3.0 ** -met[pair] for pair in _pairs(half)))
        if number % 4 == 3 and uneven:
            concurrency = draw.choice(uneven)
        else:
            concurrency = top
            met.update(_pairs(half))
        yield _round(half, concurrency, workload)


def soaks(shapes: Sequence[str], top: int, workload: Workload) -> list[Load]:
    """Two, which have the cheap shapes between them."""
    cheap = [shape for shape in shapes if not SHAPES[shape].dear]
    half = _half(cheap, random.Random(workload.seed))
    return [_round(["soak", *some], top, workload) for some in (half, set(cheap) - set(half))]


def _round(shapes: Sequence[str], concurrency: int, workload: Workload) -> Load:
    max_tokens = 0 if "long" in shapes else workload.brief_tokens
    return Load(concurrency, combined(shapes), max_tokens, requests=concurrency * ceil(_FEWEST_REQUESTS / concurrency))


def _half(shapes: Sequence[str], draw: random.Random) -> list[str]:
    return draw.sample(shapes, (len(shapes) + 1) // 2)


def _pairs(shapes: Sequence[str]) -> Iterator[tuple[str, ...]]:
    return combinations_with_replacement(sorted(shapes), 2)
