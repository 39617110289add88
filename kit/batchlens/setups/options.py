"""Which options a failing setup has, and the setup with some of them off."""

import json
import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from ..inputs import InputError, suggestion
from ..masking import Redactor, is_secret
from .fixed import CAP, INACTIVE, KEY, WORKERS, bare, is_cap
from .precedence import holding_replaced_flags, overrides_in_config
from .settings import ADDRESS, POSITIONAL, Setting, edit_for, edited, find, key_of, pieces, same, settings, suspect_at
from .setup import OMIT, Edit, Key, Option, Setup
from .table import Engine, Suspect
from .words import plain
from .written import switches_off, trailing_model, written_options

MAX_OPTIONS = 60


@dataclass(frozen=True)
class Switchboard:
    failing: Setup
    engine: Engine
    options: tuple[Option, ...]
    positional: tuple[str, ...] = ()
    held: tuple[str, ...] = ()  # differences from `working` that no trial toggles
    fixed: Mapping[str, str] = field(default_factory=dict)  # settings that are no options, each with the reason
    inactive: tuple[Option, ...] = ()  # the engine says that they are off already, and trials keep them so

    def setup(self, off: Collection[str]) -> Setup:
        edits = [edit for option in self.options if option.name in off for edit in option.off]
        # A pin holds a setting still only for as long as its own option is on.
        own = [option.off[0] for option in self.options if option.name in off]
        if not off:
            return self.failing
        edits += [option.off[0] for option in self.inactive]
        start = overrides_in_config(self.failing, self.engine, [key for key, _ in edits])
        return edited(start, self.engine, [*edits, *own], self.positional)

    def without_inactive(self, names: Collection[str]) -> Switchboard:
        """Left alone, such an option may come on in a trial that switches off what had ruled it out."""
        inactive = tuple(option for option in self.options if option.name in names)
        options = tuple(
            replace(option, needs=tuple(name for name in option.needs if name not in names))
            for option in self.options
            if option.name not in names
        )
        fixed = {option.name: INACTIVE for option in inactive} | dict(self.fixed)
        return replace(self, options=options, inactive=inactive, fixed=fixed)

    def named(self, name: str) -> str:
        """The option that a user means by a name, with or without its dashes or its block."""
        names = [option.name for option in self.options]
        matches = [n for n in names if n == name] or [
            n for n in names if bare(name) in (bare(n), bare(n.split(".")[-1]))
        ]
        matches = matches or [o.name for o in self.options if o.off[0][0] == key_of(name, self.engine)]
        if not matches and (why := {bare(fixed): why for fixed, why in self.fixed.items()}.get(bare(name))):
            raise InputError(f"{name} is not one option of this case: {why}")
        if len(matches) != 1:
            raise InputError(f"{name} is not one option of this case; {suggestion(name, names)}")
        return matches[0]

    def with_dependents(self, off: Iterable[str]) -> list[str]:
        off = set(off)
        for _ in self.options:
            off |= {option.name for option in self.options if off.intersection(option.needs)}
        return [option.name for option in self.options if option.name in off]

    def all_but(self, on: Iterable[str]) -> list[str]:
        """What is off when only these options, and what they need, are on."""
        on = set(on)
        return [o.name for o in self.options if not on.intersection(self.with_dependents([o.name]))]


def value_of(setup: Setup, engine: Engine, name: str, default: Any = None) -> Any:
    setting = find(setup, engine, name)
    return default if setting is None else setting.value


def with_dialect(engine: Engine, setup: Setup) -> Engine:
    """Until the engine or the user gives a version, the config's own keys date it."""
    if engine.version:
        return engine
    dated = (entry["version"] for entry in engine.dialects if any(find(setup, engine, k) for k in entry["keys"]))
    return engine.at(next(dated, None))


def is_on(suspect: Suspect, setup: Setup, engine: Engine) -> bool:
    value = value_of(setup, engine, suspect.name, suspect.default)
    if value is None or same(value, suspect.default if suspect.safe == OMIT else suspect.safe):
        return False
    return _matches(suspect.when, setup) and not any(
        suspect.name in rule["suspects"]
        and engine.covers(rule.get("since"), rule.get("until"))
        and not (rule.get("without_gpu") and engine.has_gpu)
        and _matches(rule.get("when"), setup)
        for rule in engine.inactive
    )


