"""The rounds of a hunt. Each has half of the shapes: it tries many, and one that hides a fault is often absent."""

import random
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import combinations_with_replacement, count

from ..records import Load
from .shapes import SHAPES, combined
from .workload import BRIEF_TOKENS

_CANDIDATES = 30


def swarm(shapes: Sequence[str], top: int, seed: int) -> Iterator[Load]:
    """Of every four rounds, one may have dear shapes, and one has a batch that is no power of two."""
    draw = random.Random(seed)
    met: Counter[tuple[str, ...]] = Counter()
    uneven = [size for size in range(3, top) if size.bit_count() > 1]
    for number in count():
        pool = [shape for shape in shapes if number % 4 == 1 or not SHAPES[shape].dear] or shapes
        halves = [draw.sample(pool, (len(pool) + draw.randrange(2)) // 2 or len(pool)) for _ in range(_CANDIDATES)]
        half = max(halves, key=lambda half: sum(_worth(pair, met[pair]) for pair in _pairs(half)))
        if number % 4 == 3 and uneven:
            concurrency = draw.choice(uneven)
        else:
            concurrency = top
            met.update(_pairs(half))
        yield Load(concurrency, combined(half), 0 if "long" in half else BRIEF_TOKENS, requests=concurrency)


def _pairs(shapes: Sequence[str]) -> Iterator[tuple[str, ...]]:
    return combinations_with_replacement(sorted(shapes), 2)


def _worth(pair: tuple[str, ...], times_met: int) -> float:
    """Most for shapes that have yet to meet, and more if they have few chances to."""
    return float((1 + sum(SHAPES[shape].dear for shape in pair)) / 3**times_met)
