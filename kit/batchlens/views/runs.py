"""A run of outputs with their verdict."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from statistics import median
from typing import Literal

lazy from pandas import DataFrame

from ..inputs import InputError, suggestion
from ..records import Capture, Output
from ..search.trigger import Trigger, trigger_of
from .pairs import Pair
from .results import Row, aligned
from .sentences import reason
from .text import card, printable, spreadsheet_cell
from .triggers import trigger_sentence
lazy from . import plots

KINDS = ("same", "drift", "cannot tell", "corrupt", "error")
_OTHERS = "other shapes"
_PLOTS = ("rates", "timeline", "margins", "speed")


@dataclass(repr=False)
class Run:
    """Outputs, their labels and the verdict on them."""

    capture: Capture
    replay: bool = False
    borrowed: Sequence[Output] = ()

    @property
    def verdict(self) -> str:
        return self.capture.trial.verdict.kind

    @property
    def reason(self) -> str:
        return reason(self.capture.trial.verdict)

    @property
    def threshold(self) -> int | None:
        return self.capture.trial.verdict.threshold

    @cached_property
    def _trigger(self) -> Trigger | None:
        return trigger_of([self.capture.trial])

    @property
    def trigger(self) -> list[str] | None:
        """The shapes that a sweep's fault needs."""
        return self._trigger.names if self._trigger else None

    @property
    def _told(self) -> str:
        says_more = self._trigger and (self._trigger.names or self._trigger.spares_powers_of_two)
        return f"{self.reason} {trigger_sentence(self._trigger)}" if self._trigger and says_more else self.reason

    @property
    def symptoms(self) -> list[str]:
        return list(self.capture.trial.verdict.symptoms)

    @cached_property
    def outputs(self) -> DataFrame:
        """One row a request."""
        return DataFrame(
            [
                {"concurrency": output.concurrency, "label": label.kind, "corrupt": label.kind == "corrupt"}
                | {name: getattr(label, name) for name in ("symptom", "reason", "at", "onset", "margin", "source")}
                | {"margins": reading.margins if (reading := self.capture.readings.get(output.id)) else None}
                | vars(output)
                for output, label in zip(self.capture.outputs, self.capture.labels, strict=True)
            ]
        )

    @property
    def frame(self) -> DataFrame:
        return self.outputs

    def to_csv(self, path: str | Path) -> None:
        """Cells that a spreadsheet would run as formulas get a leading apostrophe."""
        table = self.outputs.drop(columns=["logprobs", "margins", "fields", "prompt_token_ids", "token_ids"]).map(
            spreadsheet_cell
        )
        table.to_csv(path, index=False, encoding="utf-8-sig", errors="replace")

    @cached_property
    def pairs(self) -> list[Pair]:
        # A confirming solo run may be cut short, and then the whole borrowed one reads better.
        alone = sorted([*self.borrowed, *reversed(self.capture.outputs)], key=lambda output: output.max_tokens or 0)
        solos = {output.key: output for output in alone if output.solo}
        solos.pop(None, None)
        return [
            Pair(output, label, None if output.solo else solos.get(output.key), self.capture.readings.get(output.id))
            for output, label in zip(self.capture.outputs, self.capture.labels, strict=True)
        ]

    def example(self, label: str = "corrupt", number: int = 0) -> Pair:
        """The nth clearest output with a label or a symptom."""
        matching = [pair for pair in self.pairs if label in (pair.label.kind, pair.label.symptom)]
        if not matching:
            held = dict.fromkeys(word for one in self.capture.labels for word in (one.kind, one.symptom) if word)
            raise InputError(f"no output of this run is labelled {label!r}; {suggestion(str(label), held)}")
        if number not in range(-len(matching), len(matching)):
            raise InputError(f"there is no example {number} among the {len(matching)} outputs labelled {label!r}")
        return sorted(matching, key=lambda pair: pair.label.chance)[number]

    @cached_property
    def _by_level(self) -> dict[tuple[int, str], list[Pair]]:
        groups = defaultdict(list)
        for pair in self.pairs:
            groups[self._row_of(pair.output.concurrency or 0, pair.output.shape)].append(pair)
        return dict(sorted(groups.items(), key=lambda item: (item[0][1] != "plain", item[0][1] == _OTHERS, item[0])))

    @cached_property
    def _own_rows(self) -> set[str] | None:
        """A hunt has dozens of mixtures. Only the first shape and the trigger then get rows of their own."""
        trial = self.capture.trial
        if not any(len(burst.load.shapes) > 1 for burst in trial.bursts):
            return None
        return {"plain", trial.bursts[0].load.shape, *([trial.load.shape] if trial.load else [])}

    def _row_of(self, level: int, shape: str) -> tuple[int, str]:
        if level == 1 and self.capture.trial.bursts:
            return 1, "plain"
        if self._own_rows is None or shape in self._own_rows:
            return level, shape
        return self._top, _OTHERS

    @cached_property
    def _top(self) -> int:
        return max(burst.load.concurrency for burst in self.capture.trial.bursts)

    @cached_property
    def levels(self) -> list[Row]:
        rows = []
        shaped = any(shape != "plain" for _, shape in self._by_level)
        for (level, shape), pairs in self._by_level.items():
            kinds: Counter[str] = Counter(pair.label.kind for pair in pairs)
            row: Row = {"concurrency": level or "under load"} | ({"shape": shape} if shaped else {})
            bursts = [
                b for b in self.capture.trial.bursts if self._row_of(b.load.concurrency, b.load.shape) == (level, shape)
            ]
            if self.capture.trial.bursts:
                row["reached"] = max((burst.batched or burst.in_flight for burst in bursts), default=1)
            rows.append(row | {"outputs": len(pairs)} | {kind: kinds[kind] for kind in KINDS})
        return rows

    def speeds(self) -> list[Row]:
        """Latency and throughput at each level, from whole answers at full length."""
        rows: dict[int, Row] = {}
        first = next((output.shape for output in self.capture.outputs if not output.solo), "plain")
        full = max((output.max_tokens or 0 for output in self.capture.outputs if output.shape == first), default=0)
        for (level, _), pairs in self._by_level.items():
            timed = [o for o in (p.output for p in pairs) if o.ended and not o.error and (o.max_tokens or 0) == full]
            spans = sorted((output.started or 0, output.ended or 0) for output in timed)
            busy = until = 0.0
            for started, ended in spans:
                busy, until = busy + max(0, ended - max(started, until)), max(until, ended)
            if busy:
                tokens = sum(output.counted_tokens or 0 for output in timed)
                latency = median(ended - started for started, ended in spans)
                rows.setdefault(level, {"concurrency": level, "latency": latency, "tokens_per_second": tokens / busy})
        return list(rows.values())

    def plot(
        self, kind: Literal["rates", "timeline", "margins", "speed"] = "rates", *, burst: int | None = None
    ) -> plots.Plot:
        """`burst` chooses the one that the timeline shows, by its number in `outputs`."""
        if burst is not None:
            if kind != "timeline" or all(output.burst != burst for output in self.capture.outputs):
                raise InputError(
                    "`burst` is for the timeline, and must be a number from the `burst` column of `outputs`"
                )
            return plots.timeline(self.capture, burst)
        if kind not in _PLOTS:
            raise InputError(f"there is no plot {kind!r}; {suggestion(str(kind), _PLOTS)}")
        data = self.levels if kind == "rates" else {"this setup": self.speeds()} if kind == "speed" else self.capture
        plot: plots.Plot = getattr(plots, kind)(data)
        return plot

    def __repr__(self) -> str:
        return printable(f"{self.verdict}: {self._told}\n{aligned(self.levels)}".strip())

    def _repr_html_(self) -> str:
        return card(("verdict", self.verdict, self._told), ("levels", self.levels), ("replay", self.replay))
