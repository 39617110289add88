"""What could explain the trials so far. A hypothesis is a few causes, and a set of options is a bit mask."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations
from math import comb, log

import numpy as np
from numpy.typing import NDArray

Masks = NDArray[np.int64]
Floats = NDArray[np.float64]

NEVER = 1 << 62  # pads a hypothesis with a cause that no setup holds
MAX_CAUSES = 6
# Each further option in a cause, and each further cause, is this much less likely.
_LARGER, _FURTHER, _NO_OPTION = 0.3, 0.25, 0.03
_DORMANT = 0.005  # a fault can lie dormant for a whole launch, however many bursts it gets
_CAUSES_KEPT, _PARENTS_KEPT, _KEPT = 700, 150, 2500


@dataclass(frozen=True)
class Observation:
    on: int
    corrupt: bool | None  # None where the trial was unresolved
    miss: float = 0.0  # the probability of a clean result although a cause is on
    false_alarm: float = 0.002
    full: bool = False  # run at full length and in full number
    healthy: bool = False
    ran: bool = False  # it ran as given, so being unresolved says nothing of what its options need
    as_a_trial: bool = True  # under the traffic that the clean trials had, which the sweep was not


def members(mask: int) -> list[int]:
    return [1 << index for index in range(mask.bit_length()) if mask >> index & 1]


def _candidate_causes(count: int, corrupt: list[int]) -> Masks:
    bits = [1 << index for index in range(count)]
    causes = {sum(chosen) for size in range(4) for chosen in combinations(bits, size)}
    # Larger causes are too many to list, so they are drawn from the setups that failed.
    common = (1 << count) - 1
    for on in corrupt:
        common &= on
    for on in {common, *corrupt, *(one & other for one, other in combinations(corrupt, 2))}:
        causes |= {on, *(on ^ bit for bit in members(on))}
    for on in [common, *sorted(corrupt, key=int.bit_count)[:2]]:
        for size in (4, 5, 6):
            if comb(on.bit_count(), size) <= 2000:
                causes |= set(map(sum, combinations(members(on), size)))
    return np.array(sorted(causes), np.int64)


def _log_prior(causes: Masks, weights: Sequence[float]) -> Floats:
    count = len(weights)
    holds = (causes[:, None] >> np.arange(count) & 1).astype(float)
    by_size = [log(_NO_OPTION)] + [
        # The floor keeps a cause of many options within reach of the evidence.
        log(max((1 - _LARGER) * _LARGER ** (size - 1), 1e-3) / comb(count, size))
        for size in range(1, count + 1)
    ]
    return np.asarray(
        np.array(by_size)[holds.sum(1).astype(int)] + holds @ np.log(np.array(weights) / np.mean(weights))
    )


def _with_needs(causes: Masks, needs: Sequence[int]) -> Masks:
    for index, needed in enumerate(needs):
        causes = causes | (causes >> index & 1) * needed if needed else causes
    return causes


def _best(scores: Floats, count: int) -> NDArray[np.intp]:
    return np.argpartition(-scores, count)[:count] if len(scores) > count else np.arange(len(scores))


def posterior(weights: Sequence[float], needs: Sequence[int], seen: Sequence[Observation]) -> tuple[Masks, Floats]:
    """The likeliest hypotheses, best first, as rows of causes, with their probabilities. A beam search."""
    seen = [observation for observation in seen if observation.corrupt is not None]
    causes = _candidate_causes(len(weights), [o.on for o in seen if o.corrupt])
    for index, needed in enumerate(needs):
        # What an option needs is always on with it, and is not named as part of its cause.
        causes = causes[(causes >> index & 1 == 0) | (causes & needed == 0)]
    prior = _log_prior(causes, weights)
    fires = (causes[:, None] & ~np.array([o.on for o in seen], np.int64) == 0).astype(float)
    # What each trial adds to a hypothesis that predicts its failure.
    gain = np.array([-log(o.false_alarm) if o.corrupt else log(min(1, o.miss + _DORMANT)) for o in seen])
    # A cause may explain only some of the failures, so the beam forgives the ones that it leaves.
    lenient = np.where(gain > 0, 1.0, gain)
    rows, scores = [causes[:, None]], [prior + fires @ gain]
    kept = _best(np.where(causes == 0, -np.inf, prior + fires @ lenient), min(_CAUSES_KEPT, len(causes) - 1))
    causes, prior, fires = causes[kept], prior[kept], fires[kept]
    parents, parent_prior, parent_fires = causes[:, None], prior, fires
    for size in range(2, MAX_CAUSES + 1):
        beam = _best(parent_prior + parent_fires @ lenient, _PARENTS_KEPT)
        parents, parent_prior, parent_fires = parents[beam], parent_prior[beam], parent_fires[beam]
        joint_prior = parent_prior[:, None] + prior + log(_FURTHER * size)
        # A cause that holds another, with what it needs, adds nothing to it.
        old, new = _with_needs(parents, needs)[:, :, None], _with_needs(causes, needs)
        joint_prior[((old & new == new) | (old & new == old)).any(1)] = -np.inf
        picks = []
        for worth, count in ((gain, 2 * _KEPT), (lenient, 4 * _PARENTS_KEPT)):
            joint = joint_prior + (parent_fires @ worth)[:, None] + ((1 - parent_fires) * worth) @ fires.T
            picks.append(_best(joint.ravel(), count))
        picked = np.concatenate(picks)
        parent, added = np.unravel_index(picked[np.isfinite(joint_prior.ravel()[picked])], joint_prior.shape)
        if not len(parent):
            break
        parents, first = np.unique(np.sort(np.column_stack([parents[parent], causes[added]])), True, axis=0)
        parent, added = parent[first], added[first]
        parent_prior, parent_fires = joint_prior[parent, added], np.maximum(parent_fires[parent], fires[added])
        rows.append(parents)
        scores.append(parent_prior + parent_fires @ gain)
        if scores[-1].max() < max(s.max() for s in scores) - 9:
            break
    table = np.concatenate([np.pad(r, ((0, 0), (0, len(rows) - r.shape[1])), constant_values=NEVER) for r in rows])
    score = np.concatenate(scores)
    order = np.argsort(-score, kind="stable")[:_KEPT]
    probability = np.exp(score[order] - score.max())
    return table[order], probability / probability.sum()
