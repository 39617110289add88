"""Plots. Colours are Okabe and Ito's, backed by shapes, on a white card that reads in any theme."""

import io
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from ..judge.evidence import upper_bound
from ..records import Capture, Output, Trial
from ..setups.setup import Option
from .text import printable

BLUE, VERMILION, ORANGE, GREY, PURPLE, GREEN = "#0072B2", "#D55E00", "#E69F00", "#8a8a8a", "#CC79A7", "#009E73"
_KINDS: dict[str, str] = {"same": GREY, "drift": BLUE, "cannot tell": ORANGE, "corrupt": VERMILION, "error": PURPLE}
_KINDS["cancelled"] = GREEN
_OUTCOMES = {"corrupt": (VERMILION, "X"), "clean": (BLUE, "o"), "unresolved": (GREY, "d")}
_MOST_POINTS, _MOST_BARS = 2000, 128


class Plot(Figure):
    def _repr_png_(self) -> bytes:
        image = io.BytesIO()
        self.savefig(image, format="png", dpi=100, facecolor="white")
        return image.getvalue()


def _plot(title: str, x: str = "", y: str = "", height: float = 2.9) -> tuple[Plot, Axes]:
    figure = Plot(figsize=(7, height), layout="constrained")
    return figure, _styled(figure.add_subplot(), title, x, y)


def _styled(axes: Axes, title: str, x: str, y: str) -> Axes:
    axes.set(xlabel=x, ylabel=y)
    axes.set_title(title, loc="left", fontsize=11)
    axes.spines[["top", "right"]].set_visible(False)
    return axes


def _legend(axes: Axes) -> None:
    if axes.get_legend_handles_labels()[0]:
        axes.legend(frameon=False, loc="upper left", bbox_to_anchor=(1, 1))


def _footnote(figure: Plot, text: str) -> None:
    figure.supxlabel(text, x=0.01, ha="left", fontsize=9, color="#555555")


def rates(levels: Sequence[Mapping[str, Any]]) -> Plot:
    figure, axes = _plot("Damaged outputs, with 95% intervals", "concurrency", "share of outputs")
    for place, level in enumerate(levels):
        hits, total, undecided = level["corrupt"], level["outputs"], level["cannot tell"] + level["error"]
        low, high = 1 - upper_bound(total - hits, total, 0.975), upper_bound(hits + undecided, total, 0.975)
        colour, marker = _OUTCOMES["corrupt" if hits else "clean"]
        axes.plot([place, place], [low, high], color=colour)
        axes.plot(place, hits / total, marker, color=colour, markersize=8, clip_on=False)
        counts = f"{undecided} undecided\n" * bool(undecided) + f"{hits}/{total}"
        axes.annotate(counts, (place, hits / total), (8, 3), textcoords="offset points", fontsize=9)
    names = [f"{level['concurrency']}\n{level.get('shape', '')}".removesuffix("plain").strip() for level in levels]
    axes.set_xticks(
        range(len(levels)), [re.sub("[+ ](?!load)", "\n", name) for name in names], parse_math=False, fontsize=9
    )
    if any(level["cannot tell"] or level["error"] for level in levels):
        _footnote(figure, "An interval reaches as high as if every undecided output were damaged.")
    axes.set(xlim=(-0.5, len(levels) - 0.2), ylim=(0, None))
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    return figure


def options_by_trials(options: Sequence[Option], trials: Sequence[Trial]) -> Plot:
    names = [option.name for option in options]
    figure, axes = _plot("Options that were on in each trial", "trial", height=1.4 + 0.25 * len(names))
    for outcome, (colour, marker) in _OUTCOMES.items():
        columns = [x for x, trial in enumerate(trials) if trial.outcome == outcome]
        points = [(x, y) for x in columns for y, name in enumerate(names) if name not in trials[x].off]
        if columns:
            axes.scatter([x for x, _ in points], [y for _, y in points], 55, colour, marker=marker, label=outcome)
        for x in columns:
            axes.axvspan(x - 0.42, x + 0.42, color=colour, alpha=0.12, linewidth=0)
    axes.set_yticks(range(len(names)), [printable(option.label) for option in options], parse_math=False, fontsize=9)
    axes.set_xticks(range(len(trials)), [trial.id.lstrip("0") for trial in trials], fontsize=9)
    axes.set_ylim(len(names) - 0.4, -0.6)
    _legend(axes)
    return figure


