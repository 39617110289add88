"""Setups, and the options in which they differ."""

import json
import os
import re
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import yaml

from ..inputs import InputError

# Where a setting lives: ("flag", "kv-cache-dtype"), ("config", "a", "b"), ("env", "NAME") or ("program",).
Key = tuple[str, ...]
# Takes the place of a value in an edit, which then removes the setting.
OMIT = "<omit>"
Edit = tuple[Key, Any]


@dataclass(frozen=True)
class Setup:
    """Everything that starts one server. The command may hold {port}, {config} and {python}."""

    command: tuple[str, ...]
    config: Mapping[str, Any] = field(default_factory=dict)
    env: Mapping[str, str] = field(default_factory=dict)
    config_file: str = "config.yaml"

    def config_at(self, port: int) -> str:
        """The config file of a server on a port."""
        return self.config_text().replace("'{port}'", str(port))

    def config_text(self) -> str:
        if self.config_file.endswith(".json"):
            return json.dumps(self.config, indent=2) + "\n"
        return yaml.safe_dump(dict(self.config), sort_keys=False, allow_unicode=True)

    def lines(self) -> list[str]:
        """One setting a line, so that two setups can be compared with a diff."""
        command = " ".join(word if re.fullmatch(r"\{\w+\}", word) else shlex.quote(word) for word in self.command)
        config = ["# {config}", *self.config_text().splitlines()] if self.config else []
        env = [f"{name}={shlex.quote(value)}" for name, value in self.env.items()]
        return [*env, *re.sub(r" (?=--?[A-Za-z])", "\n  ", command).split("\n"), *config]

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

    @property
    def label(self) -> str:
        """Its name, marked where the option is the lack of something, such as of --enforce-eager."""
        value = self.off[0][1]
        lacking = value is True or value == [self.name] or "DISABLE" in self.name and value == "1"
        return f"(no {self.name})" if lacking else self.name

    def undoing(self) -> str:
        """How to switch it off, in words."""
        key, value = self.off[0]
        if value == OMIT:
            return f"remove {self.name}"
        if isinstance(value, list) and key[0] != "config":
            return f"use {shlex.join(value)}"
        return f"set {self.name}={value}" if key[0] == "env" else f"set {self.name}: {json.dumps(value)}"


def described(options: Sequence[Option], off: Sequence[str]) -> str:
    """A setup by the options that are on or by those that are off, whichever is shorter."""
    on, without = ([o.label for o in options if (o.name in off) == wanted] for wanted in (False, True))
    if not off or not on:
        return "every option off" if off else "the failing setup"
    return f"only {', '.join(on)}" if len(on) < len(off) else f"without {', '.join(without)}"


def split_command(line: str) -> tuple[tuple[str, ...], dict[str, str]]:
    """A pasted command line as its words and its leading NAME=value variables."""
    # YAML folds a continuation's line break into a space; word processors leave no-break spaces.
    line = re.sub(r"\\[ \t]*\r?\n|(?<!\S)\\(?:\s|$)|\xa0", " ", line)
    line = re.sub(r"(?m)^\s*#.*|\s#\s.*|^\s*\$ |^\s*export (?=\w+=)", "", line)
    try:
        words = shlex.split(line)
    except ValueError as problem:
        raise InputError(f"cannot read the command: {str(problem).lower()}") from None
    for word in words:
        if re.fullmatch(r"&&?|\|\|?|;|\d?>>?\S*|<", word):
            raise InputError(f"the command holds the shell operator {word}; remove it, or put it in a script")
        if re.match("[–—][A-Za-z]", word):
            raise InputError(f"{word} in the command starts with a typographic dash; write --")
    env = {}
    words = words[1:] if words[:1] == ["env"] and "=" in "".join(words[1:2]) else words
    while words and re.match(r"[A-Za-z_]\w*=", words[0]):
        name, _, env[name] = words.pop(0).partition("=")
    if not words:
        raise InputError("the command is empty")
    return tuple(words), env


def expanded(word: str, values: dict[str, str]) -> str:
    return filled(os.path.expandvars(os.path.expanduser(word)), values)  # noqa: PTH111 (Path would rewrite the word)


def filled(text: str, values: dict[str, str]) -> str:
    return re.sub(r"(?<!\$)\{(\w+)\}", lambda match: values.get(match[1], match[0]), text)
