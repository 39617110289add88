"""Searching with hints: trials that were entered by hand, or that may be out of date. They steer and prove nothing."""

from collections.abc import Sequence
from dataclasses import replace

from ..records import Trial
from ..setups.setup import Option
from ..words import Outcome, Purpose
from .observations import hinted, observations
from .planner import PROOF_MISS, Answer, Planner, Step, mask_of
from .swept import since_the_sweep
from .trigger import steered, trigger_of

_CLEAN_IN_A_ROW = 4


class Search:
    def __init__(
        self, options: Sequence[Option], trials: Sequence[Trial], hints: Sequence[Trial], trust_by_hand: bool
    ) -> None:
        if not trust_by_hand:
            hints = [*hints, *(trial for trial in trials if trial.purpose is Purpose.BY_HAND)]
            trials = [trial for trial in trials if trial.purpose is not Purpose.BY_HAND]
        options, seen = steered(options, trigger_of(trials)), observations(options, trials)
        controls = [trial.outcome for trial in since_the_sweep(trials, Purpose.CONTROL)]
        self._passed_controls, self._lost_controls = controls.count(Outcome.CLEAN), controls.count(Outcome.UNRESOLVED)
        self._nothing_failed = not any(one.corrupt and one.as_a_trial for one in seen)
        self._clean = sum(one.corrupt is False for one in seen)
        self._proof = Planner(options, seen)
        self._launched = {frozenset(trial.off) for trial in trials}
        # A launch overrules every hint about its own setup, and a later hint overrules an earlier one.
        latest = {frozenset(hint.off): hint for hint in hints if hint.outcome is not Outcome.UNRESOLVED}
        guesses = [hinted(options, hint) for off, hint in latest.items() if off not in self._launched]
        self._guess = Planner(options, [*seen, *guesses]) if guesses else self._proof

    @property
    def not_reproduced(self) -> bool:
        """The failing setup has passed a trial's traffic, and then the sweep's too."""
        return self._nothing_failed and self._passed_controls >= 2

    def answer(self) -> Answer:
        answer = self._proof.answer()
        return replace(answer, fix=None) if self._nothing_failed else answer

    def launches_left(self) -> int:
        if self._guess is self._proof or self.answer().complete:
            return self._proof.launches_left()
        return 2 + self._guess.launches_left()

    def steps(self, width: int = 1) -> list[Step]:
        """Follow the hints to an answer, launch the setups that would prove it, and then go on without them."""
        if self.not_reproduced or self._nothing_failed and self._lost_controls >= 2:
            return []
        # The control: trials that are all clean may simply be too short or too gentle.
        if self._nothing_failed and (self._clean >= _CLEAN_IN_A_ROW or self._passed_controls):
            return [Step([], PROOF_MISS, full=False, chance=1)]
        if self._guess is self._proof or self.answer().complete:
            return self._proof.steps(width)
        return self._guess.steps(width) or self._proof_of_guess()[:width] or self._proof.steps(width)

    def _proof_of_guess(self) -> list[Step]:
        planner, answer = self._guess, self._guess.answer()
        alone = [planner.closed(mask_of(planner.options, cause)) for cause in answer.causes]
        steps = [Step(planner.names(planner.all ^ on), PROOF_MISS, full=False, chance=1) for on in alone]
        if answer.fix:
            steps.append(Step(answer.fix, PROOF_MISS, full=True, chance=0))
        return [step for step in steps if frozenset(step.off) not in self._launched]
