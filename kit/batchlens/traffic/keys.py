"""A case's `workload`, `concurrency` and `hunt`, checked."""

import json
import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from ..inputs import InputError, within
from ..inputs.schema import Keys, validated
from ..judge.checks import Check
from .prompt_files import read_prompts
from .prompts import Prompt, built_in
from .rounds import Hunt
from .rows import prompts_from
from .workload import Workload

MAX_CONCURRENCY, MAX_PROMPTS, MAX_TOKENS, MAX_WORKLOAD_TOKENS = 4096, 100_000, 1_000_000, 10**8


class _WorkloadKeys(Keys):
    prompts: int | str | Path | list[Any] | None = None
    max_tokens: int | None = None
    input_tokens: int | None = None
    request: dict[Any, Any] = {}
    endpoint: str | None = None
    seed: int = 0


def levels_from(concurrency: Any) -> list[int]:
    listed = concurrency.replace(",", " ").split() if isinstance(concurrency, str) else concurrency
    numbers = [int(n) if str(n).isdigit() else n for n in ([listed] if isinstance(listed, int) else listed)]
    levels = sorted({within(number, 1, MAX_CONCURRENCY, "concurrency") for number in numbers} - {1})
    if not levels:
        raise InputError("concurrency needs a level above 1, to compare with the solo runs")
    return levels


def hunt_from(given: bool | str | int) -> Hunt | None:
    if isinstance(given, bool):
        return Hunt() if given else None
    amount = re.fullmatch(r"(\d{1,7}(?:\.\d+)?) *(requests|s|sec\w*|m|min\w*|h|hours?)", str(given).strip())
    if not amount:
        raise InputError(f"hunt must be true, false, or like `30 minutes` or `5000 requests`, not {given!r}")
    if amount[2] == "requests":
        return Hunt(requests=int(float(amount[1])), seconds=0)
    return Hunt(seconds=float(amount[1]) * {"s": 1, "m": 60, "h": 3600}[amount[2][0]])


def workload_from(given: Any, top: int, directory: Path = Path(), check: Check | None = None) -> Workload:
    keys = validated(_WorkloadKeys, given, "workload")
    request = _checked_fields(keys.request, "request")
    asked = request.pop("max_tokens", Workload.max_tokens)
    max_tokens = within(asked if keys.max_tokens is None else keys.max_tokens, 1, MAX_TOKENS, "max_tokens")
    prompts = []
    for number, prompt in enumerate(_prompts(keys, top, directory), 1):
        _check_json(prompt.messages, f"prompt {number}")
        prompts.append(replace(prompt, fields=_checked_fields(prompt.fields, f"prompt {number}")))
    if any("max_tokens" in prompt.fields for prompt in prompts):
        # The workload's figure becomes the longest of all, so the rows that relied on it must state their own.
        prompts = [replace(prompt, fields={"max_tokens": max_tokens, **prompt.fields}) for prompt in prompts]
        max_tokens = max(prompt.fields["max_tokens"] for prompt in prompts)
    endpoint = _endpoint(keys.endpoint, prompts)
    return Workload(_told_apart(prompts, endpoint), max_tokens, request, endpoint, keys.seed, check)


def _prompts(keys: _WorkloadKeys, top: int, directory: Path) -> list[Prompt]:
    source = min(max(top, 16), 32) if keys.prompts is None else keys.prompts
    if isinstance(source, int) or isinstance(source, str) and source.isdecimal():
        count = within(int(source), 1, MAX_PROMPTS, "prompts")
        input_tokens = 1 if keys.input_tokens is None else keys.input_tokens
        within(input_tokens, 1, min(MAX_TOKENS, MAX_WORKLOAD_TOKENS // count), "input_tokens")
        return built_in(count, input_tokens, keys.seed)
    if keys.input_tokens is not None:
        raise InputError("input_tokens sizes the built-in prompts; leave it out with prompts of your own")
    if isinstance(source, list):
        prompts = prompts_from((f"prompt {index}", record) for index, record in enumerate(source, 1))
    else:
        prompts = read_prompts(directory / Path(source).expanduser())
    within(len(prompts), 1, MAX_PROMPTS, "the number of prompts")
    return prompts


def _told_apart(prompts: list[Prompt], endpoint: str) -> list[Prompt]:
    """One text may go to two adapters, say, and neither answer may be judged by the other's solo run."""
    first_fields: dict[str, Mapping[str, Any]] = {}
    distinct = []
    for number, prompt in enumerate(prompts, 1):
        if first_fields.setdefault(prompt.text, prompt.fields) == prompt.fields:
            distinct.append(prompt)
        elif endpoint == "chat":
            messages = prompt.messages or [{"role": "user", "content": prompt.text}]
            text = json.dumps({"messages": messages, **prompt.fields}, ensure_ascii=False)
            distinct.append(replace(prompt, text=text, messages=messages))
        else:
            raise InputError(f"prompt {number} repeats a text with other fields; reword it, or use the chat endpoint")
    return distinct


def _checked_fields(given: Mapping[str, Any], what: str) -> dict[str, Any]:
    """Request fields, with the limit on tokens under its one name."""
    _check_json(given, what)
    fields = dict(given)
    if fields.get("n") not in (None, 1):
        raise InputError(f"n in {what} must be 1: each output is compared with one solo run")
    limits = [fields.pop(name, None) for name in ("max_completion_tokens", "max_tokens")]
    limit = next((limit for limit in limits if limit is not None), None)
    if limit is not None:
        fields["max_tokens"] = within(limit, 1, MAX_TOKENS, f"max_tokens in {what}")
    return fields


def _check_json(value: Any, what: str) -> None:
    try:
        json.dumps(value, allow_nan=False)
    except (TypeError, ValueError, RecursionError) as problem:
        raise InputError(f"the fields of {what} must be JSON ({problem}); put quotes around dates") from None


def _endpoint(given: str | None, prompts: list[Prompt]) -> str:
    endpoint = given or next((prompt.endpoint for prompt in prompts if prompt.endpoint), "chat")
    if endpoint not in ("chat", "completions"):
        raise InputError(f"endpoint must be chat or completions, not {endpoint!r}")
    for number, prompt in enumerate(prompts, 1):
        if prompt.endpoint not in (None, endpoint):
            raise InputError(f"prompt {number} needs the {prompt.endpoint} endpoint, but the workload's is {endpoint}")
    return endpoint
