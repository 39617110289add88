"""Engine tables: YAML files that docs/engines.md describes."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import Any, Required, TypedDict

from packaging.version import Version
from pydantic import with_config

from ..inputs import InputError, parse_yaml, read_text, suggestion
from ..inputs.schema import KNOWN_KEYS_ONLY, validated
from ..inputs.yaml_text import NULL
from .container import container_in, server_start
from .setup import OMIT

TABLES = Path(__file__).with_name("tables")
# The triggers that may point to a suspect: the traffic shapes, and `padding` for a fault that spares powers of two.
POINTERS = (
    "fresh",
    "mixed",
    "soak",
    "prefix",
    "staggered",
    "cancelled",
    "long",
    "crowded",
    "sampling",
    "json",
    "tools",
    "images",
    "turns",
    "adapters",
    "padding",
)
# YAML would read version 0.20 as the number 0.2.
_TEXT_PLACES = {r"(\w+/\d+/)?(since|until|version)": NULL}


@with_config(KNOWN_KEYS_ONLY)
class Conflict(TypedDict, total=False):
    cause: Required[str]
    remedy: Required[str]
    features: list[str]
    when: str
    since: str | None
    until: str | None


@with_config(KNOWN_KEYS_ONLY)
class Inactive(TypedDict, total=False):
    suspects: Required[list[str]]
    when: str
    without_gpu: bool
    since: str | None
    until: str | None


@with_config(KNOWN_KEYS_ONLY)
class ReplacedFlag(TypedDict, total=False):
    flag: Required[str]
    key: Required[str]
    since: str | None
    until: str | None


@with_config(KNOWN_KEYS_ONLY)
class Dialect(TypedDict):
    version: str
    keys: list[str]


@with_config(KNOWN_KEYS_ONLY)
class VersionPlace(TypedDict):
    path: str | list[str]
    key: str


@with_config(KNOWN_KEYS_ONLY)
class ConfigPlace(TypedDict, total=False):
    path: str | list[str]
    log: str | list[str]


@with_config(KNOWN_KEYS_ONLY)
class SizePlace(TypedDict, total=False):
    pattern: str
    path: str | list[str]
    settings: list[str]


@with_config(KNOWN_KEYS_ONLY)
@dataclass(frozen=True)
class Suspect:
    name: str
    safe: Any = OMIT
    default: Any = None
    weight: float = 1.0
    needs: str | None = None
    pins: dict[str, Any] = field(default_factory=dict)
    when: str | None = None
    feature: str | None = None
    shown_on: str | None = None
    shown_off: str | None = None
    pointed_to_by: list[str] = field(default_factory=list)
    sizes_cache: bool = False
    since: str | None = None
    until: str | None = None

    @property
    def pinned(self) -> list[str]:
        """The settings that its pins hold still, or whose presence takes a pin's place."""
        rules = [rule for rule in self.pins.values() if isinstance(rule, dict)]
        return [*self.pins, *(name for rule in rules for name in rule.get("unless", []))]


@with_config(KNOWN_KEYS_ONLY)
@dataclass(frozen=True)
class Engine:
    name: str = "unknown"
    programs: list[str] = field(default_factory=list)
    subcommands: dict[str, str] = field(default_factory=dict)
    images: str | None = None
    image_starts_it: bool = True
    owned_by: str | None = None
    listens_by: dict[str, str] = field(default_factory=lambda: {"--host": "{host}", "--port": "{port}"})
    launch_env: dict[str, str] = field(default_factory=dict)
    config_flags: list[str] = field(default_factory=lambda: ["--config", "--extra_llm_api_options"])
    config_holds_flags: bool = False
    override_flag: str | None = None
    replaced_flags: list[ReplacedFlag] = field(default_factory=list)
    aliases: dict[str, list[str]] = field(default_factory=dict)
    caps: list[str] = field(default_factory=list)
    context: list[str] = field(default_factory=list)
    fixed: dict[str, str] = field(default_factory=dict)
    token_budget: str | None = None
    suspects: list[Suspect] = field(default_factory=list)
    inactive: list[Inactive] = field(default_factory=list)
    conflicts: list[Conflict] = field(default_factory=list)
    dialects: list[Dialect] = field(default_factory=list)
    ready: str = "/health"
    lists_its_model: bool = True
    version_at: VersionPlace | None = None
    effective: ConfigPlace | None = None
    batch_log: str | None = None
    batch_metric: str | None = None
    context_at: list[SizePlace] = field(default_factory=list)
    cache_at: list[SizePlace] = field(default_factory=list)
    adapter_name: str = "{id}"
    reset_cache: str | None = None
    solo_fields: list[str] = field(default_factory=lambda: ["cache_salt", "prompt_logprobs"])
    logprobs_unsafe: str | None = None
    version: str | None = None
    has_gpu: bool = True  # until a launch shows that its machine has none

    def at(self, version: str | None) -> Engine:
        return replace(self, version=version)

    def covers(self, since: str | None, until: str | None) -> bool:
        """Whether an entry holds for this version. An unknown version counts as the newest."""
        version = release(self.version or "9999")
        return (not since or version >= release(since)) and (not until or version < release(until))

    @property
    def current_suspects(self) -> list[Suspect]:
        return [suspect for suspect in self.suspects if self.covers(suspect.since, suspect.until)]


