"""All that is known of one output, gathered in the course of one judgement."""

from dataclasses import dataclass, field

from ..records import Output, Reading
from ..words import Way
from .evidence import Evidence
from .solo import Comparison


@dataclass
class Dossier:
    output: Output
    signs: list[Evidence]  # that it shows by itself
    comparison: Comparison | None  # with its solo run
    reading: Reading | None  # its own, or else the comparison's
    by_margin: Evidence | None = None
    doubtful: bool = False  # its margins neither convict nor clear it
    evidence: list[Evidence] = field(default_factory=list)  # all but the margins', weighed

    @property
    def is_reference(self) -> bool:
        """The first solo run of a prompt, which the others are held to."""
        return self.output.solo and self.comparison is None

    @property
    def identical(self) -> bool:
        return self.comparison is not None and self.comparison.identical

    @property
    def leaves_solo_at(self) -> int | None:
        return self.comparison.at if self.comparison else None

    @property
    def reread(self) -> bool:
        return self.reading is not None and self.reading.way is not Way.SOLO

    @property
    def margins_are_small(self) -> bool:
        return self.by_margin is None and not self.doubtful

    @property
    def vouched_for(self) -> bool:
        """The idle server would have written all of this text, give or take near ties."""
        reading = self.reading
        if reading is None or not reading.whole or not self.margins_are_small:
            return False
        # Without logprobs, the one wrong token that starts a loop looks like any harmless disagreement.
        return reading.way is not Way.RESUME_TEXT or not reading.expected

    @property
    def settled(self) -> bool:
        """Whether asking the idle server would add nothing."""
        if self.is_reference or self.output.failure:
            return True
        if self.output.error:
            return not self.signs or self.comparison is not None
        if self.reading and not self.reading.from_start:  # windows only screen
            return not self.evidence and self.margins_are_small
        if not self.evidence or self.by_margin:
            return True
        return self.identical or self.leaves_solo_at is not None
