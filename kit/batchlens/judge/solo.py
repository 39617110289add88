"""An output beside a solo run: the last resort, a re-read that starts at the first token and ends at a difference."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from ..records import Output, Reading
from ..words import Symptom, Way
from .continuation import Continuation, encoded, follows_logprobs, shared_length
from .evidence import STRONG, Evidence

CUT_MID_SENTENCE, AT_A_PAUSE = 1e-4, 0.25  # a pause is where a near tie with the end token is likeliest
AFTER_DRIFT = 0.1  # how often a text that has drifted may look like that by chance
SENTENCE_END = re.compile(r"""[.!?:;。！？：؟।…\n`|}\]*]["'”’)）」]*\s*$""")


@dataclass(frozen=True)
class Comparison:
    solo: Output
    at: int | None  # the first difference; None where they agree as far as both were allowed to go
    reading: Reading
    explained: bool = False  # the solo run's logprobs give the difference a margin

    @property
    def identical(self) -> bool:
        return self.at is None and self.reading.to_end


def cut_before(one: Output, other: Output) -> bool:
    """Whether one output ended only because it was allowed fewer tokens than the other."""
    if one.max_tokens and other.max_tokens:
        return one.max_tokens < other.max_tokens and one.finish_reason in ("length", None)
    return one.finish_reason == "length" and len(one.body) < len(other.body) - 30


def vouches_for(sound: Output, output: Output) -> bool:
    """Whether an output is the same as a sound one, to its own end."""
    if cut_before(output, sound):
        start = output.body.rstrip("\ufffd")  # max_tokens can cut a character in two
        return len(start) >= output.tokens - 1 and sound.body.startswith(start)
    return output.body == sound.body


class SoloRun:
    def __init__(self, solo: Output) -> None:
        self.solo = solo
        written = Continuation(solo)
        self.written = written if written.places and follows_logprobs(solo) and not written.overruled else None
        places = written.places if self.written else []
        self.leads = [round(place.lead, 3) for place in places]
        self.starts = [len(written.text[: place.start].decode(errors="ignore")) for place in places]

    def compare(self, output: Output) -> Comparison:
        solo, body = self.solo, output.body
        at = shared_length(body, solo.body)
        byte = len(encoded(body[:at]))
        held = self.written.index_at(byte) if self.written else 0
        share = at / len(body) if body else 1.0
        same = vouches_for(solo, output)
        if same or cut_before(solo, output) and at >= len(solo.body.rstrip("\ufffd")):
            reading = Reading(Way.SOLO, self.starts[:held], self.leads[:held], share=share, to_end=same)
            return Comparison(solo, None, reading)
        flip = (
            self.written.flip(encoded(body), byte, output.stop_strings)
            if self.written and not output.temperature
            else None
        )
        if flip is None:
            return Comparison(
                solo, at, Reading(Way.SOLO, self.starts[:held], self.leads[:held], {}, share, True, False)
            )
        start = self.starts[flip.index]
        reading = Reading(
            Way.SOLO,
            self.starts[: flip.index + 1],
            [*self.leads[: flip.index], -round(flip.margin, 3)],
            {start: solo.body[start : start + 40]},
            share,
            to_end=flip.token is not None and at == len(body) and output.ends_itself,
        )
        return Comparison(solo, at, reading, explained=flip.token is not None)


def signs_beside(output: Output, solo: Output, at: int) -> Iterator[Evidence]:
    """Signs in how an output leaves its solo run at a character."""
    body, rest, solo_rest = output.body, output.body[at:], solo.body[at:]
    if not rest.strip() and solo_rest.strip():
        yield from stops_short(output, solo_rest, at)
    if solo.ends_itself and output.finish_reason == "length":
        if not solo_rest.strip() or len(body) > 3 * len(solo.body):
            yield Evidence(Symptom.NEVER_STOPS, "it goes on where the solo run stops", len(solo.body), AFTER_DRIFT)
    if len(rest) >= 20 and solo_rest.find(rest[:40], 0, 70) > 0:
        yield Evidence(Symptom.DROPPED_WORDS, "it skips part of the solo run and then rejoins it", at, AFTER_DRIFT)
    extra = rest.find(solo_rest[:20], 0, 50) if len(solo_rest) >= 20 else 0
    if extra > 1 and body.endswith(rest[:extra], 0, at):
        yield Evidence(Symptom.DOUBLED_WORDS, f"{rest[:extra].strip()!r} is written twice", at, STRONG)


def stops_short(output: Output, solo_rest: str, at: int) -> Iterator[Evidence]:
    if output.finish_reason == "length" and len(solo_rest) > 30:
        reason = "its text ends where the solo run goes on, yet its tokens ran to the limit"
        yield Evidence(Symptom.SPECIAL_TOKENS, reason, at, CUT_MID_SENTENCE, of_text=False)
    a_few_words = len(output.body) < 24 and len(solo_rest) < 60  # as "Positive" beside "Positive sentiment"
    if a_few_words or output.finish_reason in ("length", "content_filter"):
        return
    if SENTENCE_END.search(output.body[-12:]) or solo_rest.lstrip(" ").startswith("\n") or len(solo_rest.strip()) <= 2:
        yield Evidence(Symptom.EARLY_STOP, "it stops where the solo run goes on", at, AT_A_PAUSE, ambiguous=True)
    else:
        yield Evidence(Symptom.EARLY_STOP, "it stops in mid-sentence where the solo run goes on", at, CUT_MID_SENTENCE)
