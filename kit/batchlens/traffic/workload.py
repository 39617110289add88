"""The prompts and request parameters, and the traffic shapes made from them."""

import json
import random
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from ..inputs import InputError, checked, within
from ..records import Load
from .prompts import Prompt, built_in, diary, prompt_from, read_prompts

# Given the prompt and the text: True or None if all is well, False or a reason if not.
Check = Callable[[str, str], bool | str | None]
MAX_CONCURRENCY, MAX_PROMPTS, MAX_TOKENS, MAX_WORKLOAD_TOKENS = 4096, 100_000, 1_000_000, 10**8
SHAPES = ("plain", "fresh", "mixed", "prefix", "soak")
_LONG_TOKENS = (2500, 600, 1200, 600)
_PREFIX_TOKENS = 300
_SOAK_PASSES = 20
_KEYS = {
    "prompts": int | str | Path | list,
    "max_tokens": int,
    "input_tokens": int,
    "request": dict,
    "endpoint": str,
    "seed": int,
}


@dataclass(frozen=True)
class Workload:
    prompts: list[Prompt]
    max_tokens: int = 48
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

    def body(self, prompt: Prompt, max_tokens: int) -> dict[str, Any]:
        messages = prompt.messages or [{"role": "user", "content": prompt.text}]
        body = {"messages": messages} if self.endpoint == "chat" else {"prompt": prompt.text}
        fields = body | {"temperature": 0, "stream": True} | self.request | {"max_tokens": max_tokens}
        usage = {"stream_options": {"include_usage": True}} if fields["stream"] else {}
        return {name: value for name, value in (usage | fields).items() if value is not None}

    @property
    def path(self) -> str:
        return "/v1/chat/completions" if self.endpoint == "chat" else "/v1/completions"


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
    keep = max(12, round(len(words) * share / 2))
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
    keys = checked(given, _KEYS, "workload")
    source, seed = keys.get("prompts", min(max(top, 16), 32)), keys.get("seed", 0)
    if isinstance(source, int) or isinstance(source, str) and source.isdigit():
        count = within(int(source), 1, MAX_PROMPTS, "prompts")
        input_tokens = within(
            keys.get("input_tokens", 1), 1, min(MAX_TOKENS, MAX_WORKLOAD_TOKENS // count), "input_tokens"
        )
        prompts = built_in(count, input_tokens, seed)
    elif "input_tokens" in keys:
        raise InputError("input_tokens sizes the built-in prompts; leave it out with prompts of your own")
    elif isinstance(source, list):
        prompts = [prompt_from(record, f"prompt {index}") for index, record in enumerate(source, 1)]
    else:
        prompts = read_prompts(directory / Path(source).expanduser())
    within(len(prompts), 1, MAX_PROMPTS, "the number of prompts")
    request, endpoint = dict(keys.get("request", {})), keys.get("endpoint", "chat")
    if endpoint not in ("chat", "completions"):
        raise InputError(f"endpoint must be chat or completions, not {endpoint!r}")
    try:
        json.dumps([request, [prompt.messages for prompt in prompts]], allow_nan=False)
    except (TypeError, ValueError) as problem:
        raise InputError(f"the request fields must be JSON ({problem}); put quotes around dates") from None
    if request.get("n", 1) != 1:
        raise InputError("request.n must be 1: each output is compared with one solo run")
    asked = request.pop("max_completion_tokens", None) or request.pop("max_tokens", Workload.max_tokens)
    max_tokens = within(keys.get("max_tokens", asked), 1, MAX_TOKENS, "max_tokens")
    return Workload(prompts, max_tokens, request, endpoint, seed, check)
