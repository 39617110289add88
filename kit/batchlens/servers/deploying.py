"""What a launch really runs: the server itself, a container, or the user's own `start` and `stop`."""

import re
import secrets
import shlex
from dataclasses import dataclass, replace
from pathlib import Path

from ..masking import is_secret
from ..setups.container import container_in
from ..setups.setup import Setup
from ..setups.words import expanded, filled

_UNQUOTED_SSH = re.compile(r"(?:^|[\s(/])ssh\s[^;&|\n]*\Z")
_EXEC = re.compile(r"\b(?:kubectl|oc|docker|podman)\s[^;&|\n]*\b(?<!-)exec\s[^;&|\n]*\Z")  # which inherits no variable
_QUOTED = re.compile(r"""\\.|'[^']*'|"(?:\\.|[^"\\])*"|(?P<open>['"])""", re.DOTALL)


@dataclass(frozen=True)
class Plan:
    command: list[str]
    env: dict[str, str]
    stop: str | None = None  # a shell line
    stops_again: bool = False  # once the command has ended, since it may have been in the middle of starting something


def direct(setup: Setup, values: dict[str, str]) -> Plan:
    # A shell would pass an empty value, and the bare name would be taken for a key or a path.
    env = {name: expanded(value, values) for name, value in setup.env.items() if not _is_unset(value)}
    container = container_in(setup.command)
    if container is None:
        return Plan([expanded(word, values) for word in setup.command], env)
    name = f"batchlens-{secrets.token_hex(4)}"
    # A key stays off the command line, which every user of the machine can read. sudo would not pass it on.
    keys = {key: value for key, value in env.items() if is_secret(key, value) and "sudo" not in container.runtime}
    given = container.given({key: setup.env[key] for key in env if key not in keys}, setup.names_config)
    given = given.plus(*(("-e", key) for key in keys), ("--name", name))
    runtime = shlex.join(expanded(word, values) for word in container.runtime)
    # Old releases fail to remove what does not exist.
    stop = f"{runtime} rm -f {name} || ! {runtime} container inspect {name} >/dev/null 2>&1"
    return Plan([expanded(word, values) for word in given.words()], keys, stop, stops_again=True)


def deployed(setup: Setup, values: dict[str, str], start: str, stop: str, env_file: Path) -> Plan:
    env = {name: expanded(value, values) for name, value in setup.env.items() if not _is_unset(value)}
    command = [expanded(word, values) for word in replace(setup, env={name: setup.env[name] for name in env}).words]
    env_file.write_text("".join(f"{name}={value}\n" for name, value in env.items()), "utf-8")
    values = values | {"command": shlex.join(command), "env_file": str(env_file)}
    variables = [] if "{env_file}" in start else [f"{name}={value}" for name, value in env.items()]
    remote = shlex.join(["env", *variables, *command] if variables else command)
    start = _with_command(start, values, remote)
    env |= {f"BATCHLENS_{name.upper()}": value for name, value in values.items()}
    return Plan(["sh", "-c", start], env, filled(stop, values))


def _is_unset(value: str) -> bool:
    return bool(re.fullmatch(r"\$\w+|\$\{\w+\}", value)) and expanded(value, {}) == value


def _with_command(start: str, values: dict[str, str], remote: str) -> str:
    """Fill in `start`, so that {command} keeps its words through any quotes around it, and through ssh."""
    written, *later = (filled(part, values) for part in re.split(r"(?<!\$)\{command\}", start))
    line = written
    for part in later:
        opening = next((match for match in _QUOTED.finditer(written) if match["open"]), None)
        before = written[: opening.start()] if opening else written
        # ssh hands its arguments to another shell, which inherits no variable.
        by_ssh = _UNQUOTED_SSH.search(_QUOTED.sub("", before))
        text = remote if by_ssh or _EXEC.search(before) else values["command"]
        if opening:
            line += f"{opening[0]}{shlex.quote(text)}{opening[0]}"
        else:
            line += shlex.quote(text) if by_ssh else text
        line, written = line + part, f"{written}COMMAND{part}"
    return line
