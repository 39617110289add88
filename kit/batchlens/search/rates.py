"""How much a clean trial is worth, from the fault's measured rate."""

from collections.abc import Iterable, Sequence

import numpy as np

from ..records import Burst

# A burst is struck with some probability, and a struck burst damages each request at some rate.
_STRUCK = np.array([1, 0.8, 0.6, 0.4, 0.25, 0.12, 0.05])[:, None]
_STRUCK_PRIOR = np.array([0.7, 0.05, 0.05, 0.05, 0.05, 0.05, 0.05])[:, None]
_RATES = np.geomspace(0.005, 0.99, 40)
# Under other options the same fault may be much rarer.
_RARER, _RARER_PRIOR = 0.25, 0.04


class Rate:
    def __init__(self, failing_bursts: Iterable[Burst]) -> None:
        log_weight = np.log(_STRUCK_PRIOR) + np.zeros_like(_RATES)
        for burst in failing_bursts:
            spared = (1 - _RATES) ** max(0, burst.exposed - burst.damaged)
            if burst.damaged:
                log_weight += np.log(_STRUCK) + burst.damaged * np.log(_RATES) + np.log(spared + 1e-300)
            else:
                log_weight += np.log(1 - _STRUCK + _STRUCK * spared + 1e-300)
        weight = np.exp(log_weight - log_weight.max())
        self.weight = weight / weight.sum()

    def miss(self, exposed: Sequence[float]) -> float:
        """The probability that bursts with these many exposed outputs are all clean although the fault is there."""
        counts = np.array(exposed)[:, None, None]

        def at(rates: np.ndarray) -> float:
            return float((self.weight * (1 - _STRUCK + _STRUCK * (1 - rates) ** counts).prod(0)).sum())

        return (1 - _RARER_PRIOR) * at(_RATES) + _RARER_PRIOR * at(_RATES * _RARER)
