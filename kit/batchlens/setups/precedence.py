"""Where an engine lets a flag override its config file, or the file void a flag."""

from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

from ..inputs import InputError, parse_yaml
from .settings import find, key_of, pieces
from .setup import OMIT, Edit, Key, Option, Setup
from .table import Engine


def overrides_in_config(setup: Setup, engine: Engine, touching: Collection[Key] = (("config",),)) -> Setup:
    """With each `--set a.b=VALUE` that touches these keys moved into the config, whose edits it would override."""
    if not engine.override_flag:
        return setup
    command: list[str] = []
    config = setup.config
    for piece in pieces(setup.command, engine):
        name, _, text = str(piece.value).partition("=")
        key = ("config", *name.split("."))
        touches = any(key[: len(other)] == other[: len(key)] for other in touching)
        if piece.key == key_of(engine.override_flag, engine) and text and touches:
            with suppress(InputError):  # it stays in the command, for the engine to refuse
                config = _with_value(config, key[1:], parse_yaml(text, name))
                continue
        command += piece.words
    return replace(setup, command=tuple(command), config=config)


def _with_value(block: Any, path: Key, value: Any) -> Any:
    if not path:
        return value
    block = block if isinstance(block, Mapping) else {}
    return {**block, path[0]: _with_value(block.get(path[0]), path[1:], value)}


def holding_replaced_flags(option: Option, failing: Setup, engine: Engine) -> Option:
    """Where a config block voids a flag, a toggle that adds or removes the block would change that setting too."""
    (key, value), held = option.off[0], list[Edit]()
    for rule in engine.replaced_flags:
        flag, inside = find(failing, engine, rule["flag"]), key_of(rule["key"], engine)
        if not flag or key[:2] != inside[:2] or not engine.covers(rule.get("since"), rule.get("until")):
            continue
        if inside[1] not in failing.config:
            held.append((inside, parse_yaml(str(flag.value), flag.name)))
        elif value == OMIT:
            held.append((flag.key, OMIT))
    return replace(option, off=(*option.off, *held))
