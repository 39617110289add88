"""What a sign is worth. Would the idle server have shown it too? If not, how often would a healthy server?"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from ..records import Output
from ..words import Symptom, Way
from .dossier import Dossier
from .evidence import CLEAR, STRONG, WEAK, Evidence
from .memo import Memo
from .references import MIN_GROUP, SoloRuns, is_garbage
from .solo import AFTER_DRIFT

_SEVERAL = 3


class Weighing:
    def __init__(self, dossiers: Sequence[Dossier], solos: SoloRuns, memo: Memo) -> None:
        self._solos, self._memo = solos, memo
        # A healthy output shows a sign only after it has drifted, so on a steady server a slight sign says more.
        compared = [d for d in dossiers if d.comparison and not (d.output.solo or d.output.error or _looks_wrong(d))]
        drifted = sum(dossier.leaves_solo_at is not None for dossier in compared)
        self._drifting = max(0.01, (drifted + 1) / (len(compared) + 1))
        garbage = {(sign.symptom, _question(d.output)) for d in dossiers for sign in d.signs if is_garbage(sign)}
        self._garbled = Counter(symptom for symptom, _ in garbage)
        self._questions = len({_question(dossier.output) for dossier in dossiers}) if garbage else 0

    def weighed(self, found: Sequence[Evidence], dossier: Dossier) -> list[Evidence]:
        if dossier.output.error:
            only_under_load = dossier.comparison is not None or len(self._solos.group) >= MIN_GROUP
            return list(found) if dossier.output.failure or only_under_load else []
        if dossier.is_reference:  # it has only its peers to answer to
            broken = [sign for sign in found if sign.symptom in self._solos.broken_alone and sign.chance <= STRONG]
            return [replace(sign, chance=CLEAR) for sign in broken]
        weighed = []
        for sign in found:
            if not _counts(sign, dossier) or self._solos.is_habit(sign):
                continue
            if not self._idle_server_agrees(sign, dossier):
                weighed.append(replace(sign, chance=self._chance(sign, dossier)))
            elif self._may_be_damaged_too(sign, dossier):
                weighed.append(replace(sign, chance=WEAK, reason=f"{sign.reason}, and the idle server agrees"))
        return weighed

    def _idle_server_agrees(self, sign: Evidence, dossier: Dossier) -> bool:
        solo_signs = self._memo.signs(dossier.comparison.solo) if dossier.comparison else []
        return any(own.symptom is sign.symptom for own in solo_signs) or sign.of_text and dossier.vouched_for

    def _may_be_damaged_too(self, sign: Evidence, dossier: Dossier) -> bool:
        """A damaged server or cache agrees with its own garbage. That cannot convict it, and must not clear it."""
        if not is_garbage(sign):
            return False
        if self._garbled[sign.symptom] == self._questions:
            return True
        before_the_load = dossier.comparison is not None and not dossier.comparison.solo.after_load
        past_the_cache = dossier.reading is not None and dossier.reading.way in (Way.SCORE, Way.EARLIER)
        return self._garbled[sign.symptom] >= _SEVERAL and not (before_the_load or past_the_cache)

    def _chance(self, sign: Evidence, dossier: Dossier) -> float:
        """At most how often a healthy output of this server shows a sign."""
        if sign.ambiguous:
            return sign.chance
        chance = self._solos.rate_bound(sign.symptom)
        if self._ceiling_holds(sign, dossier):
            chance = min(chance, sign.chance)
        if dossier.leaves_solo_at is None or dossier.output.temperature:
            return chance
        # Solo runs cannot differ from themselves, so no number of them makes a difference rare.
        chance = max(chance, min(sign.chance, AFTER_DRIFT))
        return max(CLEAR, self._drifting * chance)

    def _ceiling_holds(self, sign: Evidence, dossier: Dossier) -> bool:
        """Whether a sign can be taken to be as rare as it usually is. Otherwise the solo runs' rate is all we have."""
        if sign.symptom in self._solos.shown:
            return False
        if dossier.output.ignore_eos and sign.symptom not in (Symptom.SPECIAL_TOKENS, Symptom.FOREIGN_TEXT):
            return False  # past a hidden end token, a healthy model loops too
        has_a_second_opinion = dossier.reading is not None or len(self._solos.group) >= MIN_GROUP
        return has_a_second_opinion or not sign.may_be_style


def _looks_wrong(dossier: Dossier) -> bool:
    return any(sign.chance < WEAK for sign in dossier.signs)


def _counts(sign: Evidence, dossier: Dossier) -> bool:
    """Small models get answers wrong and wander in circles. Such weak signs count only for lack of a reading."""
    if sign.chance < WEAK:
        return True
    if sign.source:  # it can still say whose text is behind a margin
        return dossier.by_margin is not None
    return not dossier.reread and (dossier.comparison is not None or dossier.output.key is None)


def _question(output: Output) -> object:
    """A prompt, whatever a traffic shape has put in front of it."""
    return output.marker or (output.key or "")[-16:] or output.id