def timeline(capture: Capture, number: int | None = None) -> Plot:
    """Unless its number is given: the first burst with damage, under the trigger if possible; or else the last."""
    timed = [(o, label) for o, label in zip(capture.outputs, capture.labels, strict=True) if o.started and not o.solo]
    timed = [(o, label) for o, label in timed if number in (None, o.burst)]
    damaged, load = [o for o, label in timed if label.kind == "corrupt"], capture.trial.load
    triggered = [o for o in damaged if load and o.shape == load.shape]
    shown = [*triggered, *damaged, timed[-1][0] if timed else Output()][0]
    burst = [(o, label) for o, label in timed if (o.burst, o.concurrency) == (shown.burst, shown.concurrency)]
    burst = sorted(burst, key=lambda pair: pair[0].started or 0)[:_MOST_BARS]
    shape = f", {shown.shape}" * (shown.shape != "plain")
    title = f"One burst at concurrency {shown.concurrency}{shape}" if burst else "No timings recorded"
    figure, axes = _plot(title, "seconds (pale: waiting for the first token)", "request", height=3.2)
    onsets, arrivals, hang_ups, named = [], [], [], set[str]()
    zero = min((o.started or 0 for o, _ in burst), default=0)
    for row, (output, label) in enumerate(burst, 1):
        start, end = (output.started or 0) - zero, (output.ended or 0) - zero
        first = output.first_token - zero if output.first_token else end if output.cancelled else start
        kind = "cancelled" if output.cancelled else label.kind
        axes.barh(row, first - start, 0.7, start, color=_KINDS[kind], alpha=0.25)
        axes.barh(row, end - first, 0.7, first, color=_KINDS[kind], label=None if kind in named else kind)
        named.add(kind)
        arrivals.append((start, row))
        hang_ups += [(end, row)] * output.cancelled
        if label.kind == "corrupt":
            onsets.append((first + (end - first) * min(1, (label.at or 0) / max(1, len(output.body))), row))
    size = min(6, 130 / max(1, len(burst)))
    for points, marker, name in ((arrivals, ">", "arrives"), (hang_ups, "s", "client hangs up")):
        if points:
            axes.plot(*np.array(points).T, marker, color="black", markersize=size, label=name, clip_on=False)
    if onsets:
        axes.plot(*np.array(onsets).T, "X", color="black", markeredgecolor="white", markersize=9, label="onset (about)")
        axes.axvline(min(onsets)[0], color="black", linestyle=":", linewidth=1)
    axes.invert_yaxis()
    axes.locator_params(axis="y", integer=True)
    _legend(axes)
    return figure


def margins(capture: Capture) -> Plot:
    figure, axes = _plot(
        "The largest margin of each output that differs from the idle server", "margin in nats", height=2.6
    )
    kinds = {"drift": "o", "cannot tell": "d", "corrupt": "X"}
    for row, (kind, marker) in enumerate(kinds.items()):
        values = [max(lab.margin, 0.001) for lab in capture.labels if lab.kind == kind and lab.margin is not None]
        jitter = np.random.default_rng(0).uniform(-0.25, 0.25, min(len(values), _MOST_POINTS))
        axes.scatter(values[:_MOST_POINTS], row + jitter, 28, _KINDS[kind], marker=marker, alpha=0.7, linewidths=0)
    if limit := capture.trial.verdict.margin_limit:
        axes.axvline(limit, color="black", linestyle="--", linewidth=1, label=f"noise ends\nnear {limit:.2f}")
    if all(label.margin is None for label in capture.labels):
        axes.text(0.5, 0.5, "no output has a margin", ha="center", transform=axes.transAxes)
    pairs = zip(capture.outputs, capture.labels, strict=True)
    unplaced = Counter(label.kind for output, label in pairs if label.margin is None and not output.solo)
    if unplaced:
        _footnote(
            figure, "Not shown, for lack of a margin: " + ", ".join(f"{n} {kind}" for kind, n in unplaced.items())
        )
    axes.set(xscale="log", xlim=(0.0007, 30), ylim=(-0.6, 2.6))
    axes.xaxis.set_major_formatter("{x:g}")
    axes.set_yticks(range(len(kinds)), kinds)
    _legend(axes)
    return figure


def speed(runs: Mapping[str, Sequence[Mapping[str, Any]]]) -> Plot:
    figure = Plot(figsize=(7, 2.7), layout="constrained")
    titles = {"latency": "Median latency, seconds", "tokens_per_second": "Throughput, tokens a second"}
    for place, (measure, title) in enumerate(titles.items(), 1):
        axes = _styled(figure.add_subplot(1, 2, place), title, "concurrency", "")
        ticks = sorted({level["concurrency"] for levels in runs.values() for level in levels if level[measure]})
        for (name, levels), colour, marker in zip(runs.items(), (VERMILION, BLUE), "Xo", strict=False):
            points = [(ticks.index(level["concurrency"]), level[measure]) for level in levels if level[measure]]
            axes.plot([x for x, _ in points], [y for _, y in points], marker=marker, color=colour, label=name)
        axes.set_xticks(range(len(ticks)), map(str, ticks))
        axes.set_ylim(0, axes.get_ylim()[1] * 1.1)
    _legend(axes)
    return figure
