"""Which of a failing load's shapes matter. They are options that need no launch, so the same planner finds them."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import chain
from math import prod

from ..records import Burst, Load
from ..setups.setup import Option
from ..traffic.shapes import SHAPES, combined, with_included, without_included
from .hypotheses import Observation
from .planner import Planner, mask_of
from .rates import Rate

NARROWING_MISS = 0.02
_MASKED = 0.3  # a round that was clean earlier may have come too soon, or held a shape that hides the fault
Shapes = frozenset[str]


def found_load(bursts: Sequence[Burst]) -> Load:
    """The load that first showed the fault. A lone flag in an earlier burst may have been chance."""
    damaged = [burst.load for burst in bursts if burst.damaged]
    kinds = [(load.concurrency, load.shape) for load in damaged]
    recurring = (load for load, kind in zip(damaged, kinds, strict=True) if kinds.count(kind) > 1)
    return next(recurring, (damaged or [bursts[-1].load])[-1])


class Narrowing:
    """`launches` holds the bursts of each launch of the failing setup, the sweep's first."""

    def __init__(self, launches: Sequence[Sequence[Burst]], fluent: bool, lasts: bool = False) -> None:
        self._launches, self._fluent, self._lasts = launches, fluent, lasts
        self.found = found_load(launches[0])
        self._all = with_included(self.found.shapes)
        self._since = min(
            (b.served for bursts in launches for b in bursts if b.damaged and self._is_part(b)), default=0
        )
        self._attempts: list[tuple[Shapes, list[Burst]]] = []
        for bursts in launches:
            self._attempts += _by_shapes([b for b in bursts if self._is_part(b) and b.served >= self._since]).items()
        self._failing = [(shapes, bursts) for shapes, bursts in self._attempts if any(b.damaged for b in bursts)]
        self._smallest = min((shapes for shapes, _ in self._failing), key=len, default=self._all)

    def with_launch(self, bursts: Sequence[Burst]) -> "Narrowing":
        return Narrowing([*self._launches, bursts], self._fluent, self._lasts)

    def _is_part(self, burst: Burst) -> bool:
        return burst.load.concurrency == self.found.concurrency and burst.load.shapes <= self._all

    @cached_property
    def _rate(self) -> Rate:
        return Rate(*(bursts for _, bursts in self._failing), fluent=self._fluent, cascades=self._lasts)

    def miss(self, bursts: Sequence[Burst]) -> float:
        """The probability that these bursts are clean although they hold the trigger."""
        return self._rate.miss([burst.examined(self._fluent) for burst in bursts])

    @property
    def load(self) -> Load:
        """The one with the fewest shapes that has failed."""
        failed = (
            burst.load
            for shapes, bursts in self._failing
            if shapes == self._smallest
            for burst in bursts
            if burst.damaged
        )
        return next(failed, self.found)

    def _load_of(self, shapes: Shapes) -> Load:
        return replace(self.found, shape=combined(shapes & self.found.shapes | without_included(shapes)))

    def _owed(self) -> list[Shapes]:
        """The smallest failing shapes less each one of them, unless that is known to be clean."""
        lesser = [self._smallest - {name} for name in sorted(without_included(self._smallest))]
        clean = [attempt for attempt in self._attempts if attempt not in self._failing]
        owed = [one for one in lesser if prod(self.miss(b) for on, b in clean if on >= one) > 1.5 * NARROWING_MISS]
        # If it has failed only once, the others may be clean because nothing would have failed.
        recurs = sum(bool(burst.damaged) for _, bursts in self._failing for burst in bursts) > 1
        return owed or ([] if recurs or not lesser else [self._smallest])

    @property
    def done(self) -> bool:
        return not self._owed()

    def next(self) -> Load | None:
        """None once the trigger is shown, or is out of reach."""
        if not (owed := self._owed()):
            return None
        tried = [shapes for shapes, _ in self._attempts]
        for shapes in chain(self._cheapest(owed), self._most_telling(), owed):
            if shapes not in tried:
                return self._load_of(shapes)
        has_yet_to_recur = owed == [self._smallest] and tried.count(self._smallest) == 1
        return self.load if has_yet_to_recur else None

    def _cheapest(self, owed: Sequence[Shapes]) -> list[Shapes]:
        names = [name for name in SHAPES if name in self._smallest]
        if self._lasts:  # a try that fails costs a launch, and a clean one does not
            singles = sorted(names, key=lambda name: (SHAPES[name].dear, self._passed_earlier(name)))
            return [frozenset(), *(with_included([name]) for name in singles)]
        # Once the dear shapes are gone, the other tries are cheap.
        return [rest for name in names if SHAPES[name].dear and (rest := self._smallest - {name}) in owed]

    def _passed_earlier(self, name: str) -> int:
        return sum(name in with_included(burst.load.shapes) and not burst.damaged for burst in self._launches[0])

    def _most_telling(self) -> Iterator[Shapes]:
        options = [Option(name, (), tuple(SHAPES[name].includes)) for name in sorted(self._all)]
        seen = []
        for shapes, bursts in self._attempts:
            corrupt = any(burst.damaged for burst in bursts)
            miss = 0 if corrupt else self.miss(bursts)
            seen.append(Observation(mask_of(options, shapes), corrupt, miss, full=True, healthy=not corrupt))
        level = [b for b in self._launches[0] if b.load.concurrency == self.found.concurrency]
        for shapes, bursts in _by_shapes([b for b in level if b.served < self._since]).items():
            seen.append(Observation(mask_of(options, shapes), False, max(_MASKED, self.miss(bursts))))
        yield from (self._all - set(step.off) for step in Planner(options, seen).steps())


def _by_shapes(bursts: Sequence[Burst]) -> dict[Shapes, list[Burst]]:
    groups = defaultdict(list)
    for burst in bursts:
        groups[with_included(burst.load.shapes)].append(burst)
    return groups
