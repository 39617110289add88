"""Telling a server's noise from damage, by the margins of its tokens.

Noise of scale s overturns a lead of m nats with probability logistic(-m / s). Each token that was read is a sample of
that law, the near ties that held included. Damage is a stretch of tokens that a much wider scale explains better.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from math import exp

import numpy as np
from numpy.typing import NDArray

from ..records import Reading
from ..words import Way
from .evidence import CLEAR, STRONG

Floats = NDArray[np.float64]


@dataclass(frozen=True)
class Scales:
    harmless: float  # any server may be this noisy, at any batch size and in any replica
    widest: float  # no healthy server is noisier
    spread: float  # a healthy output can be this much noisier than its peers
    damage: float  # damage is at least this many times as wide as the noise


# A little over an 8-bit cache's noise, and twice a 4-bit one's.
NATS = Scales(harmless=0.08, widest=0.45, spread=1.25, damage=3)
# Every lead is 1 here, so these scales stand for 6% and 20% of words disagreeing.
WORDS = Scales(harmless=0.36, widest=0.72, spread=1.1, damage=1.8)

NOISE_ENDS = 7  # scales. Noise overturns one lead in a thousand of that size
_GRID = np.geomspace(0.004, 4, 73)
_DAMAGED_SHARES = np.array([0.001, 0.03, 0.1, 0.3, 0.6])[:, None, None]
STRETCH = 32  # tokens
_LIKELIHOOD_DROP = 2.7  # a one-sided 99% bound
# Real noise has outliers. A token with a margin of m is taken to come once in e ** (9 + m), whatever the scale.
_OUTLIER = 9
_REPRODUCED, _FEWEST_TOKENS = 0.7, 3


@dataclass(frozen=True)
class Surprise:
    """The stretch of a reading that noise explains worst."""

    odds: float = 0.0  # the log of how much better damage explains it
    chance: float = 1.0  # that noise gives such a stretch anywhere in the reading
    index: int | None = None  # of the first token that went wrong


def scales_of(way: Way) -> Scales:
    return WORDS if way is Way.RESUME_TEXT else NATS


def _log_chances(leads: Floats, scale: float | Floats) -> Floats:
    return -np.logaddexp(0, -leads / scale)


def surprise(reading: Reading, scale: float) -> Surprise:
    """Each token adds the log of how much likelier it is under damage than under noise.

    At a scale of 0.1, a margin of 0.6 nats adds about 4, a near tie that held takes off about 0.2, and a sure token
    adds nothing. So three such margins close together give odds of 12, which noise reaches once in e ** 12 tokens.
    """
    if min(reading.leads, default=0) >= 0:
        return Surprise()
    leads = np.array(reading.leads)
    odds = _log_chances(leads, scale * scales_of(reading.way).damage) - _log_chances(leads, scale)
    total = np.minimum(odds, _OUTLIER - leads).cumsum()
    # For each token, the odds of the best stretch that ends there.
    stretches = total - np.minimum.accumulate(np.minimum(total, 0))
    chance = len(leads) * exp(-stretches.max())
    # The earliest stretch that counts, not the worst, holds the onset.
    end = int(np.argmax(stretches >= min(stretches.max(), _OUTLIER)))
    start = max(np.flatnonzero(stretches[:end] <= 0), default=-1) + 1
    overturned = -leads[start : end + 1]
    # A harmless flip just before the damage is part of the stretch too.
    first = int(np.argmax(overturned >= min(overturned.max(), 4 * scale)))
    return Surprise(float(stretches.max()), min(1.0, max(CLEAR, chance)), int(start + first))


def stretch_table(reading: Reading) -> Floats:
    """For each stretch of a reading, its log likelihood under each scale."""
    chances = _log_chances(np.array(reading.leads)[:, None], _GRID)
    return np.add.reduceat(chances, np.arange(0, len(chances), STRETCH))


def fitted_noise(tables: Sequence[Floats], scales: Scales) -> float:
    """The upper bound of the noise's scale.

    Each candidate scale is tried as a mixture: most stretches have that scale, and some share has a much wider one.
    So if ten stretches have margins near 0.05 and three have margins near 2, the three do not widen the answer.
    """
    if not tables:
        return scales.widest
    table = np.concatenate(tables)
    likelihood = np.exp(table - table.max(1, keepdims=True))
    candidates = _GRID[: np.searchsorted(_GRID, scales.widest) + 1]
    wider = _GRID[:, None] >= candidates * scales.damage
    damaged = likelihood @ (wider / wider.sum(0))
    mixed = (1 - _DAMAGED_SHARES) * likelihood[:, : len(candidates)] + _DAMAGED_SHARES * damaged
    profile = np.log(mixed + 1e-300).sum(1).max(0)
    return float(candidates[profile >= profile.max() - _LIKELIHOOD_DROP].max())


def reproduces(readings: Sequence[Reading], fewest: int = _FEWEST_TOKENS) -> bool:
    """The self-test: whether a way of re-reading agrees with what the same server wrote alone."""
    leads = [lead for reading in readings for lead in reading.leads]
    if len(leads) < fewest or sum(lead >= 0 for lead in leads) < _REPRODUCED * len(leads):
        return False
    return all(surprise(reading, scales_of(reading.way).widest).chance > STRONG for reading in readings)
