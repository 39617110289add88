"""Which of a failing load's shapes matter. They are options that need no launch, so the same planner finds them."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import chain
from math import prod

from ..records import Burst, Load
from ..setups.setup import Option
from ..traffic.shapes import SHAPES, combined, with_lighter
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
        self._all = with_lighter(self.found.shapes)
        damaged = [burst for bursts in launches for burst in bursts if burst.damaged and self._is_part(burst)]
        self._since = min((burst.served for burst in damaged), default=0)
        self._attempts: list[tuple[Shapes, list[Burst]]] = []
        for bursts in launches:
            self._attempts += _by_shapes([b for b in bursts if self._is_part(b) and b.served >= self._since]).items()
        self._failing = [(shapes, bursts) for shapes, bursts in self._attempts if any(b.damaged for b in bursts)]
        # The load with the fewest and lightest shapes that has failed.
        self.load = min((burst.load for burst in damaged), key=lambda load: _size(load.shapes), default=self.found)

    def with_launch(self, bursts: Sequence[Burst]) -> Narrowing:
        return Narrowing([*self._launches, bursts], self._fluent, self._lasts)

    def _is_part(self, burst: Burst) -> bool:
        return burst.load.concurrency == self.found.concurrency and burst.load.shapes <= self._all

    @cached_property
    def _rate(self) -> Rate:
        return Rate(*(bursts for _, bursts in self._failing), fluent=self._fluent, cascades=self._lasts)

    def miss(self, bursts: Sequence[Burst]) -> float:
        """The probability that these bursts are clean although they hold the trigger."""
        return self._rate.miss([burst.examined(self._fluent) for burst in bursts])

    def _owed(self) -> list[Shapes]:
        """The load with each shape dropped, and then swapped for a lighter one, unless that is known to be clean."""
        shapes = self.load.shapes
        lesser = [shapes - {name} for name in sorted(shapes)]
        lesser += [shapes - {name} | {lighter} for name in sorted(shapes) if (lighter := SHAPES[name].lighter)]
        clean = [attempt for attempt in self._attempts if attempt not in self._failing]
        owed = [one for one in lesser if prod(self.miss(b) for on, b in clean if on >= one) > 1.5 * NARROWING_MISS]
        # If it has failed only once, the others may be clean because nothing would have failed.
        recurs = sum(bool(burst.damaged) for _, bursts in self._failing for burst in bursts) > 1
        return owed or ([] if recurs or not shapes else [shapes])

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
                return replace(self.found, shape=combined(shapes))
        has_yet_to_recur = owed == [self.load.shapes] and tried.count(self.load.shapes) == 1
        return self.load if has_yet_to_recur else None

    def _cheapest(self, owed: Sequence[Shapes]) -> list[Shapes]:
        if self._lasts:  # a try that fails costs a launch, and a clean one does not
            singles = [frozenset([name]) for name in SHAPES if name in with_lighter(self.load.shapes)]
            return [frozenset(), *sorted(singles, key=lambda one: (_size(one), self._times_passed(one)))]
        # Once the dear shapes are gone, the other tries are cheap.
        rests = [self.load.shapes - {name} for name in SHAPES if SHAPES[name].dear]
        return [rest for rest in rests if rest in owed]

    def _times_passed(self, shapes: Shapes) -> int:
        return sum(shapes <= burst.load.shapes and not burst.damaged for burst in self._launches[0])

    def _most_telling(self) -> Iterator[Shapes]:
        """Among the shapes that are left."""
        left = self.load.shapes
        if len(left) < 2:
            return
        options = [Option(name, ()) for name in sorted(left)]
        seen = [Observation(mask_of(options, left), True)]
        for shapes, bursts in self._attempts:
            if (shapes, bursts) not in self._failing:
                seen.append(Observation(mask_of(options, shapes), False, self.miss(bursts), full=True, healthy=True))
        level = [b for b in self._launches[0] if b.load.concurrency == self.found.concurrency]
        for shapes, bursts in _by_shapes([b for b in level if b.served < self._since]).items():
            seen.append(Observation(mask_of(options, shapes), False, max(_MASKED, self.miss(bursts))))
        yield from (left - set(step.off) for step in Planner(options, seen).steps())


def _size(shapes: Shapes) -> tuple[int, int, int]:
    return len(shapes), sum(SHAPES[name].dear for name in shapes), sum(len(with_lighter([name])) for name in shapes)


def _by_shapes(bursts: Sequence[Burst]) -> dict[Shapes, list[Burst]]:
    groups = defaultdict(list)
    for burst in bursts:
        groups[burst.load.shapes].append(burst)
    return groups
