"""From a setup as a case gives it to a `Setup`, with its engine and the folder that it runs in."""

import os
import re
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any

from ..inputs import InputError, parse_json, parse_yaml, read_text
from ..inputs.files import format_of
from ..inputs.schema import Keys, scalar_as, validated
from .container import Container, container_in
from .script import Script, read_script
from .settings import config_flag, reading_config
from .setup import Setup
from .table import Engine, engine_of
from .words import expanded, plain, variable_text

Variables = dict[str, Annotated[str, scalar_as(variable_text)]]
_MANIFEST = re.compile(r"(?m)^\s*(services:|image: *[^\d\s{])")
_SHELLS = {"sh", "bash"}


class _SetupKeys(Keys):
    command: str | list[Annotated[str, scalar_as(str)]] = ""
    config: dict[Any, Any] | str | None = None
    env: Variables = {}


@dataclass(frozen=True)
class Pasted:
    setup: Setup
    engine: Engine
    directory: Path


def read_setup(given: Any, engine: Engine | None, directory: Path) -> Pasted:
    """A script, or a mapping with command, config and env. A config file is read, and never written."""
    if isinstance(given, dict) and "services" in given or _MANIFEST.search(str(given)):
        raise InputError(
            "a Compose or Kubernetes file is not read; write its image and arguments as a `docker run` line"
        )
    keys = validated(_SetupKeys, given if isinstance(given, dict) else {"command": given}, "a setup")
    if not keys.command:
        raise InputError("a setup needs a command")
    is_text = isinstance(keys.command, str)
    script = read_script(str(keys.command), directory) if is_text else Script(tuple(keys.command), {}, directory)
    if container := container_in(script.command):
        script = _without_shell(_with_inner_variables(script, container))
    setup, engine = Setup(script.command, env=script.env | keys.env), engine or engine_of(script.command)
    return Pasted(_with_config(setup, engine, keys.config, script, directory), engine, script.directory)


def _with_inner_variables(script: Script, container: Container) -> Script:
    """The server's variables are those that -e passes. Of the script's others, only the runtime reads some."""
    env = {}
    for passed in container.values("--env"):
        name, equals, value = passed.partition("=")
        env[name] = value if equals else script.env.get(name, f"${name}")
    outer = [f"{name}={value}" for name, value in script.env.items() if name.startswith(("DOCKER_", "CONTAINER_"))]
    return replace(
        script, command=(*(["env", *outer] if outer else []), *container.without(["--env"]).words()), env=env
    )


def _without_shell(script: Script) -> Script:
    """`IMAGE bash -c "server ..."` as `IMAGE server ...`, whose flags can be toggled."""
    container = container_in(script.command)
    assert container
    entry = container.values("--entrypoint")[-1:]
    words = [*filter(None, entry), *container.arguments]
    if not words or Path(words[0]).name not in _SHELLS or len(words) > 1 and not words[1].startswith("-"):
        return script
    if len(words) != 3 or not words[1].endswith("c") or "{$}" in words[2]:
        raise InputError("the container opens a shell; write the server's own command after the image instead")
    here = Path(*container.values("--workdir")[-1:])
    inner = read_script(plain(words[2]), here)
    if entry:
        container = container.without(["--entrypoint"]).plus(("--entrypoint", ""))
    if inner.directory != here:
        container = container.without(["--workdir"]).plus(("-w", str(inner.directory)))
    files = {script.directory / path: text for path, text in inner.files.items()}
    command = replace(container, arguments=inner.command).words()
    return Script(command, script.env | inner.env, script.directory, script.files | files)


def _with_config(setup: Setup, engine: Engine, config: Any, script: Script, directory: Path) -> Setup:
    files = dict(script.files)
    flag = config_flag(setup, engine)
    if isinstance(config, str) and re.search(r":\s", config):
        config = parse_yaml(config, "config") or {}
    elif isinstance(config, str):
        setup, config = _with_file(setup, directory / expanded(config, {}), files)
    elif config is None and flag and re.search(r"\.(ya?ml|json)$", str(flag.value)):
        setup, config = _with_file(setup, _place_of(str(flag.value), script), files)
    for path in (path for path in files if any(path.name in word for word in setup.command)):
        raise InputError(
            f"the script writes {path.name}, which the kit cannot tell is a config; save that file yourself"
        )
    if config is None:
        if "{config}" in str(setup):
            raise InputError("the command holds {config}, but its setup has no config")
        return setup
    if not isinstance(config, dict):
        raise InputError("a config must be a mapping of keys to values")
    return replace(reading_config(setup, engine), config=config)


def _place_of(named: str, script: Script) -> Path:
    container = container_in(script.command)
    outside = container.on_the_host(named) if container else named
    path = Path(os.path.normpath(script.directory / expanded(outside or named, {})))
    if outside is None and path not in script.files:
        raise InputError(f"{named} is inside the container; give a copy of it as `config`, beside `command`")
    return path


def _with_file(setup: Setup, path: Path, unwritten: dict[Path, str]) -> tuple[Setup, Any]:
    text = unwritten.pop(path) if path in unwritten else read_text(path)
    if format_of(path) == ".json":
        return replace(setup, config_file="config.json"), parse_json(text, str(path)) or {}
    return setup, parse_yaml(text, str(path)) or {}
