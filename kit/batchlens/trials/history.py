"""All that has happened in one trial, and what it adds up to so far."""

from collections import defaultdict
from collections.abc import Sequence, Set
from dataclasses import replace

from ..judge.continuation import shared_length
from ..judge.solo import vouches_for
from ..judge.verdict import Judge, Judgement
from ..records import Burst, Label, Load, Output, Reading, Request, Traits
from ..servers.protocol import ScriptRun
from ..traffic.shapes import with_lighter
from ..traffic.workload import Workload
from ..words import Extent, Health, Kind, Way

_MOSTLY = 0.8


class History:
    """Only the loop adds to it. `sound` holds outputs that an earlier trial cleared, which need no second reading."""

    def __init__(
        self,
        workload: Workload,
        rule_out: float,
        sound: Sequence[Output] = (),
        onsets: Sequence[int] = (),
        seed: int = 0,
        traits: Traits | None = None,
    ) -> None:
        self.workload, self.rule_out, self.sound, self.seed = workload, rule_out, sound, seed
        self.given_traits = traits  # the sweep's, so that a shape is the same in every trial
        self.traits = traits or Traits()
        self.launch_seconds = 0.0
        self.served = 0  # requests of any kind
        self.outputs: list[Output] = []
        self.readings: dict[int, Reading] = {}
        self.way = Way.SOLO
        self.probes: Sequence[Output] = ()  # the solo runs of the self-test
        self.referee_failed = False
        self.changed = False  # the idle server stopped agreeing with its own solo runs
        self.died_reading = False
        self.dead = False
        self.fatal_shape: str | None = None
        self.script_runs: list[ScriptRun] = []
        self._asked_whole: set[int] = set()
        self._onsets = onsets
        self._sent: list[tuple[Burst, Sequence[Output]]] = []
        self._judge = Judge(rule_out, live=True)
        self._judgement: Judgement | None = None
        self._sound: dict[str | None, list[Output]] = defaultdict(list)
        self._read: dict[str | None, list[Output]] = defaultdict(list)
        self._replies: dict[str, str] = {}
        self._bursts: list[Burst] | None = None
        for output in sound:
            self._sound[output.key].append(output)

    def requests(self, load: Load, number: int) -> list[Request]:
        return self.workload.requests(load, number, self.traits, self._replies)

    @property
    def seconds(self) -> float:
        return (self.outputs[-1].ended or 0) - (self.outputs[0].started or 0)

    def add(self, outputs: Sequence[Output], burst: Burst | None = None) -> None:
        self.outputs += outputs
        self.dead |= any(output.failure for output in outputs)
        if burst:
            self._sent.append((burst, outputs))
            for output in outputs:
                if output.error or output.cancelled:
                    continue
                if output.prompt and not output.added:
                    self._replies.setdefault(output.prompt, output.text)
                if any(vouches_for(sound, output) for sound in self._sound.get(output.key, ())):
                    self.readings[output.id] = Reading(Way.EARLIER)
        self._judgement = None

    def add_reading(self, output: Output, reading: Reading | None, extent: Extent) -> None:
        """None if it could not be read."""
        if extent is Extent.WHOLE:
            self._asked_whole.add(output.id)
        if reading:
            self.readings[output.id] = reading
            self._read[output.key].append(output)
        self._judgement = None

    def void_readings(self) -> None:
        self.readings = {id: reading for id, reading in self.readings.items() if reading.way is Way.EARLIER}
        self.way, self.changed, self._judgement = Way.SOLO, True, None

    def reading_of_twin(self, output: Output, extent: Extent) -> Reading | None:
        """The reading of the same answer to the same prompt, if it goes as far as is asked."""
        for twin in self._read.get(output.key, ()):
            reading = self.readings[twin.id]
            same = (twin.body, twin.finish_reason, twin.tokens) == (output.body, output.finish_reason, output.tokens)
            if (
                same
                and not twin.solo
                and (reading.from_start or extent is Extent.END or extent is Extent.WINDOWS and reading.to_end)
            ):
                return reading
        return None

    def fork(self, output: Output) -> int | None:
        """The character at which an output leaves the likest answer to its prompt that has been read."""
        others = [*self._sound.get(output.key, ()), *self._read.get(output.key, ())]
        return max((shared_length(output.body, other.body) for other in others), default=None)

    @property
    def judgement(self) -> Judgement:
        if self._judgement is None:
            self._judgement, self._bursts = self._judge(self.outputs, self.readings, self.can_reread), None
        return self._judgement

    def can_reread(self, output: Output) -> bool:
        """Whether there is still a whole reading to be had."""
        untried = output.id not in self._asked_whole
        return untried and self.way is not Way.SOLO and not output.solo and not output.error

    @property
    def corrupt(self) -> bool:
        return self.judgement.verdict.kind is Health.CORRUPT

    def label(self, output: Request) -> Label:
        return self.judgement.labels[output.id - 1]

    @property
    def solos(self) -> list[Output]:
        return [output for output in self.outputs if output.solo]

    @property
    def damaged(self) -> list[Output]:
        return [output for output in self.outputs if self.label(output).kind is Kind.CORRUPT]

    @property
    def onsets(self) -> list[int]:
        return [onset for output in self.damaged if (onset := self.label(output).onset) is not None]

    @property
    def fluent(self) -> bool:
        """Whether signs alone would miss a good part of the damage."""
        visible = [self.label(output).visible for output in self.damaged]
        return sum(visible) < _MOSTLY * len(visible)

    @property
    def lingers(self) -> bool:
        """Whether a solo run after the load repeated the damage."""
        return any(output.solo and output.after_load for output in self.damaged)

    @property
    def burst_count(self) -> int:
        return len(self._sent)

    def bursts(self, load: Load | None = None) -> list[Burst]:
        """Those of one load or of all, with their counts as they now stand."""
        if self._judgement is None or self._bursts is None:
            onsets = self._onsets or self.onsets
            labels = self.judgement.labels
            self._bursts = [_counted(burst, outputs, labels, onsets) for burst, outputs in self._sent]
        return [burst for burst in self._bursts if load in (None, burst.load)]

    def outputs_by_burst(self, load: Load) -> list[Sequence[Output]]:
        return [outputs for burst, outputs in self._sent if burst.load == load]

    def load_of(self, output: Output) -> Load:
        assert isinstance(output.burst, int)
        return self._sent[output.burst][0].load

    def served_before_damage(self, shapes: Set[str] = frozenset()) -> int:
        """How many requests came before the first damaged one in a burst that has these shapes."""
        for burst, outputs in self._sent:
            for index, output in enumerate(outputs if with_lighter(burst.load.shapes) >= shapes else ()):
                if self.label(output).kind is Kind.CORRUPT:
                    return burst.served + index
        return self.served

    @property
    def never_batched(self) -> bool:
        return max((burst.batched for burst, _ in self._sent if burst.load.concurrency > 1), default=0) == 1


