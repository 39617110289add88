"""The traffic that brings the fault, as facts, and the options that it points to."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from ..records import Burst, Trial
from ..setups.setup import Option
from ..traffic.shapes import SHAPES
from .fault import Fault, measured
from .swept import last_sweep, narrowing

_NO_LUCK = 0.005
LEVEL_MISS = 0.05  # how likely a level that is said to pass may only have been lucky
_POINTED_TO = 4.0  # times as likely a suspect


@dataclass(frozen=True)
class Trigger:
    shapes: list[str]  # that the failing bursts have; none if the workload is enough
    narrowed: bool  # each of them was shown to be needed
    after: int  # requests before which it does not show; 0 if it can show at once
    replayed: bool  # it came back only after all that the sweep had sent before it
    failed: list[int]  # concurrencies
    passed: list[int]  # those that were clean for long enough to say so

    @property
    def names(self) -> list[str]:
        needs_time = self.after or self.replayed
        return [name for name in SHAPES if name in self.shapes or name == "soak" and needs_time]

    @property
    def spares_powers_of_two(self) -> bool:
        above = [level for level in self.passed if level > min(self.failed, default=level)]
        return any(level.bit_count() == 1 for level in above) and all(level.bit_count() > 1 for level in self.failed)


def trigger_of(trials: Sequence[Trial]) -> Trigger | None:
    """None unless the sweep found a fault under load."""
    sweep, fault = last_sweep(trials), measured(trials)
    if not sweep or not fault or fault.load.concurrency == 1:
        return None
    levels: dict[int, list[Burst]] = {}
    for burst in sweep.bursts:
        if sweep.load and burst.load.shape == sweep.load.shape and burst.reaches_past(fault.warm_up):
            levels.setdefault(burst.load.concurrency, []).append(burst)
    failed = sorted(level for level, bursts in levels.items() if any(burst.damaged for burst in bursts))
    search = narrowing(trials)
    return Trigger(
        shapes=[name for name in SHAPES if name in search.load.shapes],
        narrowed=search.done and not fault.lead_in,
        after=fault.warm_up if fault.luck < _NO_LUCK else 0,
        replayed=bool(fault.lead_in),
        failed=failed,
        passed=sorted(level for level in levels if level not in failed and _is_clean(levels[level], fault)),
    )


def _is_clean(bursts: Sequence[Burst], fault: Fault) -> bool:
    return fault.rates[fault.full_loads[0]].miss(list(map(fault.exposed_in, bursts))) <= LEVEL_MISS


def steered(options: Sequence[Option], trigger: Trigger | None) -> list[Option]:
    """The options, with more weight on those that the trigger points to. That orders launches, and proves nothing."""
    pointers = set()
    if trigger and trigger.narrowed:
        pointers = {*trigger.names, *(["padding"] if trigger.spares_powers_of_two else [])}
    return [replace(o, weight=o.weight * _POINTED_TO) if pointers & set(o.pointed_to_by) else o for o in options]
