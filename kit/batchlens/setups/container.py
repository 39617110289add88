"""A `docker run` or `podman run` line, cut where the runtime's words end and the server's begin."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

Flag = tuple[str, ...]  # its name, and its value if it takes one

_RUNTIMES = {"docker", "podman", "nerdctl"}
# Every other flag of `run` takes a value.
_SWITCHES = (
    "-d -i -t -P -q --detach --interactive --tty --publish-all --quiet --rm --init --privileged --read-only "
    "--no-healthcheck --oom-kill-disable --sig-proxy --disable-content-trust --use-api-socket "
    "--replace --rmi --env-host --http-proxy --no-hosts --no-hostname --passwd --read-only-tmpfs --tls-verify "
    "--unsetenv-all"
).split()
_LONG_NAMES = {
    "-d": "--detach",
    "-i": "--interactive",
    "-t": "--tty",
    "-P": "--publish-all",
    "-p": "--publish",
    "-e": "--env",
    "-v": "--volume",
    "-w": "--workdir",
    "--net": "--network",
}


@dataclass(frozen=True)
class Container:
    runtime: tuple[str, ...]  # such as `sudo docker`
    flags: tuple[Flag, ...]
    image: str
    arguments: tuple[str, ...]

    def words(self) -> tuple[str, ...]:
        flags = (word for flag in self.flags for word in flag)
        return (*self.runtime, "run", *flags, self.image, *self.arguments)

    def values(self, long_name: str) -> list[str]:
        return [flag[-1] for flag in self.flags if _long(flag) == long_name]

    def without(self, long_names: Collection[str]) -> Container:
        return replace(self, flags=tuple(flag for flag in self.flags if _long(flag) not in long_names))

    def plus(self, *flags: Flag) -> Container:
        return replace(self, flags=(*self.flags, *flags))

    def given(self, env: Mapping[str, str], reads_config: bool) -> Container:
        """With a setup's variables and config file on the inside."""
        mount = [("-v", "{config}:{config}:ro,z")] if reads_config else []
        return self.plus(*(("-e", f"{name}={value}") for name, value in env.items()), *mount)

    def on_the_host(self, path: str) -> str | None:
        """Where a file of the container lies outside it, if it is mounted."""
        inside = Path(*self.values("--workdir")[-1:], path)
        mounts = [volume.split(":")[:2] for volume in self.values("--volume") if ":" in volume]
        for mount in self.values("--mount"):
            source, target = (
                re.search(rf"\b(?:{key})=([^,]+)", mount) for key in ("source|src", "target|dst|destination")
            )
            mounts += [[source[1], target[1]]] if source and target else []
        for outer, inner in sorted(mounts, key=lambda mount: -len(mount[1])):
            if inside.is_relative_to(inner):
                return str(Path(outer, inside.relative_to(inner)))
        return None


def container_in(command: Sequence[str]) -> Container | None:
    runtime = next((index for index, word in enumerate(command) if Path(word).name in _RUNTIMES), None)
    if runtime is None or "run" not in command[runtime + 1 : runtime + 4] or "compose" in command[runtime:][:2]:
        return None
    run = command.index("run", runtime)
    rest, flags = list(command[run + 1 :]), []
    while rest and rest[0].startswith("-"):
        flags += _next_flags(rest)
    return Container(tuple(command[:run]), tuple(flags), rest[0], tuple(rest[1:])) if rest else None


def server_start(command: Sequence[str]) -> int:
    """Where the server's own words begin. In a container's line, that is at the image."""
    container = container_in(command)
    return len(command) - len(container.arguments) - 1 if container else 0


def _next_flags(rest: list[str]) -> list[Flag]:
    """Take one flag from the words, or several from a word such as -itd."""
    word = rest.pop(0)
    if word.startswith("--"):
        name, equals, value = word.partition("=")
        if name in _SWITCHES:
            return [(word,)]
        return [(name, value if equals or not rest else rest.pop(0))]
    flags: list[Flag] = []
    for index, letter in enumerate(word[1:], 2):
        if f"-{letter}" not in _SWITCHES:
            attached = word[index:].removeprefix("=")
            return [*flags, (f"-{letter}", attached if attached or not rest else rest.pop(0))]
        flags.append((f"-{letter}",))
    return flags


def _long(flag: Flag) -> str:
    name = flag[0].partition("=")[0]
    return _LONG_NAMES.get(name, name)
