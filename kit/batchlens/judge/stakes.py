"""How strongly a run's labels speak against "healthy", and from which concurrency."""

from collections import Counter, defaultdict
from statistics import fmean

from ..records import Label, Output
from ..words import Kind, Way
from .evidence import CLEAR, CONVICTION, STRONG, wealth

Labelled = list[tuple[Output, Label]]
Level = int | None
_LEVEL_CONVICTION = 20.0
_SEVERAL = 3
_WRONG_WORD = 6  # characters
_REREAD = (Way.SCORE, Way.RESUME, Way.RESUME_TEXT)


class Stakes:
    """The e-values. Half is staked on all bursts together, and half on each load, since one may fail alone."""

    def __init__(self, labelled: Labelled) -> None:
        self._labelled = labelled
        counted: set[object] = set()
        bursts = [(_load_of(burst[0][0]), _scores(burst, counted)) for burst in _bursts(labelled)]
        by_load: dict[tuple[Level, str], list[list[float]]] = defaultdict(list)
        for load, scores in bursts:
            by_load[load].append(scores)
        pooled = wealth(scores for (level, _), scores in bursts if level != 1)
        paths = {load: wealth(alike) for load, alike in by_load.items()}
        self._peaks: dict[Level, float] = defaultdict(float)
        for (level, _), path in paths.items():
            self._peaks[level] = max(self._peaks[level], float(path.max()))
        self.evidence = float(pooled[-1] + fmean([path[-1] for path in paths.values()] or [0])) / 2
        peak = max([pooled.max(), *(strength / len(paths) for strength in self._peaks.values())])
        self.convict = peak >= 2 * CONVICTION or self.evidence >= CONVICTION

    def threshold(self) -> Level:
        """The lowest level that is convicted, or that has several damaged outputs and about as large a share."""
        sizes = Counter(output.concurrency for output, _ in self._labelled)
        damaged = _own_damage(self._labelled)
        if not damaged:  # only solo runs after the load are damaged
            return max(filter(None, sizes), default=None)
        convicted = [level for level in damaged if level and self._peaks[level] >= _LEVEL_CONVICTION]
        proven = min(convicted, default=max(damaged, key=lambda level: self._peaks[level]))
        least = damaged[proven] / sizes[proven] / 2
        alike = [level for level in damaged if damaged[level] >= max(_SEVERAL, least * sizes[level])]
        return min(filter(None, [proven, *alike]), default=None)


def _load_of(output: Output) -> tuple[Level, str]:
    return output.concurrency, "" if output.solo else output.shape


def _bursts(labelled: Labelled) -> list[Labelled]:
    members: dict[object, Labelled] = defaultdict(list)
    for output, label in labelled:
        # A solo run with nothing to hold it to is no evidence either way.
        if label.kind is not Kind.ERROR and (not output.solo or label.symptom or label.tokens_read):
            burst = ("alone", output.id) if output.burst is None else output.burst
            members[output.concurrency, burst].append((output, label))
    return list(members.values())


def _scores(burst: Labelled, counted: set[object]) -> list[float]:
    """1/chance for each flagged output, and 0 for any other. A flag that is among the `counted` is left out."""
    scores, strong = [], 0
    spared = set()  # like a flag, a sound answer counts once however many copies of its prompt the burst holds
    for output, label in burst:
        if not label.symptom or label.unsettled:
            spared.add((output.key or output.id, output.body))
            continue
        # One burst can only say so much. Past a quarter of it, flags are saved for when they recur.
        saved = strong >= len(burst) / 4 and label.chance > CLEAR
        if not saved and (trap := _trap(output, label)) not in counted:
            counted.add(trap)
            strong += label.chance <= STRONG
            scores.append(1 / label.chance)
    return scores + [0.0] * len(spared)


def _trap(output: Output, label: Label) -> object:
    """A greedy prompt that falls into the same trap again is no new evidence."""
    if output.key is None or output.temperature or output.error:
        return output.id
    # Harmless drift can lead to the same loop or the same odd ending by many ways, and so at many places.
    place = label.at if label.chance <= CLEAR or label.evidence in _REREAD else None
    return output.key, label.symptom, place, output.body[label.at :][:_WRONG_WORD]


def _own_damage(labelled: Labelled) -> Counter[Level]:
    """Each level's damaged outputs, less what a cache may have kept from a higher one."""
    damaged: Counter[Level] = Counter()
    first_level: dict[object, int] = {}
    for output, label in labelled:
        if label.kind is Kind.CORRUPT and not output.after_load:
            prompt, level = output.key or output.id, output.concurrency or 0
            first_level.setdefault(prompt, level)
            if level >= first_level[prompt]:
                damaged[output.concurrency] += 1
    return damaged
