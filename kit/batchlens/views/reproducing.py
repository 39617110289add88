"""The burst that showed the fault, as a script that needs only Python and as a file that the kit can replay."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from math import ceil, sqrt
from pathlib import Path
from pprint import pformat
from statistics import median
from typing import Any

from ..judge.continuation import follows_logprobs
from ..judge.signs import REFUSAL, SPECIAL_TOKEN, is_refusal
from ..judge.solo import SENTENCE_END
from ..records import TIMING, Capture, Label, Output, Trial
from ..search.fault import FATAL, Fault
from ..servers.wire import path_of
from ..setups.table import Engine, known_engines
from ..traffic.rows import rows_of
from ..traffic.shapes import FRESH_NUMBER
from ..trials.patience import LEAST
from ..words import Kind, Symptom, Way
from . import standalone
from .sentences import reason
from .text import card, printable

REPRODUCER, TRAFFIC = "reproduce.py", "traffic.jsonl"
_DAMAGED_BURSTS = 12  # that it should expect to send, at the rate that the kit saw
_LEAST_NOISE_NATS, _LEAST_NOISE_WORDS = 0.1, 4


@dataclass(frozen=True, repr=False)
class Reproducer:
    script: str = ""
    trial: Trial | None = None  # in which the kit ran it
    replay: bool = False

    @property
    def record(self) -> str:
        if self.trial:
            return reason(self.trial.verdict)
        return "The kit has not run this script, so it may miss the fault. `reproducer()` tries it, in one launch."

    def __repr__(self) -> str:
        return printable(self.record)

    def _repr_html_(self) -> str:
        return card(("paragraph", self.record), ("replay", self.replay))


def origin(trial: Trial) -> str:
    """The line by which a reproducer names the trial that it was made from."""
    return f"# Made from trial {trial.id}."


def failing_burst(capture: Capture) -> list[Output]:
    """The last damaged burst of a trial's load; or its prompts, if they fail alone."""
    trial = capture.trial
    if not trial.load or trial.load.concurrency == 1:
        return list({output.key: output for output in capture.outputs if output.solo}.values())
    alike = [number for number, burst in enumerate(trial.bursts) if burst.load == trial.load]
    pairs = zip(capture.outputs, capture.labels, strict=True)
    damaged = {output.burst for output, label in pairs if label.kind is Kind.CORRUPT}
    number = max(alike, key=lambda number: (number in damaged, number))
    return [output for output in capture.outputs if output.burst == number]


def traffic_file(burst: Sequence[Output]) -> str:
    return "".join(json.dumps(row) + "\n" for row in rows_of(burst))


def script_for(capture: Capture, sweep: Capture, fault: Fault, timeout: float | None) -> str:
    """standalone.py, with a trial's traffic and with the evidence that convicted it."""
    trial, burst = capture.trial, failing_burst(capture)
    case = _traffic(trial, burst, fault, timeout) | _evidence([sweep, capture], burst[0], fault)
    bodies = "".join(f"    ({request.payload()!a}, {_facts(request)!a}),\n" for request in burst)
    command = printable(trial.setup.as_script()) if trial.setup and trial.launch_seconds else ""
    setup = [f"#   {line}" for line in command.splitlines()]
    header = ["#!/usr/bin/env python3", *["# The server that showed the fault:"] * bool(setup), *setup, origin(trial)]
    before, _, rest = Path(standalone.__file__).read_text("utf-8").partition("CASE: Json = {}")
    between, _, after = rest.partition("BODIES: list[tuple[Json, Json]] = []")
    filled = f"CASE: Json = {pformat(case, width=120, sort_dicts=False)}{between}"
    return "\n".join([*header, before]) + f"{filled}BODIES: list[tuple[Json, Json]] = [\n{bodies}]{after}"


def _facts(request: Output) -> dict[str, Any]:
    names = ("marker", "answer", *(() if request.solo else TIMING))
    known = {name: value for name in names if (value := getattr(request, name)) is not None}
    may_end_early = "cancel_after" in known or "cancel_after_tokens" in known
    answerable = not (may_end_early or is_refusal(request.error or ""))
    return known | {"id": request.id, "greedy": follows_logprobs(request), "answerable": answerable}


