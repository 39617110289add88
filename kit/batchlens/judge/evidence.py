"""Error rates that hold under early stopping, and when whole bursts fail together."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from math import ceil, log

import numpy as np
from numpy.typing import NDArray
lazy from scipy.special import betaincinv

from ..words import Symptom

# Ceilings on how often a healthy server gives a piece of evidence. They are assumptions, which the benchmark checks.
CLEAR, STRONG, WEAK = 1e-6, 5e-3, 1.0
# Half of the 1% goes to the bound on the solo runs' own rate of signs.
CONVICTION = 200.0
_STAKES = np.array([0.9, 0.5, 0.2, 0.05, 0.005, 0.0005])


@dataclass(frozen=True)
class Evidence:
    """One reason to think that an output is damaged."""

    symptom: Symptom
    reason: str
    at: int
    chance: float  # a weak one has no ceiling of its own, and gets one from the solo runs
    may_be_style: bool = False  # a healthy model can write this way throughout, which only the idle server would show
    of_text: bool = True  # else of the stream, about which re-reading the text says nothing
    ambiguous: bool = False  # a harmless near tie gives this easily, however steady the server
    source: int | None = None  # the id of the request that the text belongs to


def upper_bound(hits: float, total: float, confidence: float = 0.95) -> float:
    """The exact (Clopper-Pearson) upper bound of a rate."""
    if hits >= total:
        return 1.0
    if not hits:
        return float(1 - (1 - confidence) ** (1 / total))
    return float(betaincinv(hits + 1, total - hits, confidence))


def outputs_to_rule_out(rate: float) -> int:
    return ceil(log(0.05) / log(1 - rate))


def wealth(bursts: Iterable[Sequence[float]]) -> NDArray[np.float64]:
    """An e-value against "healthy" after each burst, from its scores: 1/chance for a flagged output, else 0.

    A healthy output's score averages at most 1, so a burst's mean does too, however its outputs hang together.
    Betting a share of one's wealth on each burst is then a losing game, and by Ville's inequality the wealth
    ever reaches x with probability at most 1/x, whenever one looks.
    """
    means = np.array([1.0] + [sum(scores) / len(scores) for scores in bursts if scores])
    by_stake = np.log1p(_STAKES[:, None] * (means - 1)).cumsum(1)
    return np.asarray(np.exp(np.minimum(by_stake, 500)).mean(0))
