"""Options for the flags, config keys and variables that the user wrote, beyond the table's suspects."""

from collections.abc import Sequence
from pathlib import Path

from .container import container_in
from .fixed import MODEL, bare, tables_for, why_fixed
from .settings import ADDRESS, POSITIONAL, PROGRAM, Setting, find, key_of, pieces, same, settings, suspect_at
from .setup import OMIT, Key, Option, Setup
from .table import Engine, Suspect

# Below a table's suspects, which start at 1. A setting that switches one of those off is seldom at fault itself.
WEIGHT, CAUTIOUS_WEIGHT = 1.8, 0.3
# Their own flags may be what confines a server.
_CONFINING = {"apptainer", "singularity", "kubectl", "ssh", "sudo", "unshare", "bwrap"}
_SUBCOMMANDS = {"serve", "server", "run", "start", "launch"}


def written_options(
    failing: Setup, engine: Engine, usual: Sequence[Option], positional: Sequence[str]
) -> tuple[list[Option], dict[str, str]]:
    """The options beside the table's `usual` ones, and for each other setting the reason why it is none."""
    options, fixed = [], {}
    own = {option.name for option in usual}
    for setting in settings(failing, engine, positional).values():
        if setting.key in (PROGRAM, POSITIONAL) or setting.name in own:
            continue
        reason = (
            _why_the_tables(setting, failing, engine, usual)
            or why_fixed(setting, engine)
            or _why_idle(setting, engine)
            or _why_the_wrappers(setting, failing, engine)
        )
        if reason:
            fixed[setting.name] = reason
        else:
            options.append(_option(setting, engine))
    if container := container_in(failing.command):
        flags = (flag[0] for flag in container.flags if flag[0] not in ("-p", "--entrypoint"))
        fixed = dict.fromkeys(flags, f"it is a flag of {Path(container.runtime[-1]).name}") | fixed
    return options, fixed


def trailing_model(failing: Setup, engine: Engine) -> tuple[str, ...]:
    """In `server --switch org/model`, the last word looks like an argument, but nothing else names a model."""
    parts = [part for part in pieces(failing.command, engine) if part.key not in ADDRESS]
    for part in parts[1:]:
        if part.key == POSITIONAL:
            if part.value not in _SUBCOMMANDS:
                return ()
        elif why_fixed(part, engine) == MODEL:
            return ()
    last = parts[-1]
    if last.key[0] != "flag" or len(last.words) == 1 or why_fixed(last, engine):
        return ()
    word = last.words[-1]
    return (word,) if "/" in word and not word.startswith("{") and "=" not in word else ()


def switches_off(setting: Setting | None, suspect: Suspect) -> bool:
    """Whether the user has written the safe value of a suspect that would otherwise be on."""
    return setting is not None and suspect.default is not None and same(setting.value, suspect.safe)


def _why_the_tables(setting: Setting, failing: Setup, engine: Engine, usual: Sequence[Option]) -> str | None:
    """Two options that edit one setting would undo each other."""
    for option in usual:
        keys = [key for key, _ in option.off]
        if suspect := suspect_at(keys[0], engine):
            # Where the user has written what a pin holds still, the user's value serves as the pin.
            keys += [found.key for name in suspect.pinned if (found := find(failing, engine, name))]
        if any(_overlap(setting.key, key) for key in keys):
            return f"it changes only with {option.name}"
    return None


def _overlap(one: Key, other: Key) -> bool:
    """Whether they are the same setting, or one is a block that holds the other."""
    paths = [[part for step in key for part in step.split(".")] for key in (one, other)]
    return all(mine == theirs for mine, theirs in zip(*paths, strict=False))


def _why_idle(setting: Setting, engine: Engine) -> str | None:
    if setting.key[0] == "config" and engine.config_holds_flags and setting.value is False:
        return "the engine ignores a false in its config file"
    for suspect in _suspects_for(setting, engine):
        if suspect.default is not None and same(_as_flag(setting, engine).value, suspect.default):
            return "it has its default value"
    return None


def _why_the_wrappers(setting: Setting, failing: Setup, engine: Engine) -> str | None:
    program = pieces(failing.command, engine)[0].words
    if setting.key[0] == "flag" and len(program) == 1:
        words = (Path(word).name for word in failing.command)
        if wrapper := next((word for word in words if word in _CONFINING), None):
            return f"it may be a flag of {wrapper}"
    return None


def _as_flag(setting: Setting, engine: Engine) -> Setting:
    """A config key as the flag that it stands for, where it does."""
    if setting.key[0] != "config" or not engine.config_holds_flags:
        return setting
    value = False if bare(setting.name).startswith("no-") else setting.value
    return Setting(key_of(f"--{setting.name}", engine), setting.name, value)


def _suspects_for(setting: Setting, engine: Engine) -> list[Suspect]:
    key = _as_flag(setting, engine).key
    return [suspect for suspect in engine.current_suspects if key_of(suspect.name, engine) == key]


def _option(setting: Setting, engine: Engine) -> Option:
    # A key that is true may be so by default too, and then removing it would change nothing.
    is_true_key = setting.key[0] == "config" and setting.value is True and not engine.config_holds_flags
    alike = [suspect for table in tables_for(engine) for suspect in _suspects_for(setting, table)]
    cautious = any(switches_off(_as_flag(setting, engine), suspect) for suspect in alike)
    pointers = [] if cautious else [pointer for suspect in alike for pointer in suspect.pointed_to_by]
    return Option(
        setting.name,
        ((setting.key, False if is_true_key else OMIT),),
        weight=CAUTIOUS_WEIGHT if cautious else WEIGHT,
        pointed_to_by=tuple(dict.fromkeys(pointers)),
        sizes_cache=any(suspect.sizes_cache for suspect in alike),
    )
