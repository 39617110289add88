"""The case file."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from .inputs import InputError, checked, parse_yaml, read_text, suggestion, within
from .masking import Redactor
from .servers.launch import READY_SECONDS, Launcher, Local, Running, on_loopback
from .servers.slurm import Slurm
from .setups.options import Switchboard, switchboard, with_dialect
from .setups.settings import config_flag, reading_config
from .setups.setup import Setup, split_command
from .setups.table import Engine, engine_of, named_engine, release
from .traffic.workload import SHAPES, Check, Workload, levels_from, workload_from

DEFAULT_CONCURRENCY = (1, 2, 4, 8, 16)
RULE_OUT = 0.03
_NUMBER = int | float
_KEYS = {
    **dict.fromkeys(["failing", "working"], str | dict | list),
    **dict.fromkeys(["url", "start", "stop", "engine", "note"], str),
    **dict.fromkeys(["rule_out", "timeout", "ready_timeout"], _NUMBER),
    **{"concurrency": list | tuple | range | int | str, "workload": dict, "version": str, "suspects": list | dict},
    **{"budget": int | str | dict, "shapes": list | tuple, "logprobs": bool, "slurm": dict},
}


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
    rule_out: float = RULE_OUT
    working: Setup | None = None
    suspects: list[str] | dict[str, Any] | None = None
    budget: Budget = Budget()
    logprobs: bool | None = None
    timeout: float | None = None
    directory: Path = Path()
    deployment: dict[str, str] = field(default_factory=dict)
    note: str = ""

    def switchboard(self, reported_version: str | None = None) -> Switchboard:
        if isinstance(self.launcher, Running):
            return Switchboard(self.failing, self.engine, ())
        versioned = any(suspect.since or suspect.until for suspect in self.engine.suspects)
        reported = reported_version if versioned and re.match(r"v?\d+\.\d", reported_version or "") else None
        engine = with_dialect(self.engine.at(self.engine.version or reported), self.failing)
        return switchboard(self.failing, engine, self.working, self.suspects)


def read_case(source: str | Path | Mapping[str, Any], check: Check | None = None) -> Case:
    if isinstance(source, Mapping):
        return _case(source, "the case", Path.cwd(), check)
    path = Path(source).expanduser()
    # YAML reads version 0.20 as the number 0.2.
    text = re.sub(r"(?m)^(version: *)(\d[\d.]*)(?=\s|$)", r'\1"\2"', read_text(path))
    return _case(parse_yaml(text, str(path)), str(path), path.absolute().parent, check)


def _case(document: Any, name: str, directory: Path, check: Check | None) -> Case:
    keys = checked(document, _KEYS, name)
    deployment: dict[str, str] = {key: keys[key] for key in ("url", "start", "stop") if key in keys}
    if deployment.keys() - {"url"} and len(deployment) < 3:
        raise InputError(f"{name}: start, stop and url go together")
    if "failing" not in keys and deployment.keys() != {"url"}:
        raise InputError(f"{name} needs `failing`, the command that starts the server, or the `url` of a running one")
    if deployment.keys() == {"url"} and keys.keys() & {"working", "suspects"}:
        raise InputError(f"{name}: toggling needs launches; add start and stop, or remove url")
    engine = named_engine(keys["engine"], directory) if "engine" in keys else None
    failing, engine = read_setup(keys.get("failing", ["(running)"]), engine, directory)
    working = read_setup(keys["working"], engine, directory)[0] if "working" in keys else None
    if "version" in keys:
        release(keys["version"])
    engine = engine.at(keys.get("version"))
    if not deployment:
        failing, working = on_loopback(failing, engine), working and on_loopback(working, engine)
    levels = levels_from(keys.get("concurrency", DEFAULT_CONCURRENCY))
    shapes = list(keys.get("shapes") or SHAPES[:4])
    for shape in shapes:
        if shape not in SHAPES:
            raise InputError(f"unknown shape {shape!r}; {suggestion(str(shape), SHAPES)}")
    if not 1e-5 <= keys.get("rule_out", RULE_OUT) <= 0.5:
        raise InputError("rule_out must be a share of requests from 0.00001 to 0.5, such as 0.01")
    if min(keys.get("timeout", 1), keys.get("ready_timeout", 1)) <= 0:
        raise InputError("timeout and ready_timeout must be seconds above 0")
    return Case(
        failing,
        engine,
        _launcher(keys, Local(engine, directory, keys.get("ready_timeout", READY_SECONDS), **deployment)),
        workload_from(keys.get("workload", {}), levels[-1], directory, check),
        levels,
        shapes,
        Redactor(deployment, keys.get("workload", {}).get("request"), vars(failing), vars(working or failing)),
        keys.get("rule_out", RULE_OUT),
        working,
        keys.get("suspects"),
        read_budget(keys.get("budget", {})),
        keys.get("logprobs"),
        keys.get("timeout"),
        directory,
        deployment,
        keys.get("note", ""),
    )


def _launcher(keys: dict[str, Any], local: Local) -> Launcher:
    if "slurm" in keys:
        if "url" in keys:
            raise InputError("slurm launches the command itself; remove url, start and stop")
        parameters = dict(keys["slurm"])
        return Slurm(local, within(parameters.pop("workers", 4), 1, 16, "slurm.workers"), parameters)
    return Running(local.url) if "url" in keys and not local.start else local


def read_budget(given: Any) -> Budget:
    if not isinstance(given, dict):
        amount = re.fullmatch(r"(\d+) *(?:(launch)\w*|(m)\w*|(h)\w*)?", str(given).strip())
        if not amount:
            raise InputError(f"budget must be like 12 (launches) or `90 minutes`, not {given!r}")
        given = {"minutes" if amount[3] or amount[4] else "launches": int(amount[1]) * (60 if amount[4] else 1)}
    limits = checked(given, {"launches": int, "minutes": _NUMBER}, "budget")
    if min(limits.values(), default=1) <= 0:
        raise InputError("a budget must be above 0")
    return Budget(**limits)


def read_setup(given: Any, engine: Engine | None, directory: Path) -> tuple[Setup, Engine]:
    """A command line, or a mapping with command, config and env. A config file is read, and never written."""
    kinds = {"command": str | list, "config": dict | str, "env": dict}
    keys = checked(given if isinstance(given, dict) else {"command": given}, kinds, "a setup")
    if not keys.get("command"):
        raise InputError("a setup needs a command")
    line = keys["command"]
    command, env = split_command(line) if isinstance(line, str) else (tuple(map(str, line)), {})
    for variable, value in keys.get("env", {}).items():
        env[str(variable)] = str(value).lower() if isinstance(value, bool) else "" if value is None else str(value)
    setup, engine = Setup(command, env=env), engine or engine_of(command)
    flag = config_flag(setup, engine)
    named = flag.value if flag and re.search(r"\.(ya?ml|json)$", str(flag.value)) else None
    config = keys.get("config", named)
    if config is None:
        if "{config}" in str(setup):
            raise InputError("the command holds {config}, but its setup has no config")
        return setup, engine
    if isinstance(config, str):
        path = None if re.search(r":\s", config) else directory / Path(config).expanduser()
        setup = replace(setup, config_file="config.json") if path and path.suffix == ".json" else setup
        config = parse_yaml(read_text(path) if path else config, str(path or "config")) or {}
    if not isinstance(config, dict):
        raise InputError("a config must be a mapping of keys to values")
    return replace(reading_config(setup, engine), config=config), engine
