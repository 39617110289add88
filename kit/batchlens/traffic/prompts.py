"""A prompt, and the built-in ones."""

import random
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from math import ceil
from typing import Any

_TOPICS = (
    "bees volcanoes planets inflation chess glaciers bread jazz lighthouses corals railways comets maps bridges "
    "wolves tea deserts clocks rivers castles fossils windmills owls pottery earthquakes bicycles whales libraries "
    "rainforests magnets sailing mushrooms"
).split()
_TASKS = [
    "Introduce the club by name, and explain why its subject is so interesting.",
    "Write a welcome letter to new members that names the club.",
    "Name the club, then give three facts about its subject.",
    "Write a short story about the club, and use its name.",
]
_SYLLABLES = [
    "Zor Quil Brim Tav Mox Dun Fel Har Jev Nul Pex Wyn",
    "va lo se ri ke bu na do",
    "tik mund zel brok vix gast",
]
_DIARY = [
    "On Monday|In spring|Last year|After lunch|At dawn|During the storm|Before the vote|That evening",
    "the treasurer|two students|a visitor|the oldest member|our neighbours|the cook|a teacher|the whole group",
    "repaired|painted|counted|borrowed|sold|measured|found|photographed",
    "a wooden box|the old notes|seven chairs|a green lamp|the long table|some letters|a small boat|the new signs",
    "near the station.|for the fair.|in the garden.|without any help.|behind the hall.|at great cost.|for a friend.",
]
_TOKENS_A_DIARY_LINE = 12.3  # measured with SmolLM2's tokenizer
_TOKENS_WITHOUT_DIARY = 30
_TEMPLATE_TOKENS = 48


@dataclass(frozen=True)
class Prompt:
    text: str  # outputs are paired by it, so it differs wherever the answers may
    marker: str | None = None
    answer: str | None = None
    messages: list[Any] | None = None  # a whole conversation, of which `text` is the JSON
    fields: Mapping[str, Any] = field(default_factory=dict, hash=False)  # its own, sent over the workload's `request`
    endpoint: str | None = None  # where its row allows only one
    timing: Mapping[str, Any] = field(default_factory=dict, hash=False)  # a request's fields of the names in TIMING
    kind: str = ""  # names what a shape has added beside the text, such as a picture

    @property
    def conversation(self) -> list[Any]:
        return self.messages or [{"role": "user", "content": self.text}]

    @property
    def most_tokens(self) -> int:
        """A generous guess, with room for a chat template."""
        return len(self.text.encode(errors="replace")) // 4 + _TEMPLATE_TOKENS


def rough_tokens(text: str | None) -> int:
    return len(text or "") * 2 // 9


def with_text_at(index: int, prompt: Prompt, before: str = "", after: str = "") -> Prompt:
    """With more text around one of its messages."""
    messages = prompt.messages and list(prompt.messages)
    if messages:
        content = messages[index].get("content") or ""
        if isinstance(content, str):
            content = before + content + after
        else:
            content = [*_text_parts(before), *content, *_text_parts(after)]
        messages[index] = messages[index] | {"content": content}
    return replace(prompt, text=before + prompt.text + after, messages=messages)


def _text_parts(text: str) -> list[dict[str, str]]:
    return [{"type": "text", "text": text}] if text else []


def opened_with(opening: str, prompt: Prompt) -> Prompt:
    return with_text_at(0, prompt, before=opening)


def shortened(prompt: Prompt, share: float) -> Prompt:
    """Without its middle: prompts tend to set the scene first and ask last."""
    if prompt.messages or share >= 1:
        return prompt
    words = prompt.text.split(" ")
    keep = max(12, ceil(len(words) * share / 2))
    return prompt if 2 * keep >= len(words) else replace(prompt, text=" ".join(words[:keep] + words[-keep:]))


def diary(tokens: float, seed: object) -> str:
    """Filler of about so many tokens that does not repeat, and so does not teach the model to."""
    draw, parts = random.Random(str(seed)), [part.split("|") for part in _DIARY]
    return "".join(" ".join(map(draw.choice, parts)) + " " for _ in range(round(tokens / _TOKENS_A_DIARY_LINE)))


def built_in(count: int, input_tokens: int, seed: int) -> list[Prompt]:
    """Each names a club that no other does. The name marks its text, and recalling it is a checkable answer."""
    first, middle, last = (part.split() for part in _SYLLABLES)
    names = [a + b + c + d for a in first for b in middle for c in middle for d in last]
    random.Random(seed).shuffle(names)
    prompts = []
    for index in range(count):
        name, topic = names[index % len(names)], _TOPICS[(index + seed) % len(_TOPICS)]
        filler = diary(input_tokens - _TOKENS_WITHOUT_DIARY, (seed, index))
        text = f"The {name} Club studies {topic}. {filler}{_TASKS[index % len(_TASKS)]}"
        prompts.append(Prompt(text, marker=name, answer=name))
    return prompts
