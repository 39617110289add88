"""Built-in prompts, and prompts from a user's file."""

import csv
import io
import json
import random
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..inputs import InputError, read_text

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
_COLUMNS = ("prompt", "prompts", "question", "input", "instruction", "text")


@dataclass(frozen=True)
class Prompt:
    text: str
    marker: str | None = None
    answer: str | None = None
    messages: list[Any] | None = None  # a whole conversation, of which `text` is the JSON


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


def json_lines(text: str, path: Path) -> Iterator[tuple[str, Any]]:
    """Each record of JSON Lines, or of one JSON document, with its place."""
    decoder, position, line = json.JSONDecoder(), 0, 1
    while True:
        start = json.decoder.WHITESPACE.match(text, position).end()  # type: ignore[attr-defined]
        if start == len(text):
            return
        line += text.count("\n", position, start)
        try:
            value, position = decoder.raw_decode(text, start)
        except json.JSONDecodeError as problem:
            raise InputError(f"{path}, line {problem.lineno}: not JSON ({problem.msg})") from None
        yield from ((f"{path}, line {line}", record) for record in (value if isinstance(value, list) else [value]))
        line += text.count("\n", start, position)


def _csv_records(text: str, path: Path) -> Iterator[tuple[str, dict[str, str]]]:
    csv.field_size_limit(2**30)
    lines = text.split("\n")
    for skipped, line in enumerate(lines[:20]):
        # A one-column file has no delimiter to go by, and its commas are text.
        for delimiter in [d for d in ",;\t|" if d in line] or ["\0"]:
            header = [cell.strip().lower() for cell in next(csv.reader([line], delimiter=delimiter), [])]
            if not set(header) & set(_COLUMNS):
                continue
            rows = csv.reader(io.StringIO("\n".join(lines[skipped + 1 :])), delimiter=delimiter, strict=True)
            try:
                for row in rows:
                    place = f"{path}, line {rows.line_num + skipped + 1}"
                    if "".join(row[len(header) :]).strip():
                        raise InputError(
                            f"{place}: more cells than the header; quote a prompt that holds {delimiter!r}"
                        )
                    if "".join(row).strip() and [cell.strip().lower() for cell in row] != header:
                        yield place, dict(zip(header, row, strict=False))
            except csv.Error as problem:
                raise InputError(f"{path}, line {rows.line_num + skipped + 1}: broken CSV ({problem})") from None
            return
    raise InputError(f"{path} has no header with a column named prompt")


def prompt_from(record: Any, place: str) -> Prompt:
    if isinstance(record, str | Prompt):
        return record if isinstance(record, Prompt) else Prompt(record)
    fields = {str(key).strip().lower(): value for key, value in record.items()} if isinstance(record, dict) else {}
    answer = str(fields["answer"]).strip() if fields.get("answer") not in (None, "") else None
    if isinstance(fields.get("messages"), list) and {type(message) for message in fields["messages"]} == {dict}:
        return Prompt(
            json.dumps(fields["messages"], ensure_ascii=False, default=str), answer=answer, messages=fields["messages"]
        )
    text = next((fields[column] for column in _COLUMNS if fields.get(column)), None)
    if not isinstance(text, str) or not text.strip():
        raise InputError(f"{place}: no `prompt` text and no `messages`")
    return Prompt(text.strip(), answer=answer)


def read_prompts(path: Path) -> list[Prompt]:
    text, suffix = read_text(path), path.suffix.lower()
    if suffix in (".jsonl", ".json", ".ndjson", ".csv", ".tsv"):
        records = _csv_records(text, path) if suffix.endswith("sv") else json_lines(text, path)
        prompts = [prompt_from(record, place) for place, record in records]
    else:
        prompts = [Prompt(line.strip()) for line in text.split("\n") if line.strip()]
    if not prompts:
        raise InputError(f"{path} holds no prompts")
    return prompts
