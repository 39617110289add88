"""The burst that showed the fault, as a script that needs only Python and as a file that the kit can replay."""

import json
from collections.abc import Sequence

from ..records import TIMING, Capture, Output, Trial
from ..search.fault import Fault
from ..servers.wire import path_of
from ..traffic.rows import rows_of
from ..words import Kind
from .text import render

REPRODUCER, TRAFFIC = "reproduce.py", "traffic.jsonl"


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


def reproducer(trial: Trial, burst: Sequence[Output], fault: Fault) -> str:
    logprobs = {"logprobs": True, "top_logprobs": 5} if burst[0].endpoint == "chat" else {"logprobs": 5}
    script = render(
        "reproduce.txt",
        trial=trial,
        origin=origin(trial),
        load=trial.load,
        bodies=[request.payload() for request in burst],
        timings=[{name: value for name in TIMING if (value := getattr(r, name)) is not None} for r in burst],
        warm_up=fault.warm_up,
        path=path_of(burst[0]),
        logprobs=logprobs if fault.margin_limit else {},
        limit=round(max(1, fault.margin_limit or 0), 2),
    )
    return script + "\n"
