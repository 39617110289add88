"""The solo runs of a run, prompt by prompt and as a group."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import cache

from ..records import Output
from ..words import Symptom
from .evidence import STRONG, WEAK, Evidence, upper_bound
from .solo import cut_before

MIN_GROUP = 5
_GARBAGE = (Symptom.FLOOD, Symptom.SOUP, Symptom.SPECIAL_TOKENS)
_WRONG_IF_USUAL = (Symptom.LOOP, Symptom.FAILED_CHECK, Symptom.EARLY_STOP)


def is_garbage(sign: Evidence) -> bool:
    """A healthy model writes this only when it is asked to."""
    return sign.symptom in _GARBAGE and is_blatant(sign)


def is_blatant(sign: Evidence) -> bool:
    """Enough of these among the solo runs show a server that is broken even alone."""
    return sign.symptom in (*_GARBAGE, *_WRONG_IF_USUAL) and sign.chance <= STRONG and not sign.may_be_style


class SoloRuns:
    def __init__(self, outputs: Sequence[Output], signs_of: Callable[[Output], list[Evidence]]) -> None:
        self._by_prompt: dict[str | None, list[Output]] = defaultdict(list)
        self.group: list[Output] = []  # a greedy prompt's second solo run is no second sample
        for solo in outputs:
            if solo.solo and not solo.error:
                if solo.key is None or solo.temperature or solo.key not in self._by_prompt:
                    self.group.append(solo)
                self._by_prompt[solo.key].append(solo)
        self._by_prompt.pop(None, None)
        self.refused = {output.key for output in outputs if output.solo and output.error}
        # A damaged server or cache can repeat its garbage alone, and that must not make it usual.
        shown = [sign for solo in self.group for sign in signs_of(solo) if not (solo.after_load and is_garbage(sign))]
        self.shown = Counter(sign.symptom for sign in shown)
        self.rate_bound = cache(lambda symptom: upper_bound(self.shown[symptom], len(self.group), 0.995))
        self.broken_alone = self._broken_alone(signs_of)
        self._lengths = sorted(len(solo.body) for solo in self.group)
        self._all_stop = all(solo.ends_itself for solo in self.group)

    def _broken_alone(self, signs_of: Callable[[Output], list[Evidence]]) -> set[Symptom]:
        """The symptoms that the solo runs show more often than a weak model explains."""
        solos = [solo for solo in self.group if not solo.after_load and not solo.ignore_eos]
        plain = [{sign.symptom for sign in signs_of(solo) if is_blatant(sign)} for solo in solos]
        for symptoms, share in ((set(_GARBAGE), 0.1), ({*_GARBAGE, *_WRONG_IF_USUAL}, 0.5)):
            if sum(bool(shown & symptoms) for shown in plain) >= max(2, share * len(solos)):
                return symptoms
        return set()

    def is_habit(self, sign: Evidence) -> bool:
        """Whether this is how the server answers anyway."""
        return not is_blatant(sign) and self.shown[sign.symptom] > len(self.group) / 2

    def reference(self, output: Output) -> Output | None:
        """The solo run to compare with: the first, unless a later one reaches further into a loaded output."""
        runs = self._by_prompt.get(output.key)
        if not runs or runs[0] is output:
            return None
        if output.solo:
            return runs[0]
        return next((solo for solo in runs if not cut_before(solo, output)), runs[0])

    def signs_beside(self, output: Output) -> Iterator[Evidence]:
        """How an output that cannot be followed token by token stands out from the group."""
        if len(self.group) < MIN_GROUP:
            return
        size, usual = len(output.body), self._lengths[len(self._lengths) // 20]
        if size < usual / 2 and output.finish_reason not in ("length", "content_filter") and not output.refusal:
            reason = f"it has {size} characters, and the solo runs have {usual} or more"
            yield Evidence(Symptom.EARLY_STOP, reason, size, WEAK)
        if self._all_stop and output.finish_reason == "length":
            yield Evidence(Symptom.NEVER_STOPS, "it runs into the limit, and no solo run does", size, WEAK)
