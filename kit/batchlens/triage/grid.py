"""Timing a batch-by-length grid, on a running server or with a benchmark command."""

import re
import tempfile
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

from ..masking import Redactor
from ..records import Load
from ..servers.address import Server
from ..servers.client import Client
from ..servers.launch import Running
from ..servers.logs import why_it_failed
from ..servers.process import supervised
from ..setups.script import split_command
from ..setups.setup import Setup
from ..setups.table import Engine
from ..setups.words import expanded
from ..traffic.keys import workload_from
from .limits import Cell, parse_grid

_BENCHMARK_LINE = re.compile(r"\[BENCHMARK\].*latency\(ms\) (\S+) tokensPerSec (\S+)")
_PATIENCE = 300  # seconds


def timed_cells(
    cells: str | Iterable[str], url: str | None, command: str | None, say: Callable[[str], None]
) -> Iterator[dict[str, Any]]:
    for cell in parse_grid(cells):
        say(f"Cell {cell}")
        if command:
            seconds, speed, failure = _benchmark(cell, command)
        else:
            seconds, speed, failure = Running(url or "").run(Setup(()), partial(_time, cell), threading.Event())
        measures = {"latency_ms": seconds and round(1000 * seconds, 1), "tokens_per_second": speed and round(speed, 1)}
        yield {"cell": str(cell), **measures, "failure": failure}


def _time(cell: Cell, server: Server) -> tuple[float | None, float | None, str | None]:
    sizes = {"prompts": cell.batch, "input_tokens": cell.input_tokens, "max_tokens": cell.output_tokens}
    # Without ignore_eos answers may end early, so it is dropped only where the server refuses it.
    for request in ({"ignore_eos": True}, {}):
        workload = workload_from(sizes | {"request": request, "seed": hash(cell) % 10**6}, cell.batch)
        requests = workload.requests(Load(cell.batch), 0)
        outputs = Client(server, Engine(), logprobs=False).send(requests, cell.batch, _PATIENCE).outputs
        errors = [Redactor().text(output.error) for output in outputs if output.error]
        if not any("ignore_eos" in error for error in errors):
            break
    if errors:
        return None, None, f"{len(errors)} of {cell.batch} failed: {errors[0]}"
    seconds = max(output.ended or 0 for output in outputs) - min(output.started or 0 for output in outputs)
    tokens = sum(output.counted_tokens or 0 for output in outputs)
    return seconds, tokens / seconds or None, None


def _benchmark(cell: Cell, line: str) -> tuple[float | None, float | None, str | None]:
    words, env = split_command(
        line if "{batch}" in line else line + " --batch_size {batch} --input_output_len {input},{output}"
    )
    sizes = {"batch": str(cell.batch), "input": str(cell.input_tokens), "output": str(cell.output_tokens)}
    scratch = Path(tempfile.mkdtemp(prefix="batchlens-"))
    with supervised([expanded(word, sizes) for word in words], env, Path.cwd(), scratch) as process:
        while process.status() is None:
            time.sleep(0.05)
        log, status = Redactor(words, env).text(process.log()), process.status()
    result = _BENCHMARK_LINE.search(log)
    if status or not result:
        return None, None, why_it_failed(log).split("\n    ")[0] or f"exit status {status}, and no [BENCHMARK] line"
    return (None, None, "out of memory") if result[1] == "N/A" else (float(result[1]) / 1000, float(result[2]), None)