def alternatives(written: str | list[str]) -> list[str]:
    """A table gives several where versions differ, and the first that works counts."""
    return [written] if isinstance(written, str) else written


def release(text: str) -> Version:
    """The release that a version belongs to. A candidate sorts with its release, in the order of its number."""
    numbers = re.search(r"(\d+(?:\.\d+)*)(?:rc(\d+))?", str(text))
    if not numbers:
        raise InputError(f"{text!r} is not a version; write one such as 0.19.0")
    return Version(f"{numbers[1]}.post{numbers[2] or 999}")


def _read(path: Path) -> Engine:
    table = parse_yaml(read_text(path), str(path), _TEXT_PLACES)
    engine = validated(Engine, table, str(path))
    if "name" not in table:
        raise InputError(f"{path} needs `name`")
    for suspect in engine.suspects:
        for pointer in suspect.pointed_to_by:
            if pointer not in POINTERS:
                raise InputError(
                    f"unknown trigger {pointer!r} for {suspect.name} in {path}; {suggestion(pointer, POINTERS)}"
                )
    names = [suspect.name for suspect in engine.suspects]
    for name in (name for rule in engine.inactive for name in rule["suspects"] if name not in names):
        raise InputError(f"`inactive` in {path} names {name}, which is no suspect; {suggestion(name, names)}")
    return engine


@cache
def known_engines() -> dict[str, Engine]:
    return {engine.name: engine for engine in map(_read, sorted(TABLES.glob("*.yaml")))}


def named_engine(name: str, directory: Path = Path()) -> Engine:
    if name.endswith((".yaml", ".yml")):
        return _read(directory / Path(name).expanduser())
    for engine in known_engines().values():
        if _plain(name) in map(_plain, [engine.name, engine.owned_by or "", *engine.programs]):
            return engine
    raise InputError(f"unknown engine {name!r}; {suggestion(name, known_engines())} (or give a table's path)")


def _plain(name: str) -> str:
    return re.sub(r"[\W_]", "", name.lower())


def program_index(command: Sequence[str], engine: Engine) -> int | None:
    """Where the engine's own program stands in a command, behind any wrapper. An image may stand for it."""
    start = server_start(command)
    names = [Path(word).name.removesuffix(".py") for word in command]
    # Past --port, a word such as `vllm` is the value of a flag.
    own_flags = command.index("--port") if "--port" in command[start:] else len(command)
    for index in range(start + bool(start), own_flags):
        subcommand = engine.subcommands.get(names[index])
        if names[index] in engine.programs and subcommand in (None, *command[index + 1 : index + 2]):
            return index
    return start if _starts_by_itself(command, engine) else None


def _starts_by_itself(command: Sequence[str], engine: Engine) -> bool:
    container = container_in(command)
    if container is None:
        return False
    if entry := container.values("--entrypoint"):
        return Path(entry[-1]).name in engine.programs
    return bool(engine.image_starts_it and engine.images and re.search(engine.images, container.image))


def engine_of(command: Sequence[str]) -> Engine:
    return next((e for e in known_engines().values() if program_index(command, e) is not None), Engine())


def version_in_tag(command: Sequence[str], engine: Engine) -> str | None:
    """Only an engine's own images are tagged with its version."""
    container = container_in(command)
    if not (container and engine.images and re.search(engine.images, container.image)):
        return None
    tagged = re.search(r":v?(\d+\.\d+\.\d+(?:rc\d+)?)[^/]*$", container.image)
    return tagged[1] if tagged else None
