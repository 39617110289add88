"""Saved outputs: the plain format, and the files of three benchmark tools."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ..inputs import InputError, json_lines, read_text
from ..records import Output
from ..servers.wire import Reader, error_message, logprob_entries

_NUMBER = int | float
_KINDS: dict[str, Any] = {
    **dict.fromkeys(["text", "prompt", "finish_reason", "failure", "reasoning", "marker", "answer"], str),
    **dict.fromkeys(["failed_check", "shape"], str),
    **dict.fromkeys(["concurrency", "max_tokens"], int),
    **dict.fromkeys(["temperature", "started", "first_token", "ended"], _NUMBER),
    **{"burst": int | str, "error": object, "logprobs": list | dict, "tool_calls": list, "scores": list},
    **{"usage": dict, "ignore_eos": bool, "after_load": bool},
}
_BASETEN = re.compile(
    r"^Concurrency: (?P<level>\d+) *\n={10,} *$"
    r"|^(?:Request \d+: *\n(?:Prompt: (?P<prompt>.*?)\n)?)?[ \t]*Generated Text: ?",
    re.MULTILINE | re.DOTALL,
)
_RULE = re.compile(r"\n\s*\n-{50} *(?:\n\s*)?\Z|\n-{50} *(?:\n\s*)?\Z")


def read_outputs(path: Path) -> list[Output]:
    text = read_text(path)
    if text[:1000].lstrip().startswith(("{", "[")) and not re.match(r"\s*\[[^\s{]", text[:1000]):
        outputs = [output for place, record in json_lines(text, path) for output in _from_json(record, place)]
    else:
        outputs = list(_baseten(text))
    if not outputs:
        raise InputError(f"{path} holds no outputs: expected JSON Lines with `text`, or `Generated Text:` lines")
    return outputs


def _from_json(record: Any, place: str) -> Iterator[Output]:
    if not isinstance(record, dict):
        raise InputError(f"{place}: expected an object with `text`")
    record = {key.strip().lower(): value for key, value in record.items()}
    if "generated_texts" in record:
        # vLLM's and SGLang's benchmarks keep no prompts, and as a rule ignore the end token.
        errors = record.get("errors") or [None] * len(record["generated_texts"])
        for text, error in zip(record["generated_texts"], errors, strict=False):
            row = {"text": text or "", "error": error, "concurrency": record.get("max_concurrency"), "ignore_eos": True}
            yield plain_output(row, place)
    elif "max_concurrency" in record and "text" not in record:
        raise InputError(f"{place}: no texts were saved; run vLLM with --save-detailed, SGLang with --output-details")
    else:
        yield plain_output(record, place)


def plain_output(record: dict[str, Any], place: str) -> Output:
    if "text" not in record and not record.get("error"):
        raise InputError(f"{place}: `text` is missing; the keys are {', '.join(record) or 'none'}")
    fields = {key: value for key, value in record.items() if key in _KINDS and value is not None}
    for key, value in fields.items():
        if not isinstance(value, _KINDS[key]):
            # Spreadsheets and pandas write whole numbers as 16.0 or "16".
            if key not in ("concurrency", "burst", "max_tokens") or not re.fullmatch(r"\s*\d+(\.0*)?\s*", str(value)):
                raise InputError(f"{place}: `{key}` cannot be {str(value)[:60]!r}")
            fields[key] = int(float(value))
    output = Output(**fields)
    output.error = error_message(json.dumps(output.error).encode()) if output.error else None
    output.finish_reason = output.finish_reason and output.finish_reason.strip().lower()
    if "finish_reason" in record and not output.finish_reason and not output.error:
        output.finish_reason = ""
    try:
        output.logprobs = logprob_entries(output.logprobs) if output.logprobs else None
        output.tool_calls = [dict(call.get("function", call)) for call in record.get("tool_calls") or []] or None
    except (TypeError, KeyError, AttributeError, ValueError):
        raise InputError(f"{place}: `logprobs` or `tool_calls` is not in OpenAI's shape") from None
    return output


def _baseten(text: str) -> Iterator[Output]:
    marks, level = list(_BASETEN.finditer(text)), None
    for mark, end in zip(marks, [*(mark.start() for mark in marks[1:]), len(text)], strict=False):
        if mark["level"]:
            level = int(mark["level"])
            continue
        body = _RULE.sub("", text[mark.end() : end]).removesuffix("\n")
        # The tool sends ignore_eos, and leaves the temperature to the server.
        output = Output(body, mark["prompt"], level, temperature=1, ignore_eos=True)
        if body.strip() == "None":
            output.text, output.error = "", "the request failed"
        elif re.match(r'\{.*"(choices|error|object)":', body, re.DOTALL):  # without --stream it saves the raw body
            reader = Reader(output)
            reader.feed(body.encode())
            reader.close()
        yield output
