"""Traffic shapes. Each is a function from the prompts of a burst to other prompts, so they combine."""

import random
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, replace
from math import ceil
from typing import Any

from ..records import Traits
from . import extras
from .prompts import Prompt, diary, opened_with, rough_tokens, shortened

_MIXED_TOKENS = (5000, 600, 2500, 1200)  # past the usual sizes of a prefill chunk
_PREFIX_WORDS, _BLOCK, _OPENINGS = (48, 240, 440), 16, 3
_LONG_TOKENS, _REASONED_TOKENS = 400, 2000
_CROWDED_TOKENS, _MOST_CROWDED_TOKENS = 2500, 16_000  # a request: where the cache's size is unknown, and at most
_USUAL_CONTEXT, _SPARE_TOKENS = 4096, 512
FRESH_NUMBER = r"(?<=Ticket )\d+(?=\. )"  # in the opening that `_padded` writes


@dataclass(frozen=True)
class Scene:
    """All that a shape may draw on."""

    draw: random.Random  # the same for the same burst of any trial
    traits: Traits
    concurrency: int
    max_tokens: int
    longest: int  # the tokens of the workload's longest request, which the server is known to take
    share: float  # of the usual length of any text that is added
    passes: int  # of a soak
    chat: bool
    replies: Mapping[str, str]  # the server's earlier answers, by prompt

    def room(self, prompt: Prompt) -> float:
        """How many tokens can be added to a request, with a tenth to spare for other tokenizers."""
        used = prompt.most_tokens + prompt.fields.get("max_tokens", self.max_tokens)
        context = self.traits.context or max(_USUAL_CONTEXT, self.longest + _SPARE_TOKENS)
        # One request that the whole cache cannot hold kills transformers, and tells nothing about load.
        return float(0.9 * (min(context, self.traits.cache or context) - used))


Prompts = list[Prompt]


def soak(prompts: Prompts, scene: Scene) -> Prompts:
    return prompts * scene.passes


def fresh(prompts: Prompts, scene: Scene) -> Prompts:
    """No cache has seen these openings, so the server must really prefill what follows."""
    return [_padded(prompt, 0, scene) for prompt in prompts]


def _padded(prompt: Prompt, tokens: float, scene: Scene) -> Prompt:
    ticket = scene.draw.randrange(10**6)
    return opened_with(
        f"Ticket {ticket}. " + diary(min(tokens * scene.share, 0.8 * scene.room(prompt)), ticket), prompt
    )


def mixed(prompts: Prompts, scene: Scene) -> Prompts:
    prompts = list(prompts)
    for index, tokens in zip(range(1, len(prompts), 4), _MIXED_TOKENS, strict=False):
        prompts[index] = _padded(prompts[index], tokens, scene)
        if prompts[index - 1].most_tokens > min(_MIXED_TOKENS):
            prompts[index - 1] = shortened(prompts[index - 1], 0)
    return prompts


def crowded(prompts: Prompts, scene: Scene) -> Prompts:
    """A little more than the cache holds."""
    cache = scene.traits.cache
    each = min(1.05 * cache / scene.concurrency, _MOST_CROWDED_TOKENS) if cache else _CROWDED_TOKENS
    return [_padded(prompt, each - rough_tokens(prompt.text), scene) for prompt in prompts]


