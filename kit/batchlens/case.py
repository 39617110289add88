"""The case file."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from datetime import timedelta
from math import ceil
from pathlib import Path
from typing import Any

from .inputs import InputError, parse_json, parse_yaml, read_text, suggestion, within
from .inputs.files import format_of
from .inputs.schema import Keys, validated
from .inputs.yaml_text import NULL, TextPlaces
from .judge.checks import Check
from .masking import Redactor
from .records import Trial
from .servers.launch import NO_GPU, READY_SECONDS, Launcher, Local, Running
from .servers.slurm import Slurm
from .servers.workers import Workers
from .setups.listening import on_loopback
from .setups.options import Switchboard, switchboard, with_dialect
from .setups.reading import Variables, read_setup
from .setups.setup import Setup
from .setups.table import Engine, named_engine, release, version_in_tag
from .setups.words import plain
from .traffic.keys import hunt_from, levels_from, workload_from
from .traffic.rounds import Hunt
from .traffic.rows import TEXT_COLUMNS
from .traffic.shapes import SHAPES
from .traffic.workload import Workload

DEFAULT_CONCURRENCY = (1, 2, 4, 8, 16)
RULE_OUT = 0.03
MAX_WORKERS = 16
_GENTLE_SHAPES = ("plain", "fresh")

# Left to itself, YAML reads 8.10 as 8.1, OFF as false, 010 as 8 and 4:00:00 as 14400.
_SWITCH_OR_COUNT = rf"{NULL}|(?i:true|false)|0|-?[1-9]\d*"
_TEXT_PLACES: TextPlaces = {
    r"(failing|working)/((env|command)/.+|\d+)": None,
    r"workers/\d+/.+": None,
    r"version|note|suspects/[A-Z][A-Z\d_]*": NULL,
    rf"workload/prompts/\d+(/({'|'.join(TEXT_COLUMNS)}|model|messages/\d+/content))?": NULL,
    r"workload/request/model": NULL,
    r"workload/(request|prompts/\d+)/(stop|guided_choice|bad_words)(/\d+)?": NULL,
    r"slurm/.+|suspects/-.+": _SWITCH_OR_COUNT,
}
_SLURM_TIMES = [
    r"(?P<minutes>\d{1,6})(?::(?P<seconds>\d\d?))?",
    r"(?P<hours>\d{1,6}):(?P<minutes>\d\d?):(?P<seconds>\d\d?)",
    r"(?P<days>\d{1,6})-(?P<hours>\d\d?)(?::(?P<minutes>\d\d?)(?::(?P<seconds>\d\d?))?)?",
]


class _BudgetKeys(Keys):
    launches: int | None = None
    minutes: int | float | None = None


class _CaseKeys(Keys):
    failing: str | dict[Any, Any] | list[Any] | None = None
    working: str | dict[Any, Any] | list[Any] | None = None
    url: str | None = None
    start: str | None = None
    stop: str | None = None
    slurm: dict[str, Any] | None = None
    workers: list[Variables] | int | None = None  # a count is taken only to say what to write instead
    referee: str | None = None
    engine: str | None = None
    version: str | None = None
    suspects: list[str] | dict[str, Any] | None = None
    concurrency: list[Any] | tuple[Any, ...] | range | int | str = DEFAULT_CONCURRENCY
    workload: dict[Any, Any] = {}
    shapes: list[str] | tuple[str, ...] = ()
    hunt: bool | str | int | None = None
    rule_out: float = RULE_OUT
    budget: int | str | dict[Any, Any] = {}
    logprobs: bool | None = None
    timeout: int | float | None = None
    ready_timeout: int | float = READY_SECONDS
    note: str = ""


@dataclass(frozen=True)
class Budget:
    launches: float = float("inf")
    minutes: float = float("inf")


@dataclass(frozen=True)
class Case:
    failing: Setup
    engine: Engine
    launcher: Launcher
    workload: Workload
    levels: list[int]
    shapes: list[str]
    redactor: Redactor
    hunt: Hunt | None = None
    rule_out: float = RULE_OUT
    working: Setup | None = None
    suspects: list[str] | dict[str, Any] | None = None
    budget: Budget = Budget()
    logprobs: bool | None = None
    timeout: float | None = None
    directory: Path = Path()
    deployment: dict[str, str] = field(default_factory=dict)
    note: str = ""
    referee: str | None = None  # the URL of another server of the same model

    def switchboard(self, sweep: Trial | None = None) -> Switchboard:
        """The options. A sweep has shown the engine's version, its machine, and what is really on."""
        if isinstance(self.launcher, Running):
            return Switchboard(self.failing, self.engine, ())
        versioned = any(suspect.since or suspect.until for suspect in self.engine.suspects)
        reported = sweep.version if sweep and versioned and re.match(r"v?\d+\.\d", sweep.version or "") else None
        engine = with_dialect(self.engine.at(self.engine.version or reported), self.failing)
        engine = replace(engine, has_gpu=not sweep or sweep.environment.get("GPUs") != NO_GPU)
        of_workers = self.launcher.names if isinstance(self.launcher, Workers) else ()
        board = switchboard(self.failing, engine, self.working, self.suspects, of_workers)
        return board.without_inactive(sweep.shown_off) if sweep else board


