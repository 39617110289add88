"""Reading and editing one setting of a setup, leaving the rest as the user wrote it."""

import copy
import json
import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from ..inputs import InputError, parse_json
from .container import server_start
from .setup import OMIT, Edit, Key, Setup
from .table import Engine, Suspect, program_index
from .words import variable_text

PROGRAM: Key = ("program",)
POSITIONAL: Key = ("positional",)
# How servers are told their address, the likeliest first.
PORTS: list[Key] = [("flag", f"{kind}port") for kind in ("", "server-", "http-", "api-", "listen-", "service-")]
HOSTS: list[Key] = [("flag", name) for name in ("host", "hostname", "server-name", "server-host", "http-host")]
ADDRESS = {*PORTS, *HOSTS}
_END_OF_FLAGS = "--"
_SWITCH = re.compile(r"--(?:trust|enable|disable|no|enforce)[-_]")
_LIST_ITEM = re.compile(r'\d+|[\w.-]+=.+|\{\s*".+', re.DOTALL)  # a number, NAME=PATH or JSON
_FLAG = re.compile(r"--?[A-Za-z][\w.-]*(?==|$)")


@dataclass(frozen=True)
class Setting:
    key: Key
    name: str  # as the user wrote it
    value: Any  # for a flag: True, False for its --no- form, or its arguments
    words: tuple[str, ...] = ()


def flag_key(name: str, engine: Engine) -> tuple[Key, bool]:
    """The key that all spellings of a flag share, and whether this spelling switches it on."""
    base, dot, inner = name.partition(".")
    spelling = base.replace("_", "-")
    for canonical, others in engine.aliases.items():
        if spelling in (other.replace("_", "-") for other in others):
            spelling = canonical.replace("_", "-")
    bare = spelling.lstrip("-")
    return ("flag", bare.removeprefix("no-") + dot + inner), not bare.startswith("no-")


def key_of(name: str, engine: Engine) -> Key:
    if name.startswith("-"):
        return flag_key(name, engine)[0]
    return ("env", name) if name.isupper() else ("config", *name.split("."))


def suspect_at(key: Key, engine: Engine) -> Suspect | None:
    return next((suspect for suspect in engine.current_suspects if key_of(suspect.name, engine) == key), None)


def same(one: Any, other: Any) -> bool:
    """Whether two values are one, though a command holds as text what a table holds as a number."""
    return str(one).lower() == str(other).lower()


def _program_end(command: tuple[str, ...], engine: Engine) -> int:
    index = program_index(command, engine)
    if index is None:
        start = server_start(command)
        if _END_OF_FLAGS in command and any(map(_FLAG.match, command[command.index(_END_OF_FLAGS) :])):
            start = max(start, command.index(_END_OF_FLAGS) + 1)  # as in `wrapper -- server --flag`
        scripts = (
            i
            for i, word in enumerate(command[start + 1 :], start + 1)
            if (word.endswith((".py", ".sh")) and not command[i - 1].startswith("--"))
            or (command[i - 1] == "-m" and "python" in Path(command[i - 2]).name)
        )
        index = next(scripts, start)
    return index + 1


def pieces(command: tuple[str, ...], engine: Engine, positional: Collection[str] = ()) -> list[Setting]:
    """A command cut into its program, its flags with their arguments, and its positional words."""
    end = _program_end(command, engine)
    switches = {key_of(s.name, engine) for s in engine.suspects if isinstance(s.safe, bool) or s.default is False}
    groups: list[tuple[Key, list[str]]] = [(PROGRAM, list(command[:end]))]
    for index, word in enumerate(command[end:], end):
        key, words = groups[-1]
        # Past a known engine's first argument, a plain word is no part of a list: a model's name may come last.
        past_list = len(words) > 1 and engine.programs and not _LIST_ITEM.fullmatch(word)
        full = key in switches or "=" in words[0] or past_list
        full = full or key in ADDRESS and len(words) > 1 or "/" in word and bool(_SWITCH.match(words[0]))
        if _END_OF_FLAGS in command[end : index + 1]:
            groups.append((POSITIONAL, [word]))
        elif flag := _FLAG.match(word):
            groups.append((flag_key(flag[0], engine)[0], [word]))
        elif key[0] == "flag" and not full and word not in positional:
            words.append(word)
        else:
            groups.append((POSITIONAL, [word]))
    return [_setting(key, tuple(words), engine) for key, words in groups]


def _setting(key: Key, words: tuple[str, ...], engine: Engine) -> Setting:
    if key[0] != "flag":
        return Setting(key, "program version" if key == PROGRAM else words[0], " ".join(words), words)
    name, _, attached = words[0].partition("=")
    return Setting(key, name, " ".join(filter(None, [attached, *words[1:]])) or flag_key(name, engine)[1], words)


def _leaves(config: Mapping[str, Any], whole: Collection[Key], path: Key = ("config",)) -> Iterable[Setting]:
    for name, value in config.items():
        key = (*path, str(name))
        if isinstance(value, Mapping) and value and key not in whole:
            yield from _leaves(value, whole, key)
        else:
            yield Setting(key, ".".join(key[1:]), value)


