"""Setups, and the options in which they differ."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from ..inputs import dump_yaml
from .container import container_in
from .words import expanded as expanded
from .words import filled as filled
from .words import plain, quoted

# Where a setting lives: ("flag", "kv-cache-dtype"), ("config", "a", "b"), ("env", "NAME") or ("program",).
Key = tuple[str, ...]
# Takes the place of a value in an edit, which then removes the setting.
OMIT = "<omit>"
Edit = tuple[Key, Any]
PRINTED_PORT = 8000


@dataclass(frozen=True)
class Setup:
    """Everything that starts one server. The command may hold {port}, {config} and {python}."""

    command: tuple[str, ...]
    config: Mapping[str, Any] = field(default_factory=dict)
    env: Mapping[str, str] = field(default_factory=dict)
    config_file: str = "config.yaml"

    @property
    def names_config(self) -> bool:
        return any("{config}" in word for word in (*self.command, *self.env.values()))

    @property
    def words(self) -> tuple[str, ...]:
        """What runs. A container inherits nothing, so its line holds the variables and the config's mount too."""
        container = container_in(self.command)
        return container.given(self.env, self.names_config).words() if container else self.command

    def config_at(self, port: int) -> str:
        """The config file of a server on a port."""
        return replace(self, config=_with_port(self.config, port)).config_text()

    def config_text(self) -> str:
        if self.config_file.endswith(".json"):
            return json.dumps(self.config, indent=2) + "\n"
        return dump_yaml(dict(self.config))

    def lines(self) -> list[str]:
        """One setting a line, so that two setups can be compared with a diff."""
        command = " ".join(map(quoted, self.words))
        config = ["# {config}", *self.config_text().splitlines()] if self.config else []
        env = [f"{name}={quoted(value)}" for name, value in self.env.items() if not container_in(self.command)]
        return [*env, *re.sub(r" (?=--?[A-Za-z])", "\n  ", command).split("\n"), *config]

    def as_script(self) -> str:
        """Shell lines that start it as they stand."""
        file = f"batchlens-{self.config_file}"  # the user's own may lie in the same folder
        values = {"port": str(PRINTED_PORT), "python": "python3", "config": f"$PWD/{file}"}

        def written(word: str) -> str:
            # Masking writes the home folder as ~, which a shell expands only at the start of a word.
            return quoted(re.sub(r'(?<=[=:"])~/', "${HOME}/", filled(word, values)))

        env = {} if container_in(self.command) else self.env
        lines = [f"{name}={written(value)}" for name, value in env.items()] + [written(self.words[0])]
        for word in self.words[1:]:
            lines[-1] += (" \\\n  " if re.match(r"--?[A-Za-z]", word) else " ") + written(word)
        document = f"cat > {file} <<'END_OF_CONFIG'\n{self.config_at(PRINTED_PORT)}END_OF_CONFIG\n"
        return document * self.names_config + " \\\n".join(lines)

    def __str__(self) -> str:
        lines = self.lines()
        end = lines.index("# {config}") if self.config else len(lines)
        return "\n".join([" ".join(line.strip() for line in lines[:end]), *lines[end:]])


@dataclass(frozen=True)
class Option:
    """One way in which the failing setup differs from a safe one. It is on in the failing setup."""

    name: str
    off: tuple[Edit, ...]
    needs: tuple[str, ...] = ()
    weight: float = 1.0  # how usual a suspect it is
    shown_on: str | None = None  # matches the engine's effective configuration while this is on
    shown_off: str | None = None  # and while it is off. Neither matches where the engine does not say
    pointed_to_by: tuple[str, ...] = ()  # the triggers that make it a likelier suspect
    sizes_cache: bool = False  # so switching it may only move a threshold
    value: str | None = None  # as the failing setup has it; None for a switch or a default

    @property
    def label(self) -> str:
        """Its name, marked where the option is the lack of something, such as of --enforce-eager."""
        value = self.off[0][1]
        lacking = value is True or value == [self.name] or "DISABLE" in self.name and value == "1"
        return f"(no {self.name})" if lacking else self.name

    @property
    def as_on(self) -> str:
        """With its value, such as `--kv-cache-dtype fp8`."""
        joint = {"env": "=", "config": ": "}.get(self.off[0][0][0], " ")
        return self.label if self.value is None else f"{self.name}{joint}{self.value}"

    @property
    def replacement(self) -> str | None:
        """What takes its place when it is off, if anything."""
        key, value = self.off[0]
        if value == OMIT:
            return None
        if isinstance(value, list) and key[0] != "config":
            written = " ".join(map(quoted, value))
        else:
            written = f"{self.name}={plain(value)}" if key[0] == "env" else f"{self.name}: {json.dumps(value)}"
        return written if self.value is None else f"{written} in place of {self.value}"

    def undoing(self) -> str:
        """How to switch it off, in words."""
        if self.replacement is None:
            return f"remove {self.name}"
        return f"{'set' if self.off[0][0][0] in ('env', 'config') else 'use'} {self.replacement}"


def described(options: Sequence[Option], off: Sequence[str]) -> str:
    """A setup by the options that are on or by those that are off, whichever is shorter."""
    on = [option.as_on for option in options if option.name not in off]
    if not off or not on:
        return "every option off" if off else "the failing setup"
    if len(on) < len(off):
        return f"only {', '.join(on)}"
    changed = [option for option in options if option.name in off]
    swapped = [option for option in changed if option.replacement and (option.value or option.label != option.name)]
    without = ", ".join(option.label for option in changed if option not in swapped)
    return "; ".join([*[f"without {without}"] * bool(without), *(f"with {o.replacement}" for o in swapped)])


def _with_port(value: Any, port: int) -> Any:
    if isinstance(value, Mapping):
        return {key: _with_port(item, port) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_with_port(item, port) for item in value]
    if isinstance(value, str):
        return port if value == "{port}" else filled(value, {"port": str(port)})
    return value
