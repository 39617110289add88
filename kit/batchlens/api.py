"""Calls that need no investigation: launch a server, sweep one, judge saved outputs, triage, time a grid."""

import os
import threading
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from .case import DEFAULT_CONCURRENCY, RULE_OUT, as_sent, read_case
from .folder.plain import written_lines
from .folder.saved import Saved, read_saved
from .inputs import InputError
from .judge.checks import Check, with_check
from .judge.verdict import Judge, Judgement
from .masking import Redactor
from .records import Capture, Output, Reading, Trial
from .servers.address import Server
from .servers.launch import READY_SECONDS, Local
from .setups.reading import read_setup
from .triage.files import explain_files
from .triage.grid import timed_cells
from .trials.history import History
from .trials.hosts import HttpHost, conduct, referee_at
from .trials.masked import masked
from .trials.refereeing import refereed
from .trials.sweeping import Sweep
from .views.results import Table, Triage
from .views.runs import Run
from .views.text import Progress
from .words import Outcome


@contextmanager
def launch(setup: str | Mapping[str, Any], *, ready_timeout: float = READY_SECONDS) -> Iterator[Server]:
    """Start a server on a free loopback port. Leaving the block stops it and all its children."""
    pasted = read_setup(setup, None, Path.cwd())
    with Local(pasted.engine, pasted.directory, ready_timeout).serve(pasted.setup, threading.Event()) as server:
        raw_log, redactor = server.log, Redactor(vars(as_sent(pasted.setup)), setup)
        server.log = lambda: redactor.text(raw_log())
        yield server


def sweep(
    server: str | Server,
    concurrency: Sequence[int] | str = DEFAULT_CONCURRENCY,
    *,
    shapes: Sequence[str] = (),
    hunt: bool | str = False,
    rule_out: float = RULE_OUT,
    logprobs: bool | None = None,
    timeout: float | None = None,
    referee: str | None = None,
    check: Check | None = None,
    save: str | Path | None = None,
    progress: bool = True,
    **workload: Any,
) -> Run:
    """Sweep a running server. Further keywords are a case file's workload keys: prompts, max_tokens and so on.

    `save` names a file for the outputs, which is written even if the sweep is interrupted.
    """
    keys: dict[str, Any] = {"concurrency": concurrency, "shapes": shapes, "rule_out": rule_out, "logprobs": logprobs}
    keys |= {"hunt": hunt, "timeout": timeout, "referee": referee, "workload": workload}
    case = read_case(keys | {"url": server if isinstance(server, str) else server.url}, check)
    history, host = History(case.workload, case.rule_out), HttpHost(case)
    with Progress(progress) as say, _saving(history, case.redactor, save):
        work = partial(conduct, Sweep(case.levels, case.shapes, case.hunt), history, case.redactor, (), say)
        if isinstance(server, str):
            return Run(host.run(case.failing, work, threading.Event()))
        return Run(host.work_on(case.failing, work, server))


@contextmanager
def _saving(history: History, redactor: Redactor, save: str | Path | None) -> Iterator[None]:
    file = Path(save) if save else None
    if file and (file.is_dir() or not file.parent.is_dir()):
        problem = "it is a folder" if file.is_dir() else f"there is no folder {file.parent}"
        raise InputError(f"cannot save to {file}: {problem}")
    if file and not os.access(file if file.exists() else file.parent, os.W_OK):
        raise InputError(f"cannot save to {file}: permission denied")
    try:
        yield
    finally:
        if file and history.outputs:
            capture = masked(_capture(history.outputs, history.readings, history.judgement), redactor)
            file.write_text("".join(written_lines(capture.outputs, capture.readings)), "utf-8")


def judge(
    saved: Saved,
    *,
    solo: Saved = (),
    check: Check | None = None,
    rule_out: float | None = None,
    referee: str | None = None,
    progress: bool = True,
) -> Run:
    """Judge saved outputs: files, a trial's folder, or mappings in the plain format.

    `solo` holds the runs at concurrency 1, and `referee` is the URL of a server that can re-read them all.
    """
    if rule_out is not None and not 0 < rule_out < 1:
        raise InputError("rule_out must be a share of requests, such as 0.01")
    outputs, readings = read_saved(saved)
    solos, solo_readings = read_saved(solo, first_id=len(outputs) + 1, solo=True)
    everything = [with_check(check, output) for output in (*solos, *outputs)]
    readings |= solo_readings
    if referee:
        with Progress(progress) as say:
            readings |= refereed(referee_at(referee).readers(), everything, say)
    whole = masked(_capture(everything, readings, Judge(rule_out)(everything, readings)), Redactor(referee))
    own = replace(whole, outputs=whole.outputs[len(solos) :], labels=whole.labels[len(solos) :])
    return Run(own, borrowed=whole.outputs[: len(solos)])


def _capture(outputs: list[Output], readings: dict[int, Reading], judgement: Judgement) -> Capture:
    return Capture(Trial(Outcome.UNRESOLVED, judgement.verdict), outputs, judgement.labels, readings)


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
    with Progress(progress) as say:
        return Table(list(timed_cells(cells, url, command, say)))
