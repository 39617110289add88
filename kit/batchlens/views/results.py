"""What the kit's calls return. Each result prints, draws itself in a notebook, and gives a DataFrame."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

lazy from pandas import DataFrame

from ..records import Finding, Trial
from ..setups.setup import Option, described
from .conclusions import Findings
from .sentences import reason
from .text import card, printable
lazy from . import plots

Row = dict[str, Any]


def aligned(rows: Sequence[Row]) -> str:
    lines = (
        [list(rows[0]), *(["" if cell is None else str(cell) for cell in row.values()] for row in rows)] if rows else []
    )
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return "\n".join("  ".join(map(str.ljust, line, widths, strict=False)).rstrip() for line in lines)


@dataclass(repr=False)
class Table:
    rows: list[Row]
    replay: bool = False

    @property
    def frame(self) -> DataFrame:
        return DataFrame(self.rows)

    def __repr__(self) -> str:
        return printable(aligned(self.rows)) or "(none)"

    def _repr_html_(self) -> str:
        return card(("table", self.rows), ("replay", self.replay))


@dataclass(repr=False)
class Trials:
    """Options by trials: the display that every toggling call shares."""

    options: Sequence[Option]
    trials: Sequence[Trial]
    replay: bool = False

    @property
    def names(self) -> list[str]:
        return [option.name for option in self.options]

    @property
    def outcomes(self) -> list[str]:
        return [trial.outcome for trial in self.trials]

    @property
    def rows(self) -> list[Row]:
        return [
            {
                "trial": int(trial.id),
                "purpose": trial.purpose,
                "outcome": trial.outcome,
                "damaged": sum(burst.damaged for burst in trial.bursts),
                "outputs": sum(burst.size for burst in trial.bursts),
                "setup": described(self.options, trial.off),
                "off": trial.off,
                "concurrency": _tested_at(trial),
                "reason": reason(trial.verdict),
            }
            for trial in self.trials
        ]

    @property
    def frame(self) -> DataFrame:
        return DataFrame([row | {name: name not in row["off"] for name in self.names} for row in self.rows])

    def by(self, *purposes: str) -> Trials:
        """Those run by some calls: sweep, trigger, control, toggle, isolate, shrink, reproduce or by hand."""
        return Trials(self.options, [trial for trial in self.trials if trial.purpose in purposes], self.replay)

    def plot(self) -> plots.Plot:
        return plots.options_by_trials(self.options, self.trials)

    def __repr__(self) -> str:
        columns = ("trial", "purpose", "outcome", "damaged", "outputs", "concurrency", "setup")
        shown = [{key: row[key] for key in columns} for row in self.rows]
        return printable(aligned(shown))

    def _repr_html_(self) -> str:
        return card(("trials", self.options, self.rows), ("replay", self.replay))


def _tested_at(trial: Trial) -> int | None:
    """The concurrency of its main load. A sweep and a fix try others too."""
    load = trial.load or next((burst.load for burst in trial.bursts), None)
    return load.concurrency if load else None


@dataclass(repr=False)
class Conclusion:
    findings: Findings
    replay: bool = False
    reused: str = ""  # says so if it rests on trials of an earlier run
    summary: dict[str, Any] = field(init=False)

    def __post_init__(self) -> None:
        self.summary = summary = self.findings.summary()
        self.verdict: str = summary["verdict"]
        self.trigger: list[str] | None = summary["trigger"]
        self.causes: list[list[str]] = summary["causes"]
        self.fix: list[str] | None = summary["fix"]
        self.next: list[str] | None = summary["next"]
        self.cleared: list[str] = summary["cleared"]
        self.complete: bool = summary["search"] == "complete"
        self.trials = Trials(self.findings.options, [t for t in self.findings.trials if not t.purpose.is_aside])

    @property
    def frame(self) -> DataFrame:
        return self.trials.frame

    @property
    def cost(self) -> str:
        launches, aside = self.summary["launches"], len(self.findings.trials) - len(self.trials.trials)
        count = f"{launches} launch{'es' * (launches != 1)}" + f" ({aside} for the reproducer)" * bool(
            aside and launches
        )
        return "{}, {requests} requests, {minutes} minutes of server time.".format(count, **self.summary)

    def __repr__(self) -> str:
        cleared = [f"Cleared: {', '.join(self.cleared)}."] if self.cleared else []
        lines = [f"{self.verdict}: {self.summary['reason']}", *self.summary["conclusion"], *cleared, self.cost]
        return printable("\n".join([*lines, self.reused]).rstrip())

    def _repr_html_(self) -> str:
        trials = ("trials", self.trials.options, self.trials.rows)
        return card(("answer", self), trials, ("replay", self.replay))


class Triage(list[Finding]):
    @property
    def frame(self) -> DataFrame:
        return DataFrame([vars(finding) for finding in self])

    def __repr__(self) -> str:
        return printable("\n".join(f"{n}. {finding}" for n, finding in enumerate(self, 1))) or "Nothing was found."

    def _repr_html_(self) -> str:
        return card(("findings", self))
