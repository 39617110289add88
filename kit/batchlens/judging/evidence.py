"""Error rates that hold under early stopping, and when whole bursts fail together."""

from collections.abc import Iterable, Sequence
from math import ceil, log

import numpy as np

# Half of the 1% goes to the bound on the solo runs' own rate of signs.
CONVICTION = 200.0
_STAKES = np.array([0.9, 0.5, 0.2, 0.05, 0.005, 0.0005])


def upper_bound(hits: float, total: float, confidence: float = 0.95) -> float:
    """The exact (Clopper-Pearson) upper bound of a rate."""
    if hits >= total:
        return 1.0
    if not hits:
        return float(1 - (1 - confidence) ** (1 / total))
    from scipy.special import betaincinv  # slow to import, and a clean run never needs it

    return float(betaincinv(hits + 1, total - hits, confidence))


def outputs_to_rule_out(rate: float) -> int:
    return ceil(log(0.05) / log(1 - rate))


def strength_of_evidence(bursts: Iterable[Sequence[float]]) -> float:
    """An e-value against "healthy", from each burst's scores: 1/chance for a flagged output, 0 for any other.

    A healthy output's score averages at most 1, so a burst's mean does too, however its outputs hang together.
    Betting a share of one's wealth on each burst is then a losing game, and by Ville's inequality the wealth
    ever reaches x with probability at most 1/x, whenever one looks.
    """
    means = np.array([sum(scores) / len(scores) for scores in bursts if scores])
    wealth = np.log1p(_STAKES[:, None] * (means - 1)).sum(1)
    return float(np.exp(np.minimum(wealth, 500)).mean())
