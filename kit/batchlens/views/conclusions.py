"""What an investigation's trials add up to, in words. Everything here follows from the stored trials alone."""

import difflib
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from ..records import Trial, Verdict
from ..search.hints import Search
from ..search.planner import Answer
from ..search.swept import last_sweep
from ..search.trigger import Trigger, trigger_of
from ..setups.setup import Option, described
from ..words import Health, Outcome, Purpose, Why
from .sentences import listed, reason
from .text import folded
from .triggers import trigger_sentence


def reuse_note(count: int, unseen: str | None) -> str:
    trials = "1 trial" if count == 1 else f"{count} trials"
    if unseen:
        caveat = f"The kit cannot see a change in {unseen}; if there was one, use a new folder."
        return f"Reusing {trials} of an earlier run. {caveat}"
    return f"Reusing {trials} of an earlier run, since the setup, its files and the workload have not changed."


def hints_note(count: int) -> str:
    trials = "1 earlier trial" if count == 1 else f"{count} earlier trials"
    return f"{trials} may be out of date. Such trials only hint at what to launch."


@dataclass
class Findings:
    options: Sequence[Option]
    trials: Sequence[Trial]
    held: Sequence[str] = ()
    hints: Sequence[Trial] = ()
    budget_spent: bool = False
    fixed: Sequence[str] = ()
    sweep: Trial | None = field(init=False)
    answer: Answer | None = field(init=False)

    def __post_init__(self) -> None:
        self.sweep = last_sweep(self.trials)
        searching = self.options and (self.sweep.outcome is Outcome.CORRUPT if self.sweep else self.trials)
        self.answer = self.search.answer() if searching else None

    @cached_property
    def search(self) -> Search:
        # Once the kit launches setups itself, a trial entered by hand is a hint and no proof.
        launched = any(trial.purpose in (Purpose.ISOLATE, Purpose.CONTROL) for trial in self.trials)
        return Search(self.options, self.trials, self.hints, trust_by_hand=not launched)

    @property
    def verdict(self) -> Verdict:
        if self.sweep:
            return self.sweep.verdict
        return Verdict(Health.INCONCLUSIVE, Why.ALL_BY_HAND if self.trials else Why.NOTHING_RUN)

    @property
    def engine(self) -> str:
        name, _, version = (self.sweep.environment.get("engine", "") if self.sweep else "").partition(" ")
        if version:
            return f"Engine: {name} {version}."
        known = f"Engine: {name}. Its version is" if name not in ("", "unknown") else "The engine and its version are"
        return f"{known} unknown. Maintainers will ask for it, so add `version:` to the case."

    @cached_property
    def trigger(self) -> Trigger | None:
        return trigger_of(self.trials)

    @property
    def causes(self) -> list[list[str]]:
        return sorted(self.answer.proven, key=len) if self.answer else []

    @property
    def fix(self) -> Trial | None:
        off = self.answer.fix if self.answer else None
        return next((t for t in reversed(self.trials) if off and t.off == off and t.outcome is Outcome.CLEAN), None)

    @cached_property
    def next(self) -> list[str] | None:
        """The options to switch off in the most telling launch."""
        return next((step.off for step in self.search.steps()), None) if self.answer else None

    def fix_diff(self) -> list[str]:
        if not (self.fix and self.fix.setup and self.sweep and self.sweep.setup):
            return []
        lines = list(difflib.unified_diff(self.sweep.setup.lines(), self.fix.setup.lines(), n=2, lineterm=""))[3:]
        return ["   …" if line.startswith("@@") else line for line in lines]

    def cleared(self) -> dict[str, float]:
        """Options that are probably part of no cause, with that probability."""
        # While the search is open, any option may yet be half of a cause that no trial has held whole.
        suspicion = self.answer.suspicion if self.answer and self.answer.complete else {}
        tested = {name for t in self.trials if t.outcome is Outcome.CLEAN for name in suspicion if name not in t.off}
        return {name: 1 - chance for name, chance in suspicion.items() if chance < 0.05 and name in tested}

    def sentences(self) -> list[str]:
        return ([trigger_sentence(self.trigger)] if self.trigger else []) + self._on_the_options()

    def _on_the_options(self) -> list[str]:
        answer = self.answer
        held = [
            f"`working` also differs in {', '.join(self.held)}, which no trial changed. Caps on the batch size only "
            "hide a fault, so they are never toggled; nor are keys, or what `suspects` leaves out."
        ] * bool(self.held)
        if answer is None:
            no_options = self.verdict.kind is Health.CORRUPT and not self.options
            advice = held or ["Give launch commands as `failing` and `working`."]
            return ["There are no options to toggle.", *advice] * no_options
        if answer.complete and not answer.proven:
            others = [name for name in self.fixed if name not in (*self.held, "--host", "--port")]
            fixed = [f"No trial changed {listed(others)}; `options` says why."] if others else []
            but = f" but {listed(answer.required)}, which it cannot be tested without," if answer.required else ","
            return [
                f"No option explains the fault: the safe setup, with every option off{but} fails too.",
                *held,
                *fixed,
            ]
        if self.search.not_reproduced:
            return [
                "The failing setup did not fail again, under a trial's traffic or under the sweep's. "
                "So the clean trials prove nothing, and no cause is named. Set a longer `hunt`, and run again."
            ]
        lines = [
            f"Cause{f' {number}' if len(self.causes) > 1 else ''}: {self._together(cause)}."
            for number, cause in enumerate(self.causes, 1)
        ]
        if answer.fix:
            by_hand = " (a trial entered by hand)" if self.fix and self.fix.purpose is Purpose.BY_HAND else ""
            lines.append(f"Fix: {' and '.join(o.undoing() for o in self.options if o.name in answer.fix)}{by_hand}.")
            if self.sweep and self.sweep.shown_off:
                lines.append(
                    f"The engine had {listed(self.sweep.shown_off)} off in the failing setup, and every trial kept it "
                    "so. Do the same, or the fix may let the engine switch it on."
                )
            lines += self._on_the_threshold(answer.fix)
        if not answer.complete:
            likeliest = " or ".join(f"({self._together(cause)})" if cause else "no option" for cause in answer.causes)
            lines.append(
                f"The search is inconclusive so far. Likeliest, at {min(answer.probability, 0.99):.0%}: {likeliest}."
            )
            tried = any(trial.off == self.next and trial.outcome is Outcome.CLEAN for trial in self.trials)
            how = "Next, run this again for longer, to be sure that it is clean" if tried else "Next, try"
            lines.append(self._why_stuck() if self.next is None else f"{how}: {described(self.options, self.next)}.")
            if self.budget_spent and self.next is not None:
                lines.append("The budget is spent. To go on from here, run again with a larger `budget` or `--budget`.")
            elif self.next is not None and self.sweep:
                lines.append("To go on from here, run `investigate` or `isolate()` again.")
        return lines

    def _why_stuck(self) -> str:
        doubtful = [
            int(trial.id)
            for trial in self.trials
            if not trial.purpose.is_aside
            and trial.outcome is not Outcome.CORRUPT
            and (trial.outcome is Outcome.UNRESOLVED or any(burst.damaged for burst in trial.bursts))
        ]
        if not doubtful:
            return "No further launch can settle it. Sweep the likeliest fix as a new case."
        return (
            f"No further launch can settle it. Read trial {listed(doubtful)} with `run_of`: "
            "it is unresolved, or some outputs looked wrong, but too few to convict."
        )

    def _on_the_threshold(self, fix: Sequence[str]) -> list[str]:
        advice = "Sweep the fix as a new case, with more and longer requests in flight."
        if sizing := [option.name for option in self.options if option.name in fix and option.sizes_cache]:
            how = f"{listed(sizing, 'or')} changes how much the cache holds, and more traffic could fill it again"
            return [f"This fix may only move the threshold: {how}. {advice}"]
        if self.trigger and "crowded" in self.trigger.shapes:
            return [f"This fix may only move the threshold, if it leaves more room in the cache. {advice}"]
        return []

    def summary(self) -> dict[str, Any]:
        verdict = self.verdict
        return {
            "verdict": verdict.kind,
            "reason": reason(verdict),
            "symptoms": verdict.symptoms,
            "threshold": verdict.threshold,
            "trigger": self.trigger and self.trigger.names,
            "causes": self.causes,
            "search": self.answer and ("complete" if self.answer.complete else "inconclusive"),
            "fix": self.answer and self.answer.fix,
            "next": self.next,
            "cleared": list(self.cleared()),
            "conclusion": self.sentences(),
            "launches": sum(trial.launch_seconds > 0 for trial in self.trials),
            "requests": sum(trial.requests for trial in self.trials),
            "minutes": round(sum(trial.seconds for trial in self.trials) / 60, 1),
        }

    def _together(self, cause: Sequence[str]) -> str:
        return " together with ".join(folded(option.as_on, 200) for option in self.options if option.name in cause)