def read_case(source: str | Path | Mapping[str, Any], check: Check | None = None) -> Case:
    if isinstance(source, Mapping):
        return _case(source, "the case", Path.cwd(), check)
    path = Path(source).expanduser()
    text, name = read_text(path), str(path)
    document = parse_json(text, name) if format_of(path) == ".json" else parse_yaml(text, name, _TEXT_PLACES)
    return _case(document, name, path.absolute().parent, check)


def _case(document: Any, name: str, directory: Path, check: Check | None) -> Case:
    keys = validated(_CaseKeys, document, name)
    _check_values(keys)
    deployment = _deployment(keys, name)
    engine = None if keys.engine is None else named_engine(keys.engine, directory)
    pasted = read_setup(["(running)"] if keys.failing is None else keys.failing, engine, directory)
    other = None if keys.working is None else read_setup(keys.working, pasted.engine, directory)
    if other and other.directory != pasted.directory:
        raise InputError("`failing` and `working` run in different folders; remove `cd`, and write whole paths")
    failing, working = pasted.setup, other.setup if other else None
    engine = pasted.engine.at(keys.version or version_in_tag(failing.command, pasted.engine))
    if not deployment:
        failing, working = on_loopback(failing, engine), working and on_loopback(working, engine)
    levels = levels_from(keys.concurrency)
    setups: list[Any] = [vars(as_sent(setup)) for setup in (failing, working) if setup]
    setups += [keys.failing, keys.working]  # a script may name a key only where it sets a variable
    shared = deployment.keys() == {"url"}  # it may have other users
    hunt = hunt_from(not shared and not keys.shapes if keys.hunt is None else keys.hunt)
    return Case(
        failing=failing,
        engine=engine,
        launcher=_launcher(keys, Local(engine, pasted.directory, keys.ready_timeout, **deployment)),
        workload=workload_from(keys.workload, levels[-1], directory, check),
        levels=levels,
        shapes=list(dict.fromkeys(keys.shapes or (SHAPES if hunt else _GENTLE_SHAPES))),
        hunt=hunt,
        redactor=Redactor(deployment, keys.referee, keys.workers, keys.workload.get("request"), *setups),
        rule_out=keys.rule_out,
        working=working,
        suspects=keys.suspects,
        budget=read_budget(keys.budget),
        logprobs=keys.logprobs,
        timeout=keys.timeout,
        directory=pasted.directory,
        deployment=deployment,
        note=keys.note,
        referee=keys.referee,
    )


def _check_values(keys: _CaseKeys) -> None:
    if keys.version is not None:
        release(keys.version)
    for shape in keys.shapes:
        if shape not in SHAPES:
            raise InputError(f"unknown shape {shape!r}; {suggestion(shape, SHAPES)}")
    if not 1e-5 <= keys.rule_out <= 0.5:
        raise InputError("rule_out must be a share of requests from 0.00001 to 0.5, such as 0.01")
    if not all(seconds is None or seconds > 0 for seconds in (keys.timeout, keys.ready_timeout)):
        raise InputError("timeout and ready_timeout must be seconds above 0")