def settings(
    setup: Setup, engine: Engine, positional: Collection[str] = (), whole: Collection[Key] = ()
) -> dict[Key, Setting]:
    """Every setting of a setup. Config blocks are opened, except those named in `whole`."""
    found: dict[Key, Setting] = {}
    for piece in pieces(setup.command, engine, positional):
        if earlier := found.get(piece.key):
            value = piece.value if isinstance(piece.value, bool) else f"{earlier.value} {piece.value}"
            piece = replace(earlier, value=value, words=earlier.words + piece.words)
        found[piece.key] = piece
    found |= {leaf.key: leaf for leaf in _leaves(setup.config, whole)}
    return found | {("env", name): Setting(("env", name), name, value) for name, value in setup.env.items()}


def find(setup: Setup, engine: Engine, name: str) -> Setting | None:
    """Where the user set what a table calls `name`: as a flag, inside a flag's JSON, or in the config file."""
    key = key_of(name, engine)
    found = settings(setup, engine, whole=[key])
    if key in found:
        return found[key]
    if key[0] != "flag":
        return None
    base, _, inner = key[1].partition(".")
    if inner and inner in (block := _json_argument(found.get(("flag", base)))):
        return Setting(key, f"{found['flag', base].name}.{inner}", block[inner])
    if dotted := next((setting for other, setting in found.items() if _inside(other, key)), None):
        return Setting(key, dotted.name.partition(".")[0], dotted.value)
    for written, value in setup.config.items() if engine.config_holds_flags else ():
        other, positive = flag_key(f"--{written}", engine)
        if other == key and value is not False:  # these engines turn a false into no flag at all
            return Setting(("config", written), written, value if positive else False)
    return None


def _inside(key: Key, flag: Key) -> bool:
    return key[0] == flag[0] == "flag" and key[1].startswith(f"{flag[1]}.")


def _json_argument(setting: Setting | None) -> dict[str, Any]:
    try:
        return dict(parse_json(setting.value, setting.name)) if setting else {}
    except ValueError, TypeError:
        return {}


def edit_for(name: str, value: Any, engine: Engine) -> Edit:
    """The edit that gives a table's setting a table's value."""
    key = key_of(name, engine)
    if value == OMIT or key[0] == "config":
        return key, value
    if key[0] == "env":
        return key, variable_text(value)
    if isinstance(value, bool):
        return key, [name if value else f"--no-{key[1]}"]
    return key, [name, *map(str, value if isinstance(value, list) else [value])]


def edited(setup: Setup, engine: Engine, edits: Iterable[Edit], positional: Collection[str] = ()) -> Setup:
    parts = [(piece.key, list(piece.words)) for piece in pieces(setup.command, engine, positional)]
    config, env = copy.deepcopy(dict(setup.config)), dict(setup.env)
    # Inner keys first, so that an edit of a whole block has the last word.
    for key, value in sorted(edits, key=lambda edit: -len(edit[0])):
        if key[0] == "config":
            _put(config, key[1:], value)
        elif key[0] == "env":
            _put(env, key[1:], value)
        else:
            parts = _with_words(parts, key, [] if value == OMIT else list(value), engine)
    result = replace(setup, command=tuple(word for _, words in parts for word in words), config=config, env=env)
    return reading_config(result, engine) if config else result


def config_flag(setup: Setup, engine: Engine) -> Setting | None:
    flag = next(filter(None, (find(setup, engine, name) for name in engine.config_flags)), None)
    # An engine that turns its file into flags looks for the bare word, and so ignores --config=FILE.
    return None if flag and engine.config_holds_flags and "=" in "".join(flag.words[:1]) else flag


def reading_config(setup: Setup, engine: Engine) -> Setup:
    """With the flag that makes the engine read the setup's config, without which a toggle there would do nothing."""
    if setup.names_config:
        return setup
    if not engine.config_flags:
        raise InputError(f"{engine.name} takes no config file; write {{config}} where your command does")
    flag = config_flag(setup, engine)
    name = flag.name if flag else engine.config_flags[0]
    return edited(setup, engine, [(flag.key if flag else ("flag", "config"), [name, "{config}"])])


def _with_words(parts: list[tuple[Key, list[str]]], key: Key, words: list[str], engine: Engine) -> list[Any]:
    base, _, inner = key[-1].partition(".")
    for other, written in parts if inner and words else []:
        if other == ("flag", base) and (block := _json_argument(_setting(other, tuple(written), engine))):
            # A dotted flag beside the user's JSON would replace all of it.
            value = int(words[1]) if words[1].isdigit() else words[1]
            key, words = other, [written[0].partition("=")[0], json.dumps(block | {inner: value})]
    parts = [part for part in parts if words or not _inside(part[0], key)]
    places = (index for index, (other, written) in enumerate(parts) if other == key or written == [_END_OF_FLAGS])
    first = next(places, len(parts))
    return [*parts[:first], (key, words), *(part for part in parts[first:] if part[0] != key)]


def _put(block: dict[str, Any], path: Key, value: Any) -> None:
    if len(path) > 1:
        inner = dict(block[path[0]]) if isinstance(block.get(path[0]), Mapping) else {}
        _put(inner, path[1:], value)
        value = inner or OMIT
    if value == OMIT:
        block.pop(path[0], None)
    else:
        block[path[0]] = copy.deepcopy(value)
