"""What can be known to be wrong with a setup before paying for a launch."""

import re
from collections.abc import Iterator

from ..case import Case
from ..records import Finding
from ..setups.options import is_on, value_of, with_dialect
from ..setups.settings import Setting, edit_for, edited, key_of, settings
from ..setups.setup import Setup
from ..setups.table import Engine


def check_case(case: Case) -> list[Finding]:
    load = case.levels[-1], case.workload.input_tokens, case.workload.max_tokens
    return check_setup(case.failing, case.engine) + check_load(case.failing, case.engine, *load)


def check_setup(setup: Setup, engine: Engine) -> list[Finding]:
    engine = with_dialect(engine, setup)
    findings, meant = [], setup
    for setting, right in _misplaced(setup, engine):
        inverted = ("disable" in right) != ("disable" in setting.name)
        cause = f"{setting.name} is misplaced or renamed in {engine.name} {engine.version or '(newest)'}"
        remedy = f"Write it as {right}{', with the opposite value' if inverted else ''}."
        findings.append(Finding(f"{cause}: it is ignored or stops the launch.", remedy))
        if setting.value is True and not inverted and "." not in right:
            meant = edited(meant, engine, [edit_for(right, True, engine)])
    return [*findings, *_conflicts(meant, engine)]


def _misplaced(setup: Setup, engine: Engine) -> Iterator[tuple[Setting, str]]:
    """Settings that this version calls by another name, each with that name."""
    current = engine.current_suspects
    valid = {key_of(name, engine) for suspect in current for name in (suspect.name, *suspect.pins)}
    for key, setting in settings(setup, engine).items():
        if key[0] == "env" or key in valid:
            continue
        # A last part as plain as `backend` or `dtype` means something else in another block.
        alike = [
            known
            for known in engine.suspects
            if (other := key_of(known.name, engine)) == key
            or other[0] == key[0]
            and other[-1] == key[-1]
            and "_" in key[-1]
        ]
        right = [s.name for k in alike for s in current if s.name == k.name or k.feature and s.feature == k.feature]
        if right:
            yield setting, right[0]


def _conflicts(setup: Setup, engine: Engine) -> Iterator[Finding]:
    on = {suspect.feature for suspect in engine.current_suspects if is_on(suspect, setup, engine)}
    for rule in engine.conflicts:
        if (
            engine.covers(rule.get("since"), rule.get("until"))
            and on.issuperset(rule.get("features", []))
            and re.search(rule.get("when", ""), str(setup), re.IGNORECASE)
        ):
            yield Finding(rule["cause"], rule["remedy"])


def check_load(setup: Setup, engine: Engine, concurrency: int, input_tokens: int, max_tokens: int) -> list[Finding]:
    engine, findings = with_dialect(engine, setup), []
    limits = [(name, concurrency, f"concurrency {concurrency}", "the rest will queue") for name in engine.caps]
    total = input_tokens + max_tokens
    limits += [(name, total, f"{total} tokens a request", "requests will be refused or cut") for name in engine.context]
    chunking = [is_on(suspect, setup, engine) for suspect in engine.current_suspects if suspect.feature == "chunking"]
    if chunking and engine.token_budget:
        outcome = f"requests {'would fail with' if any(chunking) else 'will fail, with'} chunked prefill off"
        limits.append((engine.token_budget, input_tokens, f"{input_tokens} prompt tokens", outcome))
    for name, asked, load, outcome in limits:
        limit = str(value_of(setup, engine, name))
        if limit.isdigit() and 0 < int(limit) < asked:
            remedy = f"Raise {name} to {asked} or more, or lower the load."
            findings.append(Finding(f"The sweep asks for {load}, over {name} {limit}: {outcome}.", remedy))
    return findings
