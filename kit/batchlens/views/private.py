"""What a private report may show. Each value is built up from facts that are known to be safe; no text is copied."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

from ..records import Trial
from ..setups.setup import OMIT, Option, Setup
from ..setups.table import known_engines
from .conclusions import Findings

HIDDEN = "HIDDEN"
_TRIAL_FACTS = (
    "id purpose outcome bursts load top way onsets fluent full warm_up lingers requests seconds launch_seconds"
)
_MACHINE_FACTS = ("system", "GPUs", "driver")  # the kit's own measurements
_FLAG = re.compile(r"--?[A-Za-z][\w.-]{0,60}")
_NAME = re.compile(r"[A-Za-z_][\w.-]{0,80}")
_NUMBER = r"-?\d{1,9}(\.\d{1,9})?(e-?\d+)?"
_SAFE_VALUE = re.compile(
    rf"(?i){_NUMBER}(,{_NUMBER})*|true|false|on|off|none|null|auto"
    r"|(b?f|b?float|(nv|mx)?fp|int)\d\d?(_e\dm\d)?|q\d_[01]"  # number formats
    r"|\{(port|config|python)\}|python[\d.]*|serve|docker|podman|run|0\.0\.0\.0|127\.0\.0\.1"
)


def private_findings(findings: Findings) -> Findings:
    names = {option.name: _option_name(option, number) for number, option in enumerate(findings.options, 1)}
    # A difference without dashes may be a positional word, such as a model's path.
    held = [name if _FLAG.fullmatch(name) else HIDDEN for name in findings.held]
    return Findings(
        [_option(option, names) for option in findings.options],
        [_trial(trial, names) for trial in findings.trials],
        held,
        [_trial(hint, names) for hint in findings.hints],
        findings.budget_spent,
        [name for name in findings.fixed if _FLAG.fullmatch(name)],
    )


def private_workload(description: str) -> str:
    sizes = re.match(r"\d+ prompts of up to about \d+ tokens, \d+ out", description)
    return sizes[0] if sizes else "left out"


def _option_name(option: Option, number: int) -> str:
    is_positional = option.off[0][0] == ("positional",)
    return f"argument {number}" if is_positional else option.name


def _option(option: Option, names: Mapping[str, str]) -> Option:
    edits = tuple((key, _value(value) if key[0] in ("config", "env") else _edit(value)) for key, value in option.off)
    needs = tuple(names[name] for name in option.needs)
    facts = {fact: getattr(option, fact) for fact in ("weight", "pointed_to_by", "sizes_cache")}
    return Option(names[option.name], edits, needs, value=option.value and _argument(option.value), **facts)


def _edit(words: Any) -> Any:
    return _words(words) if isinstance(words, list) else _value(words)


def _trial(trial: Trial, names: Mapping[str, str]) -> Trial:
    return Trial(
        **{fact: getattr(trial, fact) for fact in _TRIAL_FACTS.split()},
        verdict=replace(trial.verdict, detail=""),
        off=[names[name] for name in trial.off],
        shown_off=[name for name in trial.shown_off if _FLAG.fullmatch(name)],
        setup=trial.setup and _setup(trial.setup),
        environment=_environment(trial.environment),
    )


def _environment(facts: Mapping[str, str]) -> dict[str, str]:
    shown = {}
    name, _, version = facts.get("engine", "").partition(" ")
    if name in known_engines():
        release = re.match(r"[vb]?\d+(\.\d+)*(rc\d+)?", version)
        shown["engine"] = f"{name} {release[0]}" if release else name
    return shown | {fact: facts[fact] for fact in _MACHINE_FACTS if fact in facts}


def _setup(setup: Setup) -> Setup:
    return Setup(tuple(_words(setup.command)), _value(setup.config), _value(setup.env), setup.config_file)


def _words(words: Sequence[str]) -> list[str]:
    shown = []
    for word in words:
        flag, equals, argument = word.partition("=")
        if _FLAG.fullmatch(flag):
            shown.append(f"{flag}={_argument(argument)}" if equals else flag)
        elif any(Path(word).name in engine.programs for engine in known_engines().values()):
            shown.append(Path(word).name)
        else:
            shown.append(_argument(word))
    return shown


def _argument(word: str) -> str:
    try:
        return json.dumps(_value(json.loads(word))) if word.startswith('{"') else str(_value(word))
    except ValueError:
        return HIDDEN


def _value(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {name if _NAME.fullmatch(str(name)) else HIDDEN: _value(item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [_value(item) for item in value]
    is_safe = _SAFE_VALUE.fullmatch(str(value)) or str(value) in _table_values()
    return value if is_safe else HIDDEN


@cache
def _table_values() -> set[str]:
    suspects = [suspect for engine in known_engines().values() for suspect in engine.suspects]
    return {OMIT, *(str(value) for s in suspects for value in (s.safe, s.default, *s.pins.values()))}