def _matches(pattern: str | None, setup: Setup) -> bool:
    return not pattern or bool(re.search(pattern, str(setup), re.IGNORECASE))


def _differences(failing: Setup, working: Setup, engine: Engine) -> tuple[list[Option], tuple[str, ...]]:
    # `server --switch MODEL` and `server MODEL` share a positional word that the first alone does not reveal.
    both = [pieces(setup.command, engine) for setup in (failing, working)]
    positional = {piece.words[0] for parts in both for piece in parts if piece.key == POSITIONAL}
    last = [parts[-1] for parts in both]
    if last[0].key != last[1].key and last[0].words[-1] == last[1].words[-1] and "/" in last[0].words[-1]:
        positional.add(last[0].words[-1])
    leaves = [settings(setup, engine) for setup in (failing, working)]
    whole = {key for side in leaves for key in side}
    for key in (key_of(suspect.name, engine) for suspect in engine.suspects if suspect.safe == OMIT):
        whole |= {key} if not all(any(k[: len(key)] == key for k in side) for side in leaves) else set()
    whole -= {key for side in leaves for key, setting in side.items() if setting.value == {}}
    ours, theirs = (settings(setup, engine, positional, whole) for setup in (failing, working))
    defaults = {key_of(s.name, engine): s.default for s in engine.current_suspects if s.default is not None}
    options = []
    for key in ours | theirs:
        mine, safe = ours.get(key), theirs.get(key)
        values = [side.value if side else defaults.get(key, OMIT) for side in (mine, safe)]
        written = (mine or theirs[key]).name
        if values[0] == values[1] or key in ADDRESS:
            continue
        if key == POSITIONAL and mine:
            written = next((word for word in mine.words if not safe or word not in safe.words), written)
        options.append(Option(written, ((key, OMIT if safe is None else list(safe.words) or safe.value),)))
    return options, tuple(sorted(positional))


def _switch_off(name: str, safe: Any, failing: Setup, engine: Engine) -> Option:
    setting, edit = find(failing, engine, name), edit_for(name, safe, engine)
    # The user's config file may hold what the table knows as a flag.
    in_config: list[Edit] = [(setting.key, OMIT)] if setting and setting.key != edit[0] else []
    return Option(setting.name if setting else name, (edit, *in_config))


def _safe_value(setting: Setting) -> Any:
    return not setting.value if setting.key[0] == "config" and isinstance(setting.value, bool) else OMIT


def _chosen(suspects: Iterable[str], board: Switchboard) -> list[Option]:
    options = []
    for name in suspects:
        if isinstance(suspects, Mapping):
            options.append(
                _switch_off(name, OMIT if suspects[name] is None else suspects[name], board.failing, board.engine)
            )
            continue
        try:
            known = board.named(str(name))
            options += [option for option in board.options if option.name == known]
        except InputError:
            if not (setting := find(board.failing, board.engine, str(name))):
                written = [s.name for s in settings(board.failing, board.engine).values() if len(s.key) > 1]
                known = suggestion(str(name), [*dict.fromkeys([*(o.name for o in board.options), *written])])
                raise InputError(f"the suspect {name} is not in the failing setup; {known}") from None
            options.append(_switch_off(name, _safe_value(setting), board.failing, board.engine))
    return options


def _annotated(option: Option, names: Mapping[Key, str], failing: Setup, engine: Engine, pin: bool) -> Option:
    """Add what the table knows of an option: its prior, what it needs, and what must be held still."""
    suspect = suspect_at(option.off[0][0], engine)
    if suspect is None:
        return option
    if switches_off(find(failing, engine, suspect.name), suspect):
        # With this option off the feature comes on, so what the table knows of the feature points the other way.
        return replace(option, weight=suspect.weight, sizes_cache=suspect.sizes_cache)
    needed = names.get(key_of(suspect.needs, engine)) if suspect.needs else None
    pins: list[Edit] = []
    for name, value in suspect.pins.items():
        rule = value if isinstance(value, Mapping) else {"value": value}
        if not any(find(failing, engine, other) for other in rule.get("unless", [name])):
            pins += _switch_off(name, rule["value"], failing, engine).off
    # Against `working`, the user's two setups are the ends of the search, so nothing is added to them.
    reaches_safe = pin or option.off[0][1] == edit_for(suspect.name, suspect.safe, engine)[1]
    return replace(
        option,
        off=(*option.off, *(pins if pin else [])),
        needs=(needed,) if needed else (),
        weight=suspect.weight,
        shown_on=suspect.shown_on if reaches_safe else None,
        shown_off=suspect.shown_off if reaches_safe else None,
        pointed_to_by=tuple(suspect.pointed_to_by),
        sizes_cache=suspect.sizes_cache,
    )