def prefix(prompts: Prompts, scene: Scene) -> Prompts:
    """The kit has no tokenizer, so openings a word apart, in several wordings, find the block boundaries."""
    words = diary(1.5 * max(_PREFIX_WORDS), scene.draw.randrange(_OPENINGS)).split(" ")
    opened = []
    for index, prompt in enumerate(prompts):
        count = scene.share * _PREFIX_WORDS[-1 - index // 2 % len(_PREFIX_WORDS)] + scene.draw.randrange(_BLOCK)
        count = int(min(count, scene.room(prompt) / 1.3))
        opened.append(opened_with(" ".join(words[:count]) + "\n", prompt) if count > 0 else prompt)
    return opened


def long(prompts: Prompts, scene: Scene) -> Prompts:
    wanted, longer = _REASONED_TOKENS if scene.traits.reasons else _LONG_TOKENS, []
    for prompt in prompts:
        own = prompt.fields.get("max_tokens", scene.max_tokens)
        limit = int(max(own, min(wanted, own + scene.room(prompt))))
        asked = extras.asking_for_an_essay(prompt) if scene.chat and limit > own else prompt
        longer.append(replace(asked, fields={**prompt.fields, "max_tokens": limit}))
    return longer


def staggered(prompts: Prompts, scene: Scene) -> Prompts:
    """Half of the first wave joins one by one, while the other half is in mid-answer."""
    wave = min(scene.concurrency, len(prompts))
    tokens = sorted(scene.draw.randint(2, max(2, scene.max_tokens // 2)) for _ in range(wave // 2))
    prompts = [_timed(prompt) for prompt in prompts]
    for index, token in enumerate(tokens, wave - len(tokens)):
        prompts[index] = _timed(prompts[index], send_at_token=token)
    # Where requests queue for a few slots, answers of one length would still end and begin together.
    for index in range(0, len(prompts), 3):
        fields = prompts[index].fields
        max_tokens = ceil(scene.draw.uniform(0.5, 0.9) * fields.get("max_tokens", scene.max_tokens))
        prompts[index] = replace(prompts[index], fields={**fields, "max_tokens": max_tokens})
    return prompts


def cancelled(prompts: Prompts, scene: Scene) -> Prompts:
    """A quarter of the clients hang up, in prefill or in decoding, and then try again."""
    prompts = list(prompts)
    # The longest prompt is always among them, since its prefill is the easiest to interrupt.
    longest = max(range(len(prompts)), key=lambda index: len(prompts[index].text))
    others = [index for index in range(len(prompts)) if index != longest]
    quitters = [longest, *scene.draw.sample(others, max(0, len(prompts) // 4 - 1))]
    retries = [replace(prompts[index], timing={}) for index in quitters]
    for turn, index in enumerate(quitters, scene.draw.randrange(2)):
        in_decoding = {"cancel_after_tokens": scene.draw.randint(1, max(1, scene.max_tokens // 3))}
        in_prefill = {"cancel_after": round(scene.draw.uniform(0.005, 0.05), 3)}
        prompts[index] = _timed(prompts[index], **(in_prefill if turn % 2 else in_decoding))
    return prompts + retries


def _timed(prompt: Prompt, **timing: float) -> Prompt:
    """Streamed, since only a stream shows how far an answer is."""
    return replace(prompt, fields={**prompt.fields, "stream": True}, timing={**prompt.timing, **timing})


Change = Callable[[Prompt], Prompt]


def _varied(prompts: Prompts, scene: Scene, changes: Mapping[str, Change], share: float = 1 / 3) -> Prompts:
    """Some prompts, each changed in one of several named ways. A prompt gets one change at most, and one gets none."""
    kinds = [kind for kind in changes if kind not in scene.traits.refused]
    if not kinds:
        return prompts
    prompts, free = list(prompts), [index for index, prompt in enumerate(prompts) if not prompt.kind]
    count = max(0, min(len(free) - 1, max(1, round(share * len(free)))))
    for turn, index in enumerate(scene.draw.sample(free, count), scene.draw.randrange(len(kinds))):
        kind = kinds[turn % len(kinds)]
        prompts[index] = replace(changes[kind](prompts[index]), kind=kind)
    return prompts


def _adding(fields: Mapping[str, Any]) -> Change:
    return lambda prompt: replace(prompt, fields={**prompt.fields, **fields})


def sampling(prompts: Prompts, scene: Scene) -> Prompts:
    return _varied(prompts, scene, {kind: _adding(fields) for kind, fields in extras.SAMPLING.items()}, share=1 / 2)


def adapters(prompts: Prompts, scene: Scene) -> Prompts:
    changes = {f"an adapter: {name}": _adding({"model": name}) for name in scene.traits.adapters}
    return _varied(prompts, scene, changes, share=1 / 2)


def json(prompts: Prompts, scene: Scene) -> Prompts:
    return _varied(prompts, scene, {"json": extras.asking_for_json} if scene.chat else {})


def tools(prompts: Prompts, scene: Scene) -> Prompts:
    changes = {
        "offered tools": extras.offering_a_tool,
        "required tools": extras.requiring_a_tool,
        "tool results": extras.after_a_tool_call,
    }
    return _varied(prompts, scene, changes if scene.chat else {})


def images(prompts: Prompts, scene: Scene) -> Prompts:
    return _varied(prompts, scene, {"images": extras.with_a_picture} if scene.chat else {})


def turns(prompts: Prompts, scene: Scene) -> Prompts:
    changes = {"turns": lambda prompt: extras.followed_up(prompt, scene.replies.get(prompt.text))}
    return _varied(prompts, scene, changes if scene.chat else {})


@dataclass(frozen=True)
class Shape:
    apply: Callable[[Prompts, Scene], Prompts]
    needs: str  # as in "the fault needs ..."
    lighter: str | None = None  # a shape that it cannot help bringing, and that may be all the fault needs
    dear: bool = False  # it takes several times as long


# In the order in which they are applied: a shared opening goes in front of a fresh one, and hides neither.
SHAPES = {
    "plain": Shape(lambda prompts, scene: prompts, "the workload"),
    "soak": Shape(soak, "load that never pauses", dear=True),
    "turns": Shape(turns, "follow-up turns"),
    "long": Shape(long, "long answers", dear=True),
    "adapters": Shape(adapters, "requests to an adapter"),
    "json": Shape(json, "requests for structured output", lighter="staggered"),
    "tools": Shape(tools, "requests with tools", lighter="staggered"),
    "images": Shape(images, "requests with pictures"),
    "sampling": Shape(sampling, "different sampling settings in one batch", lighter="staggered"),
    "fresh": Shape(fresh, "prompts that no cache has seen"),
    "mixed": Shape(mixed, "long prompts among short ones", lighter="fresh"),
    "crowded": Shape(crowded, "many tokens in flight", lighter="mixed", dear=True),
    "prefix": Shape(prefix, "prompts that share an opening", lighter="fresh"),
    "staggered": Shape(staggered, "a request that joins in mid-answer"),
    "cancelled": Shape(cancelled, "a cancelled request", lighter="staggered"),
}


def combined(names: Collection[str]) -> str:
    """The name of several shapes together, as a load holds it."""
    return "+".join(name for name in SHAPES if name in names and name != "plain") or "plain"


def with_lighter(names: Collection[str]) -> frozenset[str]:
    lighter = [name for name in (SHAPES[name].lighter for name in names) if name]
    return frozenset(names) | with_lighter(lighter) if lighter else frozenset(names)
