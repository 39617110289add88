"""Each source's evidence on each output: its margins, its signs, its solo run, and other requests."""

from collections.abc import Iterator, Mapping, Sequence

from ..records import Output, Reading
from ..words import Symptom, Way
from .dossier import Dossier
from .evidence import STRONG, Evidence
from .memo import Memo
from .noise import Noise
from .owners import Owners
from .references import SoloRuns
from .signs import UNFINISHED
from .solo import Comparison, signs_beside, stops_short
from .weighing import Weighing

_DOUBTFUL = 0.05  # the chance under harmless noise, below which an output is not cleared
_WORTH_READING_WHOLE = 3.0  # log odds, in its windows


def gathered(outputs: Sequence[Output], readings: Mapping[int, Reading], memo: Memo) -> tuple[list[Dossier], Noise]:
    solos = SoloRuns(outputs, memo.signs)
    dossiers = [_opened(output, readings.get(output.id), solos, memo) for output in outputs]
    noise = Noise(_noise_samples(dossiers, readings), memo.table)
    for dossier in dossiers:
        _add_margins(dossier, noise, memo)
    sound = {dossier.output.body: dossier.output for dossier in dossiers if _seems_sound(dossier)}
    owners, weighing = Owners(outputs, list(sound.values())), Weighing(dossiers, solos, memo)
    for dossier in dossiers:
        found = list(dossier.signs)
        if not (dossier.is_reference or dossier.identical or dossier.output.error or dossier.output.cancelled):
            found += [*_from_its_end(dossier), *_from_its_length(dossier)]
            found += [*_from_solo_runs(dossier, solos), *_from_others(dossier, owners)]
        dossier.evidence = weighing.weighed(found, dossier)
    return dossiers, noise


def _opened(output: Output, reading: Reading | None, solos: SoloRuns, memo: Memo) -> Dossier:
    if output.cancelled:  # it was sent only to disturb the others
        return Dossier(output, [], None, None)
    solo = solos.reference(output)
    if output.error:
        answered_alone = Comparison(solo, 0, Reading(Way.SOLO, to_end=False)) if solo else None
        fails_alone_too = output.key in solos.refused and not output.failure
        return Dossier(output, [] if fails_alone_too else memo.signs(output), answered_alone, None)
    comparison = memo.comparison(output, solo) if solo else None
    if comparison and (comparison.identical or reading is None):
        reading = comparison.reading
    return Dossier(output, memo.signs(output), comparison, reading)


def _noise_samples(dossiers: Sequence[Dossier], readings: Mapping[int, Reading]) -> Iterator[tuple[Output, Reading]]:
    for dossier in dossiers:
        reading = readings.get(dossier.output.id)
        if dossier.comparison and dossier.identical and not dossier.comparison.reading.leads:
            # It is the same as its solo run, so it held every near tie of that run's reading.
            reading = reading or readings.get(dossier.comparison.solo.id)
        if reading := reading or dossier.reading:
            yield dossier.output, reading


def _seems_sound(dossier: Dossier) -> bool:
    checked = dossier.reading.to_end if dossier.reading else dossier.output.solo
    return checked and not dossier.by_margin and not dossier.output.error


def _add_margins(dossier: Dossier, noise: Noise, memo: Memo) -> None:
    output, reading = dossier.output, dossier.reading
    if reading is None or not reading.expected:
        return
    if output.solo and not reading.from_start:
        return  # the self-test, which calibrates the noise and has been passed
    possible = memo.surprise(reading, noise.possible(output, reading))
    if possible.chance <= STRONG and possible.index is not None:
        dossier.by_margin = _wrong_token(output, reading, possible.index, possible.chance)
    harmless = memo.surprise(reading, noise.harmless(output, reading))
    dossier.doubtful = harmless.chance < _DOUBTFUL if reading.from_start else harmless.odds > _WORTH_READING_WHOLE


def _wrong_token(output: Output, reading: Reading, index: int, chance: float) -> Evidence:
    at = reading.starts[index]
    if reading.way is Way.RESUME_TEXT:
        reason = f"the idle server disagrees with {len(reading.expected)} of {len(reading.leads)} words"
    else:
        reason = f"the idle server rates a token {-reading.leads[index]:.2f} nats behind its best"
    if not output.body[at:].strip() and output.ends_itself:
        return Evidence(Symptom.EARLY_STOP, f"it ends too soon: {reason}", at, chance)
    if not reading.expected.get(at):
        return Evidence(Symptom.NEVER_STOPS, f"it goes on past its end: {reason}", at, chance)
    return Evidence(Symptom.WRONG_TOKENS, reason, at, chance)


def _from_its_end(dossier: Dossier) -> Iterator[Evidence]:
    """Without logprobs an early stop is one disagreement, like any drift. So it is judged by where it stops."""
    output, reading = dossier.output, dossier.reading
    if reading and reading.way is Way.RESUME_TEXT and (further := reading.expected.get(len(output.body))):
        yield from stops_short(output, further, len(output.body))


def _from_its_length(dossier: Dossier) -> Iterator[Evidence]:
    """A text much shorter than the tokens that it is said to have. The idle server's figure is an estimate."""
    output, length = dossier.output, dossier.reading.length if dossier.reading else None
    said = output.counted_tokens or (output.max_tokens if output.finish_reason == "length" else None)
    if said and length is not None and said > 1.4 * length + 8:
        reason = f"it is said to have {said} tokens, but its text has about {length}"
        yield Evidence(Symptom.SPECIAL_TOKENS, reason, len(output.body), UNFINISHED, of_text=False)


def _from_solo_runs(dossier: Dossier, solos: SoloRuns) -> Iterator[Evidence]:
    output, at = dossier.output, dossier.leaves_solo_at
    if output.temperature or output.key is None:
        yield from () if dossier.reread else solos.signs_beside(output)
    elif dossier.comparison and at is not None and not _leaves_at_a_near_tie(dossier):
        yield from signs_beside(output, dossier.comparison.solo, at)


def _leaves_at_a_near_tie(dossier: Dossier) -> bool:
    return dossier.comparison is not None and dossier.comparison.explained and dossier.margins_are_small


def _from_others(dossier: Dossier, owners: Owners) -> Iterator[Evidence]:
    owner, astray = owners.by_marker(dossier.output), _goes_astray_at(dossier)
    # Answers in a set form are few, so one near tie can turn one into another.
    in_a_form = any((dossier.output.fields or {}).get(name) for name in ("tools", "response_format"))
    if owner is None and astray is not None and not in_a_form:
        owner = owners.by_text(dossier.output, astray)
    if owner:
        yield owner


def _goes_astray_at(dossier: Dossier) -> int | None:
    if dossier.by_margin:
        return dossier.by_margin.at
    if dossier.reread or _leaves_at_a_near_tie(dossier):
        return None
    return dossier.leaves_solo_at
