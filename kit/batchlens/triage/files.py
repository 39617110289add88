"""Explaining logs, commands and config files, without running anything."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from ..case import read_case
from ..inputs import InputError, parse_yaml, read_text
from ..inputs.files import format_of
from ..masking import Redactor
from ..records import Finding
from ..servers.logs import explain_log
from ..setups.script import split_command
from ..setups.settings import find
from ..setups.setup import Setup
from ..setups.table import Engine, engine_of, known_engines, named_engine
from . import limits
from .checks import check_case, check_setup

_SERVE_COMMAND = re.compile(
    r"^(?:.*\\\n)*.*(?:trtllm-serve|vllm serve|sglang serve|sglang\.launch_server|llama-server) (?:.*\\\n)*.*", re.M
)


def explain_files(
    *files: str | Path, engine: str | None = None, version: str | None = None, grid: str | None = None
) -> list[Finding]:
    texts = {Path(file): read_text(Path(file), errors="replace") for file in files}
    for path in (path for path, text in texts.items() if not text.strip()):
        raise InputError(f"{path} is empty")
    scripts = {path: text for path, text in texts.items() if not _is_config(path, text)}
    # Commands stand near the top or the bottom of even a long log.
    ends = "\n".join(text if len(text) < 200_000 else text[:100_000] + text[-100_000:] for text in scripts.values())
    ends = "\n".join(line for line in ends.split("\n") if len(line) < 4000)
    commands = list(_commands(ends))
    findings = [finding for text in scripts.values() for finding in explain_log(text)]
    configs: list[dict[str, Any]] = []
    for path in (path for path in texts if path not in scripts):
        try:
            document = parse_yaml(texts[path], path.name)
            if isinstance(document, dict) and "failing" in document:
                findings += check_case(read_case(path))
            else:
                configs.append(document if isinstance(document, dict) else {})
        except InputError as problem:
            findings.append(Finding(f"{problem}.", "Mend that first: nothing can start with this file."))
    for command in commands or [Setup(("(no command)",))] * bool(configs):
        for setup in [replace(command, config=config) for config in configs] or [command]:
            table = named_engine(engine) if engine else _guess(setup)
            findings += check_setup(setup, table.at(version))
    findings += _grid_findings(scripts.values(), ends, grid, version)
    redactor = Redactor(*map(vars, commands), *configs)
    return list(dict.fromkeys(Finding(*map(redactor.text, vars(finding).values())) for finding in findings))


def _is_config(path: Path, text: str) -> bool:
    # llama.cpp's log lines also start like keys, but go on for several words.
    pasted = format_of(path) != ".log" and re.match(r"\s*[a-z]+_\w+: *(?:[\w.-]*|[\[{].*) *(?:#.*)?\r?(?:\n|$)", text)
    return bool(pasted) or format_of(path) in (".yaml", ".yml")


def _commands(text: str) -> Iterator[Setup]:
    for match in _SERVE_COMMAND.finditer(text):
        try:
            command, env = split_command(match[0])
        except InputError:  # prose that only mentions an engine
            continue
        if engine_of(command).programs and any(word.startswith("-") for word in command):
            yield Setup(command, env=env)


def _guess(setup: Setup) -> Engine:
    engine = engine_of(setup.command)
    if engine.programs:
        return engine
    return max(known_engines().values(), key=lambda e: len({s.name for s in e.suspects if find(setup, e, s.name)}))


def _grid_findings(texts: Iterable[str], ends: str, grid: str | None, version: str | None) -> Iterator[Finding]:
    builds, built = limits.BUILD_COMMAND.findall(ends), list(filter(None, map(limits.built_limits, texts)))
    if grid and not (builds or built):
        raise InputError("a grid is checked against a build command or an engine's config.json, and no file holds one")
    written = grid or " ".join(match[0] for match in limits.CELL.finditer(ends))
    cells = limits.parse_grid(written) if written and (builds or built) else []
    for line in builds if cells else []:
        yield from limits.check_build_command(line, cells, version)
    for engine_limits in built:
        yield from limits.check_built_engine(engine_limits, cells)