def _traffic(trial: Trial, burst: Sequence[Output], fault: Fault, timeout: float | None) -> dict[str, Any]:
    alike = [one for one in trial.bursts if one.load == trial.load and one.reaches_past(fault.warm_up)]
    failed = max(1, sum(bool(one.damaged) for one in alike))
    # This load may have failed only because the ones before it had worn the server.
    warm_up = max(fault.warm_up, min((one.served for one in alike if one.damaged), default=0))
    longest_wait = max((output.first_token or output.ended or 0) - (output.started or 0) for output in burst)
    return {
        "path": path_of(burst[0]),
        "concurrency": trial.load.concurrency if trial.load else 1,
        "bursts": ceil(_DAMAGED_BURSTS * max(1, len(alike)) / failed + 1.2 * warm_up / len(burst)),
        "rate": round(sum(one.damaged for one in alike) / max(1, sum(one.size for one in alike)), 3),
        "lasts": fault.stays or fault.lingers,
        "patience": timeout or ceil(LEAST + 3 * longest_wait),
        "fresh": FRESH_NUMBER,
    }


def _evidence(captures: Sequence[Capture], request: Output, fault: Fault) -> dict[str, Any]:
    labelled = [pair for capture in captures for pair in zip(capture.outputs, capture.labels, strict=True)]
    damaged = [(output, label) for output, label in labelled if label.kind is Kind.CORRUPT]
    symptoms = {*fault.symptoms, *(label.symptom for _, label in damaged if label.symptom)}
    way = Way.SOLO if FATAL.issuperset(symptoms) else fault.way
    has_margins = way in (Way.SCORE, Way.RESUME) or way is Way.SOLO and any(output.logprobs for output, _ in labelled)
    logprobs = {"logprobs": True, "top_logprobs": 5} if request.endpoint == "chat" else {"logprobs": 5}
    engine = known_engines().get(captures[0].trial.environment.get("engine", "").partition(" ")[0], Engine())
    salts = {"cache_salt": "random", "cache_prompt": False}
    return {
        "symptoms": sorted(map(str, symptoms)),
        "way": str(way),
        "needs_rereading": way is not Way.SOLO and not any(label.visible for _, label in damaged),
        "limit": _limit(captures, fault, by_words=not has_margins),
        "logprobs": logprobs if has_margins else {},
        "fields": {"return_token_ids": True} if way is Way.SCORE and engine.name in ("vllm", "unknown") else {},
        "salt": {name: value for name, value in salts.items() if name in engine.solo_fields},
        "failed_check": sorted({output.text for output, label in damaged if label.symptom is Symptom.FAILED_CHECK})[
            :20
        ],
        "special": f"(?:{SPECIAL_TOKEN.pattern})",
        "sentence_end": SENTENCE_END.pattern,
        "refusal": REFUSAL.pattern,
    }


def _limit(captures: Sequence[Capture], fault: Fault, by_words: bool) -> float:
    """Halfway, on a log scale, between this server's noise and its typical damage."""

    def badness(capture: Capture, output: Output, label: Label) -> float:
        if not by_words:
            return label.margin or 0
        places = capture.readings[output.id].expected if output.id in capture.readings else {}
        return standalone.badness([(at, 1) for at in places], by_words)

    sizes: dict[Kind, list[float]] = {kind: [] for kind in Kind}
    for capture in captures:
        for output, label in zip(capture.outputs, capture.labels, strict=True):
            sizes[label.kind] += filter(None, [badness(capture, output, label)])
    noise = max([_LEAST_NOISE_WORDS if by_words else _LEAST_NOISE_NATS, *sizes[Kind.DRIFT]])
    noise = noise if by_words else max(noise, fault.margin_limit or 0)
    damage = median(sizes[Kind.CORRUPT]) if sizes[Kind.CORRUPT] else 0
    return round(sqrt(noise * damage) if damage > noise else max(1, 2 * noise), 2)
