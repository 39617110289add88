"""The prompts and request parameters, and the requests that a load makes of them."""

import hashlib
import random
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from ..judge.checks import Check
from ..records import Load, Request, Traits
from .prompts import Prompt, rough_tokens, shortened
from .shapes import SHAPES, Scene

_BRIEF_TOKENS = 48  # the answers of a hunt, unless they are to be long
_SOAK_PASSES, _BRIEF_SOAK = 20, 240  # of the whole workload; requests, where it is only a sample
_SAMPLE, _SAMPLE_TOKENS = 16, 8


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
        return max(rough_tokens(prompt.text) for prompt in self.prompts)

    @property
    def brief_tokens(self) -> int:
        """A load's max_tokens in a hunt. A user's check needs whole answers."""
        return 0 if self.check else _BRIEF_TOKENS

    def as_written(self, request: Request) -> str | None:
        """A request's prompt without any opening; None if a shape has changed what it asks."""
        if request.added or request.prompt is None:
            return None
        if request.prompt in self._texts:
            return request.prompt
        return max(filter(request.prompt.endswith, self._texts), key=len, default=None)

    @cached_property
    def _texts(self) -> set[str]:
        return {prompt.text for prompt in self.prompts}

    @cached_property
    def is_trace(self) -> bool:
        return any(prompt.timing for prompt in self.prompts)

    @cached_property
    def rows_differ(self) -> bool:
        """Whether a fault may need some rows and not others. One built-in prompt is as good as the next."""
        return not all(prompt.marker for prompt in self.prompts)

    @cached_property
    def limits(self) -> set[int]:
        """The prompts' own max_tokens. Any other is a request that the kit has changed."""
        return {prompt.fields.get("max_tokens", self.max_tokens) for prompt in self.prompts}

    @cached_property
    def _longest(self) -> int:
        return max(prompt.most_tokens for prompt in self.prompts) + self.max_tokens

    def __str__(self) -> str:
        fields = "".join(f", {name}={value}" for name, value in self.request.items())
        return f"{len(self.prompts)} prompts of up to about {self.input_tokens} tokens, {self.max_tokens} out{fields}"

    def rows(self, load: Load, number: int) -> list[int]:
        """Which prompts a trial's nth burst has. The order changes, so that each prompt meets other slots."""
        rows = list(load.rows or range(len(self.prompts)))
        if self.is_trace and not load.requests:
            return rows
        if number:
            random.Random(f"{self.seed} {number}").shuffle(rows)
        return [rows[index % len(rows)] for index in range(load.requests or max(len(rows), load.concurrency))]

    def burst(
        self, load: Load, number: int, traits: Traits | None = None, replies: Mapping[str, str] | None = None
    ) -> list[Prompt]:
        prompts = [shortened(self.prompts[row], load.prompt_share) for row in self.rows(load, number)]
        if self.is_trace:  # a mere sample of it has no timing
            prompts = [replace(prompt, timing={}) for prompt in prompts] if load.requests else _from_zero(prompts)
        scene = Scene(
            draw=random.Random(f"{self.seed} {number} {load.shape} {load.concurrency}"),
            traits=traits or Traits(),
            concurrency=load.concurrency,
            max_tokens=min(self.max_tokens, load.max_tokens or self.max_tokens),
            longest=self._longest,
            share=load.prompt_share,
            passes=max(2, _BRIEF_SOAK // len(prompts)) if load.requests else _SOAK_PASSES,
            chat=self.endpoint == "chat",
            replies=replies or {},
        )
        for name, shape in SHAPES.items():
            if name in load.shapes:
                prompts = shape.apply(prompts, scene)
        return prompts

    def requests(
        self, load: Load, number: int, traits: Traits | None = None, replies: Mapping[str, str] | None = None
    ) -> list[Request]:
        return [self._request(prompt, load) for prompt in self.burst(load, number, traits, replies)]

    def samples(self, shape: str, concurrency: int, traits: Traits) -> dict[str, Request]:
        """By name, a brief request of each kind that a shape makes. There are none if it cannot be made."""
        load = Load(concurrency, shape, requests=_SAMPLE)
        plain, shaped = self.burst(replace(load, shape="plain"), 0), self.burst(load, 0, traits)
        changed = [prompt for prompt in shaped if prompt not in plain or len(shaped) > len(plain)]
        longest = {prompt.kind or shape: prompt for prompt in sorted(changed, key=lambda prompt: len(prompt.text))}
        brief = replace(load, max_tokens=_SAMPLE_TOKENS)
        return {kind: self._request(prompt, brief).again() for kind, prompt in longest.items()}

    def _request(self, prompt: Prompt, load: Load) -> Request:
        body = self._body(prompt, load.max_tokens)
        in_the_request = ("prompt", "max_tokens") if prompt.messages else ("prompt", "max_tokens", "messages")
        return Request(
            prompt=prompt.text,
            prompt_id=_variant(prompt) if prompt.kind else None,
            endpoint=self.endpoint,
            fields={name: value for name, value in body.items() if name not in in_the_request},
            max_tokens=body["max_tokens"],
            temperature=body.get("temperature", 1),
            ignore_eos=bool(body.get("ignore_eos")),
            marker=prompt.marker,
            answer=prompt.answer,
            shape=load.shape,
            added=prompt.kind or None,
            **prompt.timing,
        )

    def _body(self, prompt: Prompt, most_tokens: int) -> dict[str, Any]:
        body = {"messages": prompt.conversation} if self.endpoint == "chat" else {"prompt": prompt.text}
        fields = body | {"temperature": 0, "stream": True} | self.request | dict(prompt.fields)
        own = prompt.fields.get("max_tokens", self.max_tokens)
        fields["max_tokens"] = min(own, most_tokens or own)
        usage = {"stream_options": {"include_usage": True}} if fields["stream"] else {}
        return {name: value for name, value in (usage | fields).items() if value is not None}


def _from_zero(prompts: list[Prompt]) -> list[Prompt]:
    """Part of a trace need not wait for the rows that were left out."""
    first = prompts[0].timing.get("send_at")
    if not first:
        return prompts
    return [replace(p, timing={**p.timing, "send_at": max(0, p.timing.get("send_at", 0) - first)}) for p in prompts]


def _variant(prompt: Prompt) -> str:
    """A shape has changed more than its text, so only a solo run with the same change can stand for it."""
    return hashlib.sha256(ascii([prompt.kind, prompt.text, prompt.messages]).encode()).hexdigest()[:16]