def _counted(burst: Burst, outputs: Sequence[Output], all_labels: Sequence[Label], onsets: Sequence[int]) -> Burst:
    labels = [all_labels[output.id - 1] for output in outputs if not output.cancelled]
    errors = sum(label.kind is Kind.ERROR for label in labels)
    damaged = sum(label.kind is Kind.CORRUPT for label in labels)
    unsettled = sum(label.unsettled and label.kind is not Kind.ERROR for label in labels)
    known = sum(label.checked and label.evidence == Way.EARLIER for label in labels)
    screened = [burst.load.ends_only and label.tokens_read > 0 and not label.unsettled for label in labels]
    read = sum(seen or _chance_seen(label, onsets) for label, seen in zip(labels, screened, strict=True)) - known
    unread = sum(label.kind is Kind.CANNOT_TELL and label.evidence == "signs" for label in labels)
    return replace(
        burst,
        damaged=damaged,
        errors=errors,
        exposed=_fair_sample(damaged, unsettled, easy=len(labels) - errors - damaged - unsettled),
        read=_fair_sample(read, unread, easy=known),
    )


def _fair_sample(examined: float, left: int, easy: int) -> float:
    """A trial stops at its first hit. To count all that was easy to clear would make the fault look rare."""
    return examined + (easy * examined / (examined + left) if left else easy)


def _chance_seen(label: Label, onsets: Sequence[int]) -> float:
    """That fluent damage would have shown in an output. Past a difference from a solo run, it cannot."""
    if label.checked or label.kind is Kind.CORRUPT:
        return 1
    if label.evidence != Way.SOLO or not onsets:
        return 0
    return sum(onset < label.tokens_read for onset in onsets) / len(onsets)
