"""Calls that need no investigation: launch a server, sweep one, judge saved outputs, triage, time a grid."""

import re
import tempfile
import threading
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from .case import DEFAULT_CONCURRENCY, RULE_OUT, read_case, read_setup
from .folder.saved import plain_output, read_outputs
from .inputs import InputError
from .judge import verdict
from .masking import Redactor
from .records import Capture, Output, Trial
from .servers.client import Client, failed_check
from .servers.launch import READY_SECONDS, Local, Running, Server
from .servers.logs import why_it_failed
from .servers.process import supervised
from .setups.setup import Setup, expanded, split_command
from .setups.table import Engine
from .traffic.workload import Check, workload_from
from .triage.files import explain_files
from .triage.limits import Cell, parse_grid
from .trials import sweeping
from .trials.runner import serve
from .views.results import Run, Table, Triage
from .views.text import Progress

Saved = str | Path | Iterable[str | Path | Mapping[str, Any]]
_BENCHMARK_LINE = re.compile(r"\[BENCHMARK\].*latency\(ms\) (\S+) tokensPerSec (\S+)")


@contextmanager
def launch(setup: str | Mapping[str, Any], *, ready_timeout: float = READY_SECONDS) -> Iterator[Server]:
    """Start a server on a free loopback port. Leaving the block stops it and all its children."""
    parsed, engine = read_setup(setup, None, Path.cwd())
    with Local(engine, Path.cwd(), ready_timeout).serve(parsed, threading.Event()) as server:
        raw_log, redactor = server.log, Redactor(vars(parsed))
        server.log = lambda: redactor.text(raw_log())
        yield server


def sweep(
    server: str | Server,
    concurrency: Sequence[int] | str = DEFAULT_CONCURRENCY,
    *,
    shapes: Sequence[str] = ("plain", "fresh"),
    rule_out: float = RULE_OUT,
    logprobs: bool | None = None,
    timeout: float | None = None,
    check: Check | None = None,
    progress: bool = True,
    **workload: Any,
) -> Run:
    """Sweep a running server. Further keywords are a case file's workload keys: prompts, max_tokens and so on."""
    keys = {
        "concurrency": concurrency,
        "shapes": shapes,
        "rule_out": rule_out,
        "logprobs": logprobs,
        "timeout": timeout,
    }
    case = read_case(keys | {"url": server if isinstance(server, str) else server.url, "workload": workload}, check)
    with Progress(progress) as say:
        work = partial(serve, case, case.failing, partial(sweeping.sweep, levels=case.levels, shapes=case.shapes), say)
        return Run(
            case.launcher.run(case.failing, work, threading.Event()) if isinstance(server, str) else work(server)
        )


def _read(saved: Saved) -> list[Output]:
    outputs = []
    for index, item in enumerate([saved] if isinstance(saved, str | Path) else saved, 1):
        is_file = isinstance(item, str | Path)
        outputs += read_outputs(Path(str(item))) if is_file else [plain_output(dict(item), f"output {index}")]  # type: ignore[arg-type]
    return outputs


def judge(saved: Saved, *, solo: Saved = (), check: Check | None = None, rule_out: float | None = None) -> Run:
    """Judge saved outputs: files, or mappings in the plain format. `solo` holds the runs at concurrency 1."""
    outputs, solos = _read(saved), [replace(output, concurrency=1) for output in _read(solo)]
    if rule_out is not None and not 0 < rule_out < 1:
        raise InputError("rule_out must be a share of requests, such as 0.01")
    redactor = Redactor()
    for output in (*outputs, *solos):
        output.failed_check = failed_check(check, output) if check and not output.error else output.failed_check
    judgement = verdict.judge([*solos, *outputs], rule_out=rule_out)
    for output, label in zip([*solos, *outputs], judgement.labels, strict=True):
        redactor.mask(output)
        label.reason = redactor.text(label.reason) if label.kind == "error" else label.reason
    judgement.verdict.reason = redactor.text(judgement.verdict.reason)
    return Run(Capture(Trial("unresolved", judgement.verdict), outputs, judgement.labels[len(solos) :]), borrowed=solos)


def triage(
    *files: str | Path, engine: str | None = None, version: str | None = None, grid: str | None = None
) -> Triage:
    """Files are read together: a config with the command that uses it, a grid with a build command or config.json."""
    return Triage(explain_files(*files, engine=engine, version=version, grid=grid))


def grid(
    cells: str | Iterable[str], *, url: str | None = None, command: str | None = None, progress: bool = True
) -> Table:
    """Time each batch:input,output cell on a running server, or with a benchmark command."""
    if (url is None) == (command is None):
        raise InputError("a grid runs on either a url or a command")
    rows = []
    with Progress(progress) as say:
        for cell in parse_grid(cells):
            say(f"Cell {cell}")
            if command:
                seconds, speed, failure = _benchmark(cell, command)
            else:
                seconds, speed, failure = Running(url or "").run(Setup(()), partial(_time, cell), threading.Event())
            measures = {
                "latency_ms": seconds and round(1000 * seconds, 1),
                "tokens_per_second": speed and round(speed, 1),
            }
            rows.append({"cell": str(cell), **measures, "failure": failure})
    return Table(rows)


def _time(cell: Cell, server: Server) -> tuple[float | None, float | None, str | None]:
    sizes = {"prompts": cell.batch, "input_tokens": cell.input_tokens, "max_tokens": cell.output_tokens}
    # Without ignore_eos answers may end early, so it is dropped only where the server refuses it.
    for request in ({"ignore_eos": True}, {}):
        workload = workload_from(sizes | {"request": request, "seed": hash(cell) % 10**6}, cell.batch)
        outputs, _ = Client(server, workload, Engine(), Redactor()).burst(
            workload.prompts, cell.batch, cell.output_tokens
        )
        errors = [output.error for output in outputs if output.error]
        if not any("ignore_eos" in error for error in errors):
            break
    if errors:
        return None, None, f"{len(errors)} of {cell.batch} failed: {errors[0]}"
    seconds = max(output.ended or 0 for output in outputs) - min(output.started or 0 for output in outputs)
    tokens = sum(output.tokens or 0 for output in outputs)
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
