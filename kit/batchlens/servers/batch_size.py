"""How many requests a server really decoded together. A load that never batches tests nothing."""

import re
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from ..records import Output
from ..setups.table import Engine
from .address import Server

_TOO_BRIEF = 0.03  # seconds
_SECONDS_TO_IDLE = 5


@contextmanager
def watching_batches(server: Server, engine: Engine) -> Iterator[Callable[[Sequence[Output]], int]]:
    """Gives the largest batch, by the log, the metrics or the burst's own streams; 0 if unknown."""
    logged_before = len(_logged(server, engine))
    gauged, over = [0], threading.Event()

    def watch() -> None:
        while not over.wait(0.25) and (running := _gauged(server, engine)) is not None:
            gauged.extend(running)

    def largest(outputs: Sequence[Output]) -> int:
        return max(_logged(server, engine)[logged_before:], default=0) or max(decoded_together(outputs), *gauged)

    if engine.batch_metric:
        threading.Thread(target=watch, daemon=True).start()
    try:
        yield largest
    finally:
        over.set()


def wait_until_idle(server: Server, engine: Engine) -> None:
    """A server takes a moment to notice a hang-up. One that has other users may never be idle."""
    deadline = time.monotonic() + _SECONDS_TO_IDLE
    while engine.batch_metric and any(_gauged(server, engine) or ()) and time.monotonic() < deadline:
        if server.stop.wait(0.1):
            return


def _gauged(server: Server, engine: Engine) -> list[int] | None:
    """How many requests each of its engines is running now; None if it serves no metrics."""
    response = server.call("/metrics")
    if response is None or not response.is_success:
        return None
    values = re.findall(rf"(?m)^{engine.batch_metric}(?:\{{.*\}})? ([\d.]+)", response.text)
    return [int(float(value)) for value in values]


def _logged(server: Server, engine: Engine) -> list[int]:
    return list(map(int, re.findall(engine.batch_log, server.log()))) if engine.batch_log else []


def most_at_once(spans: Sequence[tuple[float, float]]) -> int:
    level = peak = 0
    for _, step in sorted([(start, 1) for start, _ in spans] + [(end, -1) for _, end in spans]):
        level += step
        peak = max(peak, level)
    return peak


def decoded_together(outputs: Sequence[Output]) -> int:
    """How many streams gave tokens at the same time; 0 if they were too brief to tell."""
    timed = [(output.first_token, output.ended) for output in outputs if output.first_token and output.ended]
    spans = [(start, end) for start, end in timed if end - start > _TOO_BRIEF]
    if len(spans) < max(2, len(outputs) / 2):
        return 0
    # One stream's tail can meet the next one's head by jitter alone.
    middles = [(start + (end - start) / 4, end - (end - start) / 4) for start, end in spans]
    return 1 if most_at_once(middles) == 1 else most_at_once(spans)
