"""How much a clean trial is worth, from the fault's measured rate."""

from collections.abc import Iterable, Sequence

import numpy as np

from ..records import Burst

# A burst is struck with some probability, and a struck burst damages each request at some rate.
_STRUCK = np.array([1, 0.8, 0.6, 0.4, 0.25, 0.12, 0.05])[:, None]
_RATES = np.geomspace(0.001, 0.99, 48)
_PRIOR = np.log(np.outer([0.7, 0.05, 0.05, 0.05, 0.05, 0.05, 0.05], np.full(len(_RATES), 1 / len(_RATES))))
_TWO_RATES = 0.04
# Under other options the same fault may be much rarer.
_RARER, _RARER_PRIOR = 0.25, 0.02


def _log_likelihood(bursts: Iterable[Burst], fluent: bool, cascades: bool) -> np.ndarray:
    total = np.zeros(_PRIOR.shape)
    for burst in bursts:
        # A trial stops at its first hit, and what it left unread then is no sign of a low rate.
        seen = burst.examined(fluent)
        if cascades and burst.damaged:
            total += np.log(_STRUCK * (1 - (1 - _RATES) ** max(1, seen)))
            continue
        spared = (1 - _RATES) ** max(0, seen - burst.damaged)
        hit = burst.damaged * np.log(_RATES) + np.log(_STRUCK * spared + 1e-300)
        total += hit if burst.damaged else np.log(1 - _STRUCK + _STRUCK * spared + 1e-300)
    return total


class Rate:
    def __init__(self, *failing_trials: Sequence[Burst], fluent: bool = False, cascades: bool = False) -> None:
        """Where the trials fall into two groups, as two causes make them, this is the rate of the rarer.

        A fault that `cascades`, as a crash does, takes a whole burst with it. So the burst shows one hit, at least.
        """

        def share(bursts: Sequence[Burst]) -> float:
            return sum(b.damaged for b in bursts) / (sum(b.read if fluent else b.size for b in bursts) or 1)

        rarest_first = sorted(failing_trials, key=share)
        pooled = np.cumsum([_log_likelihood(trial, fluent, cascades) for trial in rarest_first or [()]], axis=0)
        others = np.logaddexp.reduce((_PRIOR + pooled[-1] - pooled).reshape(len(pooled), -1), axis=1)
        others[:-1] += np.log(_TWO_RATES / len(pooled))
        log_weight = np.logaddexp.reduce(_PRIOR + pooled + others[:, None, None])
        weight = np.exp(log_weight - log_weight.max())
        self.weight = weight / weight.sum()

    def miss(self, exposed: Sequence[float]) -> float:
        """The probability that bursts with these many exposed outputs are all clean although the fault is there."""
        counts = np.array(exposed)[:, None, None]

        def at(rates: np.ndarray) -> float:
            return float((self.weight * (1 - _STRUCK + _STRUCK * (1 - rates) ** counts).prod(0)).sum())

        return (1 - _RARER_PRIOR) * at(_RATES) + _RARER_PRIOR * at(_RATES * _RARER)
