"""Putting a pasted server on a free port of this machine alone, whatever address its command had."""

import re
from dataclasses import replace
from pathlib import Path

from ..inputs import InputError
from .container import Container, container_in
from .settings import HOSTS, PORTS, edit_for, edited, settings
from .setup import Setup
from .table import Engine, known_engines
from .words import filled

# The kit names a container, keeps it in the foreground, publishes it and removes it.
_TAKEN_OVER = "--name --detach --interactive --tty --rm --restart --cidfile --publish --publish-all --replace".split()
_ELSEWHERE = re.compile(
    r"(?:^|/| )(ssh|kubectl|sbatch|systemctl|(?:docker|podman)[ -](?:exec|compose|start))\b(?![\w/.-])"
)
_NO_SERVERS = re.compile(r"lm[-_]eval|llama-(?:cli|bench|perplexity)|trtllm-(?:bench|build|eval)|sglang\.bench\w+")


def on_loopback(setup: Setup, engine: Engine) -> Setup:
    _check_it_serves_here(setup, engine)
    container = container_in(setup.command)
    if container is None:
        return _listening(setup, engine, "127.0.0.1")
    network = "".join(container.values("--network")[-1:])
    if network == "none" or network.startswith("container:") or container.values("--pod"):
        raise InputError("the kit cannot publish a port on that container's network; remove --network or --pod")
    setup = replace(setup, command=container.without(_TAKEN_OVER).words())
    if network == "host":
        return _listening(setup, engine, "127.0.0.1")
    # Docker forwards to the container's own interface, so a server on the container's loopback is out of reach.
    inner_port = "{port}" if _takes_a_port(setup, engine) else _published_port(container)
    setup = _listening(setup, engine, "0.0.0.0", needs_port=not inner_port)
    inside = container_in(setup.command)
    assert inside
    return replace(setup, command=inside.plus(("-p", f"127.0.0.1:{{port}}:{inner_port}")).words())


def _listening(setup: Setup, engine: Engine, host: str, needs_port: bool = True) -> Setup:
    if needs_port and not _takes_a_port(setup, engine):
        container = container_in(setup.command)
        program = container.image if container else Path(setup.command[0]).name
        raise InputError(
            f"write {{port}} where `{program}` takes its port, as in --port {{port}}. "
            "If it is no server, give the command that starts one"
        )
    port_is_placed = "{port}" in str(setup)
    wanted = {
        name: filled(value, {"host": host})
        for name, value in _address_settings(setup, engine).items()
        if not (port_is_placed and value == "{port}")
    }
    return edited(setup, engine, [edit_for(name, value, engine) for name, value in wanted.items()])


def _address_settings(setup: Setup, engine: Engine) -> dict[str, str]:
    if engine.programs:
        return engine.listens_by
    written = settings(setup, engine)
    hosts = [written[key].name for key in HOSTS if key in written and isinstance(written[key].value, str)]
    ports = [written[key].name for key in PORTS if key in written]
    return dict.fromkeys(hosts, "{host}") | dict.fromkeys(ports[:1], "{port}")


def _takes_a_port(setup: Setup, engine: Engine) -> bool:
    return "{port}" in f"{setup} {_address_settings(setup, engine)}"


def _published_port(container: Container) -> str | None:
    ports = [published.split(":")[-1].removesuffix("/tcp") for published in container.values("--publish")]
    return ports[0] if len(ports) == 1 else None


def _check_it_serves_here(setup: Setup, engine: Engine) -> None:
    if "{port}" in str(setup):
        return  # the user has said where it listens
    if elsewhere := _ELSEWHERE.search(" ".join(setup.command[:3])):
        raise InputError(
            f"`{elsewhere[1]}` starts the server out of the kit's reach. Give the server's own command as `failing`, "
            "and say how to deploy it with `start`, `stop` and `url`"
        )
    if engine.programs:
        return
    names = [Path(word).name for word in setup.command]
    subcommands = {name: word for known in known_engines().values() for name, word in known.subcommands.items()}
    for index, name in enumerate(names):
        is_value = index and setup.command[index - 1].startswith("--")
        if not is_value and (_NO_SERVERS.fullmatch(name) or name in subcommands and index == 0):
            called = " ".join(names[:2]) if name in subcommands else name
            example = f"{name} {subcommands[name]}" if name in subcommands else "vllm serve MODEL"
            raise InputError(f"`{called}` is no server. Give the command that starts one, such as `{example}`")