def _deployment(keys: _CaseKeys, name: str) -> dict[str, str]:
    deployment: dict[str, str] = keys.model_dump(include={"url", "start", "stop"}, exclude_none=True)
    already_running = deployment.keys() == {"url"}
    if len(deployment) in (1, 2) and not already_running:
        raise InputError(f"{name}: start, stop and url go together")
    if keys.failing is None and not already_running:
        raise InputError(f"{name} needs `failing`, the command that starts the server, or the `url` of a running one")
    if already_running and (keys.working is not None or keys.suspects is not None):
        raise InputError(f"{name}: toggling needs launches; add start and stop, or remove url")
    if already_running and keys.failing is not None:
        raise InputError(
            f"{name}: keep `failing` to have the kit launch it, or `url` to test a running server; not both"
        )
    return deployment


def as_sent(setup: Setup) -> Setup:
    """With each quoted character as the server gets it, and so as its log may echo a key."""
    env = {name: plain(value) for name, value in setup.env.items()}
    return replace(setup, command=tuple(map(plain, setup.command)), env=env)


def _launcher(keys: _CaseKeys, local: Local) -> Launcher:
    if keys.workers is not None:
        return _workers(keys, local)
    if keys.slurm is not None:
        if keys.url is not None:
            raise InputError("slurm launches the command itself; remove url, start and stop")
        parameters = dict(keys.slurm)
        if isinstance(parameters.get("time"), str):
            parameters["time"] = _slurm_minutes(parameters["time"])
        return Slurm(local, within(parameters.pop("workers", 4), 1, MAX_WORKERS, "slurm.workers"), parameters)
    return Running(local.url) if keys.url is not None and not local.start else local


def _workers(keys: _CaseKeys, local: Local) -> Workers:
    if keys.slurm is not None:
        raise InputError("workers share this machine; under Slurm, give their number as in slurm: {workers: 4}")
    if keys.url is not None and not local.start:
        raise InputError("workers launch servers, but `url` alone is one that already runs; remove one of the two")
    if local.start and "{port}" not in local.url:
        raise InputError("each of the workers needs an address of its own; write {port} in `url`")
    if not isinstance(keys.workers, list) or not 1 <= len(keys.workers) <= MAX_WORKERS:
        example = "[{CUDA_VISIBLE_DEVICES: 0}, {CUDA_VISIBLE_DEVICES: 1}]"
        raise InputError(f"workers must list the variables of 1 to {MAX_WORKERS} workers, such as {example}")
    for name in (name for worker in keys.workers for name in worker):
        if not re.fullmatch(r"[A-Za-z_]\w*", name):
            raise InputError(f"{name!r} in workers is no variable's name; a value that holds a comma needs quotes")
    return Workers(local, keys.workers)


def _slurm_minutes(written: str) -> int:
    """A time limit in sbatch's notation. submitit counts with it in minutes when a job is about to end."""
    for form in _SLURM_TIMES:
        if match := re.fullmatch(form, written):
            parts = {unit: int(count) for unit, count in match.groupdict("0").items()}
            return ceil(timedelta(**parts) / timedelta(minutes=1))
    raise InputError(f"slurm.time must be like 240 (minutes), 4:00:00 or 1-12 (days and hours), not {written!r}")


def read_budget(given: Any) -> Budget:
    if not isinstance(given, dict):
        amount = re.fullmatch(r"(\d+) *(?:(launch)\w*|(m)\w*|(h)\w*)?", str(given).strip())
        if not amount:
            raise InputError(f"budget must be like 12 (launches) or `90 minutes`, not {given!r}")
        given = {"minutes" if amount[3] or amount[4] else "launches": int(amount[1]) * (60 if amount[4] else 1)}
    limits = validated(_BudgetKeys, given, "budget").model_dump(exclude_none=True)
    if min(limits.values(), default=1) <= 0:
        raise InputError("a budget must be above 0")
    return Budget(**limits)
