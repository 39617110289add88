"""The prompts and request parameters, and the traffic shapes made from them."""

import json
import random
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from math import ceil
from pathlib import Path
from typing import Any

from ..inputs import InputError, within
from ..inputs.schema import Keys, validated
from ..judge.checks import Check
from ..records import Load, Request
from .prompt_files import read_prompts
from .prompts import Prompt, built_in, diary
from .rows import prompt_from

MAX_CONCURRENCY, MAX_PROMPTS, MAX_TOKENS, MAX_WORKLOAD_TOKENS = 4096, 100_000, 1_000_000, 10**8
SHAPES = ("plain", "fresh", "mixed", "prefix", "soak")
_LONG_TOKENS = (2500, 600, 1200, 600)
_PREFIX_TOKENS = 300
_SOAK_PASSES = 20


class _WorkloadKeys(Keys):
    prompts: int | str | Path | list[Any] | None = None
    max_tokens: int | None = None
    input_tokens: int | None = None
    request: dict[Any, Any] = {}
    endpoint: str | None = None
    seed: int = 0


@dataclass(frozen=True)
class Workload:
    prompts: list[Prompt]
    max_tokens: int = 48  # of the longest request; a prompt's own may be lower
    request: dict[str, Any] = field(default_factory=dict)
    endpoint: str = "chat"
    seed: int = 0
    check: Check | None = None

    @property
    def input_tokens(self) -> int:
        """Roughly, for the longest prompt."""
        return max(len(prompt.text) for prompt in self.prompts) * 2 // 9

    def __str__(self) -> str:
        fields = "".join(f", {name}={value}" for name, value in self.request.items())
        return f"{len(self.prompts)} prompts of up to about {self.input_tokens} tokens, {self.max_tokens} out{fields}"

    def burst(self, load: Load, number: int) -> list[Prompt]:
        """The prompts of a trial's nth burst. The order changes, so that each prompt meets other slots."""
        prompts = [_shortened(prompt, load.prompt_share) for prompt in self.prompts]
        if load.shape == "prefix":
            prompts = [_after(diary(_PREFIX_TOKENS, self.seed), prompt) for prompt in prompts]
        if number:
            random.Random(f"{self.seed} {number}").shuffle(prompts)
        count = load.requests or max(len(prompts), load.concurrency) * (_SOAK_PASSES if load.shape == "soak" else 1)
        prompts = [prompts[index % len(prompts)] for index in range(count)]
        for index, prompt in enumerate(prompts):
            # No cache has seen this opening, so the server must really prefill what follows.
            opening = f"Ticket {random.Random(f'{self.seed} {number} {index}').randrange(10**6)}. "
            if load.shape == "fresh":
                prompts[index] = _after(opening, prompt)
            elif load.shape == "mixed" and index % 4 == 1 and index < 4 * len(_LONG_TOKENS):
                prompts[index] = _after(opening + diary(_LONG_TOKENS[index // 4] * load.prompt_share, index), prompt)
        return prompts

    def requests(self, load: Load, number: int) -> list[Request]:
        return [self._request(prompt, load) for prompt in self.burst(load, number)]

    def _request(self, prompt: Prompt, load: Load) -> Request:
        body = self.body(prompt, load.max_tokens or self.max_tokens)
        in_the_request = ("prompt", "max_tokens") if prompt.messages else ("prompt", "max_tokens", "messages")
        return Request(
            prompt=prompt.text,
            endpoint=self.endpoint,
            fields={name: value for name, value in body.items() if name not in in_the_request},
            max_tokens=body["max_tokens"],
            temperature=body.get("temperature", 1),
            ignore_eos=bool(body.get("ignore_eos")),
            marker=prompt.marker,
            answer=prompt.answer,
            shape=load.shape,
            **prompt.timing,
        )

    @cached_property
    def limits(self) -> set[int]:
        """The prompts' own max_tokens. Any other is a request that the kit has shortened."""
        return {prompt.fields.get("max_tokens", self.max_tokens) for prompt in self.prompts}

    def body(self, prompt: Prompt, max_tokens: int) -> dict[str, Any]:
        messages = prompt.messages or [{"role": "user", "content": prompt.text}]
        body = {"messages": messages} if self.endpoint == "chat" else {"prompt": prompt.text}
        fields = body | {"temperature": 0, "stream": True} | self.request | dict(prompt.fields)
        fields["max_tokens"] = min(max_tokens, prompt.fields.get("max_tokens", max_tokens))
        usage = {"stream_options": {"include_usage": True}} if fields["stream"] else {}
        return {name: value for name, value in (usage | fields).items() if value is not None}


def _after(opening: str, prompt: Prompt) -> Prompt:
    messages = prompt.messages
    if messages:
        first = messages[0].get("content") or ""
        content = opening + first if isinstance(first, str) else [{"type": "text", "text": opening}, *first]
        messages = [messages[0] | {"content": content}, *messages[1:]]
    return replace(prompt, text=opening + prompt.text, messages=messages)


def _shortened(prompt: Prompt, share: float) -> Prompt:
    """Without its middle: prompts tend to set the scene first and ask last."""
    words = prompt.text.split(" ")
    keep = max(12, ceil(len(words) * share / 2))  # rounded up, so that a share of 1 loses no word
    if prompt.messages or 2 * keep >= len(words):
        return prompt
    return replace(prompt, text=" ".join(words[:keep] + words[-keep:]))


def levels_from(concurrency: Any) -> list[int]:
    listed = concurrency.replace(",", " ").split() if isinstance(concurrency, str) else concurrency
    numbers = [int(n) if str(n).isdigit() else n for n in ([listed] if isinstance(listed, int) else listed)]
    levels = sorted({within(number, 1, MAX_CONCURRENCY, "concurrency") for number in numbers} - {1})
    if not levels:
        raise InputError("concurrency needs a level above 1, to compare with the solo runs")
    return levels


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
        prompts = [prompt_from(record, f"prompt {index}") for index, record in enumerate(source, 1)]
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
