"""Saved outputs: the plain format, and the files of three benchmark tools."""

import json
import re
import zlib
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from ..inputs import InputError, json_lines, read_text
from ..records import Output, Reading, Request
from ..servers.wire import parsed
from .plain import read_line

Saved = str | Path | Iterable[str | Path | Mapping[str, Any]]
Record = tuple[str, Mapping[str, Any]]  # its place, for messages, and a line of the plain format
_BASETEN = re.compile(
    r"^Concurrency: (?P<level>\d+) *\n={10,} *$"
    r"|^(?:Request \d+: *\n(?:Prompt: (?P<prompt>.*?)\n)?)?[ \t]*Generated Text: ?",
    re.MULTILINE | re.DOTALL,
)
_RULE = re.compile(r"\n\s*\n-{50} *(?:\n\s*)?\Z|\n-{50} *(?:\n\s*)?\Z")


def read_saved(saved: Saved, first_id: int = 1, solo: bool = False) -> tuple[list[Output], dict[int, Reading]]:
    """Outputs, numbered in their order, and their readings. With `solo`, they were all run alone."""
    outputs, readings = [], {}
    for id, (place, record) in enumerate(_records(saved), first_id):
        output, reading = read_line(record, id, place)
        outputs.append(replace(output, concurrency=1) if solo else output)
        if reading:
            readings[id] = reading
    return outputs, readings


def _records(saved: Saved) -> Iterator[Record]:
    for number, item in enumerate([saved] if isinstance(saved, str | Path) else saved, 1):
        if isinstance(item, str | Path):
            path = Path(item)
            yield from _records_in(path / "outputs.jsonl.gz" if (path / "trial.json").is_file() else path)
        else:
            yield f"output {number}", item


def _records_in(path: Path) -> Iterator[Record]:
    text = read_text(path)
    if text[:1000].lstrip().startswith(("{", "[")) and not re.match(r"\s*\[[^\s{]", text[:1000]):
        records = ((place, line) for place, record in json_lines(text, path) for line in _from_json(record, place))
    else:
        records = ((str(path), line) for line in _baseten(text))
    if (first := next(records, None)) is None:
        raise InputError(f"{path} holds no outputs: expected JSON Lines with `text`, or `Generated Text:` lines")
    yield first
    yield from records


def _from_json(record: Any, place: str) -> Iterator[Mapping[str, Any]]:
    if not isinstance(record, dict):
        raise InputError(f"{place}: expected an object with `text`")
    record = {key.strip().lower(): value for key, value in record.items()}
    if "generated_texts" in record:
        yield from _benchmark_run(record)
    elif "max_concurrency" in record and "text" not in record:
        raise InputError(f"{place}: no texts were saved; run vLLM with --save-detailed, SGLang with --output-details")
    else:
        yield record


def _benchmark_run(run: Mapping[str, Any]) -> Iterator[Mapping[str, Any]]:
    """vLLM's and SGLang's benchmarks keep no prompts, and as a rule ignore the end token."""
    texts = run["generated_texts"]
    errors = run.get("errors") or [None] * len(texts)
    # One seed gives the same prompts in the same order. Their lengths are all that is left of them.
    lengths = run.get("input_lens")
    prompts = zlib.crc32(json.dumps(lengths).encode())
    for index, (text, error) in enumerate(zip(texts, errors, strict=False)):
        line = {"text": text or "", "error": error, "concurrency": run.get("max_concurrency"), "ignore_eos": True}
        yield line | {"prompt_id": f"{prompts:08x}-{index}" if lengths else None}


def _baseten(text: str) -> Iterator[Mapping[str, Any]]:
    marks, level = list(_BASETEN.finditer(text)), None
    for mark, end in zip(marks, [*(mark.start() for mark in marks[1:]), len(text)], strict=False):
        if mark["level"]:
            level = int(mark["level"])
            continue
        body = _RULE.sub("", text[mark.end() : end]).removesuffix("\n")
        answer: dict[str, Any] = {"text": body}
        if body.strip() == "None":
            answer = {"error": "the request failed, and the tool did not keep why"}
        elif re.match(r'\{.*"(choices|error|object)":', body, re.DOTALL):  # without --stream it saves the raw body
            answer = vars(parsed(body.encode(), Request()))
        # The tool sends ignore_eos, and leaves the temperature to the server.
        yield answer | {"prompt": mark["prompt"], "concurrency": level, "temperature": 1, "ignore_eos": True}
