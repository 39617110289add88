"""Which setups to launch next, and when the answer is proven."""

from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cache
from math import prod

import numpy as np

from ..setups.setup import Option
from .hypotheses import NEVER, Floats, Masks, Observation, members, posterior

SURE = 0.985
# How likely a clean trial may be wrong: one that only steers, and one that the answer rests on.
STEERING_MISS, PROOF_MISS = 0.04, 0.01
_WORTH_LAUNCHING = 0.02
_PROOF_BITS = 0.5
_EXPLAINS_NOTHING, _SURELY_REQUIRED = 1e-4, 0.9
_HYPOTHESES_PROVED = 60


@dataclass(frozen=True)
class Step:
    off: list[str]
    miss: float
    full: bool  # if clean this is probably the fix, so run it to "healthy" in the same launch
    chance: float  # that it fails


@dataclass(frozen=True)
class Answer:
    causes: list[list[str]]  # the likeliest explanation; [[]] if no option is needed for the fault
    probability: float
    proven: list[list[str]]  # the causes that are shown to fail alone and to need each of their options
    fix: list[str] | None
    complete: bool
    suspicion: dict[str, float]
    required: list[str]  # no setup would run without these


class Planner:
    def __init__(self, options: Sequence[Option], seen: Sequence[Observation]) -> None:
        self.options, self.seen = options, seen
        self.all = (1 << len(options)) - 1
        self.needs = [mask_of(options, option.needs) for option in options]
        for _ in options:
            self.needs = [self.closed(needed) for needed in self.needs]
        self.resolved = {o.on for o in seen if o.corrupt is not None}
        self.unresolved = {o.on for o in seen} - self.resolved
        self.refused = self.unresolved - {o.on for o in seen if o.ran}
        self.rules = self._rules()
        # An option that no setup runs without is part of every failure, and explains none.
        self.required = [max((r.get((0, 1 << i), 0) for r in self.rules), default=0) for i in range(len(options))]
        weights = [
            o.weight * max(1 - chance, _EXPLAINS_NOTHING) for o, chance in zip(options, self.required, strict=True)
        ]
        self.hypotheses, self.probability = posterior(weights, self.needs, seen)

    def names(self, mask: int) -> list[str]:
        return [option.name for index, option in enumerate(self.options) if mask >> index & 1]

    def closed(self, on: int) -> int:
        """With all that these options need."""
        for index, needed in enumerate(self.needs):
            on |= needed if on >> index & 1 else 0
        return on

    def pruned(self, on: int) -> int:
        """Without the options whose needs are off."""
        return on & ~sum(1 << index for index, needed in enumerate(self.needs) if needed & ~on)

    def _rules(self) -> list[dict[tuple[int, int], float]]:
        """For each refused setup, its likely reasons: (a, b) says that a needs b, or with a = 0 that all do."""
        possible = [
            [
                (a, b)
                for a in (0, *members(on))
                for b in members(self.all ^ on)
                if not any(other & a == a and not other & b for other in self.resolved)
            ]
            for on in self.refused
        ]
        counts = Counter(rule for rules in possible for rule in rules)
        odds = [{r: len(self.options) ** (2 * counts[r]) * self._prior(*r) for r in rules} for rules in possible]
        return [{rule: weight / sum(rules.values()) for rule, weight in rules.items()} for rules in odds]

    def _prior(self, dependent: int, needed: int) -> float:
        """A table's usual suspects are known to switch off, so a refusal more likely lacks one of the others."""
        return (1 if dependent else 3) / self.options[needed.bit_length() - 1].weight ** 2

    def _launchable(self, on: int, grow: bool) -> int | None:
        """The nearest setup that is not known to be refused."""
        if grow:
            on |= sum(1 << index for index, chance in enumerate(self.required) if chance > _SURELY_REQUIRED)
        while on in self.refused:
            broken = [(p, a, b) for rules in self.rules for (a, b), p in rules.items() if on & a == a and not on & b]
            broken = [rule for rule in broken if grow or rule[1]]
            if not broken:
                return None
            _, a, b = max(broken)
            on = self.closed(on | b) if grow else self.pruned(on ^ a)
        return on

    def _miss(self, on: int) -> float:
        return prod(o.miss for o in self.seen if o.corrupt is False and o.on & on == on)

    def _fixes(self, causes: tuple[int, ...]) -> list[int]:
        """The largest setups that hold no cause, those with the fewest options off first."""
        largest = (self._launchable(self.pruned(self.all ^ off), grow=False) for off in _hitting_sets(causes))
        return sorted({on for on in largest if on is not None}, key=lambda on: (-on.bit_count(), on))

    def _fails_alone(self, cause: int) -> bool:
        alone = self._launchable(self.closed(cause), grow=True)
        return any(o.corrupt and o.as_a_trial and o.on == alone for o in self.seen)

    def _owed(self, causes: tuple[int, ...]) -> tuple[set[int], set[int]]:
        """The launches that a proof of this hypothesis still needs, and those of them that could be the fix."""
        alone = {self._launchable(self.closed(c), grow=True) for c in causes if not self._fails_alone(c)}
        fixes = self._fixes(causes)
        owed = {on for on in alone if on is not None} | {on for on in fixes if self._miss(on) > 2 * PROOF_MISS}
        if self._fix(causes) is not None:
            return owed, set()
        # A setup that was run in full and was clean but not healthy gains nothing from another run.
        fixes = [on for on in fixes if not any(o.on == on and o.full and not o.corrupt for o in self.seen)]
        smallest = {on for on in fixes if on.bit_count() == fixes[0].bit_count()}
        return owed | (set() if owed & smallest else set(fixes[:1])), smallest

    def _fix(self, causes: tuple[int, ...]) -> int | None:
        return next((on for on in self._fixes(causes) if any(o.on == on and o.healthy for o in self.seen)), None)

    def _causes(self, rank: int) -> tuple[int, ...]:
        return tuple(int(cause) for cause in self.hypotheses[rank] if cause != NEVER)

    def answer(self) -> Answer:
        causes, probability = self._causes(0), float(self.probability[0])
        fix = self._fix(causes)
        shown = (
            all(map(self._fails_alone, causes)) and not self._owed(causes)[0] and (fix is not None or causes == (0,))
        )
        # Where setups will not launch, some rivals can never be told apart, and the simplest stands.
        complete = shown and (probability >= SURE or bool(self.refused) and probability > 0.75 and not self._steps(1))
        proven = [
            cause
            for cause in causes
            if complete
            or self._fails_alone(cause)
            and self.probability[(self.hypotheses == cause).any(1)].sum() >= SURE
        ]
        used = np.bitwise_or.reduce(self.hypotheses, axis=1)
        suspicion = {o.name: float(self.probability[used >> i & 1 == 1].sum()) for i, o in enumerate(self.options)}
        return Answer(
            [self.names(cause) for cause in causes],
            probability,
            [self.names(cause) for cause in proven if cause],
            None if fix is None else self.names(self.all ^ fix),
            complete,
            suspicion,
            [
                option.name
                for option, chance in zip(self.options, self.required, strict=True)
                if chance > _SURELY_REQUIRED
            ],
        )

    def launches_left(self) -> int:
        """An estimate: a launch gives about a bit, and the proof adds a little."""
        return 0 if self.answer().complete else round(2 - float(self.probability @ np.log2(self.probability + 1e-300)))

    def steps(self, width: int = 1) -> list[Step]:
        """The setups that tell most when launched together; none once the answer is complete or out of reach."""
        return [] if self.answer().complete else self._steps(width)

    def _fires(self, setups: Masks) -> Floats:
        fires = np.zeros((len(setups), len(self.hypotheses)), bool)
        for causes in self.hypotheses.T:
            fires |= causes & ~setups[:, None] == 0
        return fires.astype(float)

    def _steps(self, width: int) -> list[Step]:
        owed: dict[int, float] = defaultdict(float)
        fixing: dict[int, float] = defaultdict(float)
        for rank, probability in enumerate(self.probability[:_HYPOTHESES_PROVED]):
            for total, setups in zip((owed, fixing), self._owed(self._causes(rank)), strict=True):
                for on in setups:
                    total[on] += probability
        steps: list[Step] = []
        chosen: set[int] = set()
        # Hypotheses that the chosen setups cannot tell apart share a group.
        group = np.zeros(len(self.probability), int)
        for _ in range(width):
            if (best := self._most_telling(group, owed, chosen)) is None:
                break
            on = best
            fires = self._fires(np.array([on]))[0]
            chance = float(fires @ self.probability)
            clean = max(1 - chance, 1e-9)
            full = fixing[on] > 0.5 * clean or width > 1 and fixing[on] > 0.1 * clean
            miss = PROOF_MISS if owed[on] > 0.3 * clean or clean > 0.9 else STEERING_MISS
            steps.append(Step(self.names(self.all ^ on), miss, full, chance))
            chosen.add(on)
            group = np.unique(2 * group + fires, return_inverse=True)[1]
        return steps

    def _most_telling(self, group: Masks, owed: dict[int, float], chosen: set[int]) -> int | None:
        """Hill-climb on bits learnt, plus a bonus for a launch that the proof would need anyway."""
        by_group = np.eye(group.max() + 1)[group] * self.probability[:, None]
        mass = by_group.sum(0) + 1e-300
        tried = Counter(observation.on for observation in self.seen)
        worth: dict[int, float] = {}

        def rate(setups: Collection[int]) -> None:
            fresh = list({self.pruned(on) for on in setups} - worth.keys())
            failing = np.clip(self._fires(np.array(fresh, np.int64)) @ by_group / mass, 1e-12, 1 - 1e-12)
            bits = -(failing * np.log2(failing) + (1 - failing) * np.log2(1 - failing)) @ mass
            for on, learnt in zip(fresh, bits, strict=True):
                launches = prod(1 - sum(p for (a, b), p in r.items() if on & a == a and not on & b) for r in self.rules)
                spent = on in self.unresolved or on in chosen or tried[on] >= 3
                worth[on] = 0 if spent else learnt * launches + _PROOF_BITS * owed.get(on, 0) * max(launches, 0.1)

        random = np.random.default_rng(len(self.seen))
        draws = random.random((60, len(self.options))) < np.linspace(0.1, 0.95, 60)[:, None]
        rate([*owed, *(int(mask) for mask in draws @ (1 << np.arange(len(self.options))))])
        for on in sorted(worth, key=lambda on: -worth[on])[:4]:
            while True:
                near = [
                    on,
                    *(self.pruned(on ^ bit) if on & bit else self.closed(on | bit) for bit in members(self.all)),
                ]
                rate(near)
                if (better := max(near, key=lambda on: worth[on])) == on:
                    break
                on = better
        best = max(worth, key=lambda on: worth[on])
        return best if worth[best] > _WORTH_LAUNCHING else None


def mask_of(options: Sequence[Option], names: Collection[str]) -> int:
    return sum(1 << index for index, option in enumerate(options) if option.name in names)


@cache
def _hitting_sets(causes: tuple[int, ...]) -> list[int]:
    """The minimal sets of options whose removal breaks every cause."""
    sets = {0}
    for cause in causes:
        sets = {off if off & cause else off | bit for off in sets for bit in members(cause)}
        sets = set(sorted(sets, key=int.bit_count)[:64])
    return [off for off in sets if not any(other != off and other & off == other for other in sets)]