def _is_key(option: Option, failing: Setup, engine: Engine) -> bool:
    if Redactor().prose(option.name) != option.name:
        return True
    sides = (settings(setup, engine) for setup in (failing, edited(failing, engine, option.off)))
    return any(is_secret(option.name, side[key].value) for side in sides if (key := option.off[0][0]) in side)


def _why_never(option: Option, failing: Setup, engine: Engine, of_workers: Collection[str]) -> str | None:
    """Why it is no option, even if the user names it."""
    if option.off[0][0] in [("env", name) for name in of_workers]:
        return WORKERS
    if is_cap(option.name, engine):
        return CAP
    return KEY if _is_key(option, failing, engine) else None


def _usual(failing: Setup, engine: Engine) -> list[Option]:
    """The table's suspects that are on."""
    table = {suspect.name: suspect for suspect in engine.current_suspects}
    on = [
        s for s in engine.current_suspects if all(is_on(t, failing, engine) for t in (s, table.get(s.needs or "", s)))
    ]
    return [_switch_off(suspect.name, suspect.safe, failing, engine) for suspect in on]


def _with_written(board: Switchboard, of_workers: Collection[str]) -> Switchboard:
    """The table's options, followed by what else the user wrote."""
    positional = trailing_model(board.failing, board.engine)
    written, fixed = written_options(board.failing, board.engine, board.options, positional)
    options = list(board.options)
    for option in written:
        if why := _why_never(option, board.failing, board.engine, of_workers):
            fixed[option.name] = why
        elif len(options) < MAX_OPTIONS:
            options.append(option)
        else:
            fixed[option.name] = f"a case has at most {MAX_OPTIONS} options; choose them with `suspects`"
    return replace(board, options=tuple(options), positional=positional, fixed=fixed | dict(board.fixed))


def switchboard(
    failing: Setup,
    engine: Engine,
    working: Setup | None = None,
    suspects: Iterable[str] | None = None,
    of_workers: Collection[str] = (),
) -> Switchboard:
    """`of_workers` names the variables that a launch gets from its worker, whatever its setup says."""
    as_written, failing = failing, overrides_in_config(failing, engine)
    working = working and overrides_in_config(working, engine)
    options, positional = _differences(failing, working, engine) if working else (_usual(failing, engine), ())
    differences = [option.name for option in options if working]
    if suspects is not None:
        options = _chosen(suspects, Switchboard(failing, engine, tuple(options)))
    fixed = {option.name: why for option in options if (why := _why_never(option, failing, engine, of_workers))}
    options = list({option.name: option for option in options if option.name not in fixed}.values())
    if len(options) > MAX_OPTIONS:
        raise InputError(f"{len(options)} options are over the limit of {MAX_OPTIONS}; narrow them with `suspects`")
    names = {option.off[0][0]: option.name for option in options}
    annotated = tuple(_annotated(option, names, failing, engine, pin=working is None) for option in options)
    held = tuple(name for name in differences if name not in names.values())
    fixed = dict.fromkeys(held, "`suspects` leaves it out") | fixed
    board = Switchboard(failing, engine, annotated, positional, held, fixed)
    if working is None:
        board = _with_written(board, of_workers) if suspects is None else board
        board = replace(board, options=tuple(holding_replaced_flags(o, failing, engine) for o in board.options))
    return replace(board, failing=as_written, options=tuple(_with_value(o, board) for o in board.options))


def _with_value(option: Option, board: Switchboard) -> Option:
    key = option.off[0][0]
    setting = settings(board.failing, board.engine, board.positional, whole=[key]).get(key)
    setting = setting or (find(board.failing, board.engine, option.name) if key[0] == "flag" else None)
    if setting is None or key == POSITIONAL or isinstance(setting.value, bool):
        return option
    return replace(
        option, value=plain(setting.value) if isinstance(setting.value, str) else json.dumps(setting.value, default=str)
    )
