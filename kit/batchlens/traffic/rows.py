"""One row of a data set, a request log or a batch file, as a prompt; and a request as such a row."""

import json
import math
from collections.abc import Iterable, Mapping
from typing import Any

from ..inputs import InputError
from ..records import TIMING, Request
from .prompts import Prompt
from .traces import in_order, moment_of, timing_of

_WHOLE_PROMPTS = ("prompt", "prompts", "prompt_text")
_PROMPT_PARTS = ("instruction", "context", "input", "question")  # as in Alpaca and Dolly
_SYSTEM_PROMPTS = ("system", "system_prompt")
PROMPT_COLUMNS = (*_WHOLE_PROMPTS, "instruction", "input", "question", "text", "messages")
TEXT_COLUMNS = (*_WHOLE_PROMPTS, *_PROMPT_PARTS, *_SYSTEM_PROMPTS, "text", "answer")

# The columns that are sent. A data set has others too, and a strict server refuses what it does not know.
TEXT_FIELDS = (
    "model stop tool_choice function_call reasoning_effort suffix cache_salt chat_template lora_path "
    "grammar regex ebnf guided_regex guided_grammar"
).split()
JSON_FIELDS = (
    "max_tokens max_completion_tokens min_tokens n best_of seed stream stream_options logprobs top_logprobs "
    "temperature top_p top_k min_p typical_p logit_bias bad_words allowed_token_ids priority "
    "frequency_penalty presence_penalty repetition_penalty repeat_penalty repeat_last_n length_penalty "
    "ignore_eos stop_token_ids include_stop_str_in_output skip_special_tokens truncate_prompt_tokens "
    "tools functions parallel_tool_calls response_format structured_outputs json_schema guided_json guided_choice "
    "chat_template_kwargs add_generation_prompt continue_final_message lora cache_prompt"
).split()
# Whatever these hold is sent.
FIELD_BLOCKS = ("request", "extra_body")

_SHAREGPT_ROLES = {"human": "user", "observation": "tool"} | dict.fromkeys(
    ["gpt", "chatgpt", "bing", "bard", "model"], "assistant"
)
_BATCH_ENDPOINTS = {"/v1/chat/completions": "chat", "/v1/completions": "completions"}


def prompts_from(records: Iterable[tuple[str, Any]]) -> list[Prompt]:
    """The prompts of (place, record) pairs, in the order in which they are sent."""
    prompts, moments, places = [], [], []
    for place, record in records:
        prompts.append(prompt_from(record, place))
        moments.append(moment_of(_cells(record), place))
        places.append(place)
    return in_order(prompts, moments, places)


def prompt_from(record: Any, place: str) -> Prompt:
    if isinstance(record, Prompt):
        return record
    if isinstance(record, str):
        return Prompt(record)
    row, endpoint = _cells(record), None
    if isinstance(row.get("body"), Mapping):
        endpoint = _batch_endpoint(row, place)
        question, fields = _split_body(row["body"])
    else:
        question, fields = row, _request_fields(row)
    answer = str(row["answer"]).strip() if "answer" in row else None
    timing, messages = timing_of(row, place), _conversation(question, place)
    if messages:
        text = json.dumps(messages, ensure_ascii=False, default=str)
        return Prompt(text, answer=answer, messages=messages, fields=fields, endpoint="chat", timing=timing)
    return Prompt(_text(question, place), answer=answer, fields=fields, endpoint=endpoint, timing=timing)


def row_of(request: Request) -> dict[str, Any]:
    """A row that sends the same body at the same time. It always has a `send_at`, which makes its file a trace."""
    [url] = (url for url, endpoint in _BATCH_ENDPOINTS.items() if endpoint == request.endpoint)
    body = request.payload()
    # A workload adds these unless they are null.
    for name in ("temperature", "stream", *(["stream_options"] if body.get("stream") else [])):
        body.setdefault(name, None)
    given = {name: getattr(request, name) for name in (*TIMING, "answer") if getattr(request, name) is not None}
    return {"send_at": 0, **given, "url": url, "body": body}


def rows_of(requests: Iterable[Request]) -> list[dict[str, Any]]:
    """A burst's rows. No request leaves before the one ahead of it, and saying so keeps them in order when read."""
    rows, latest = [], 0.0
    for request in requests:
        latest = max(latest, request.send_at or 0)
        rows.append(row_of(request) | {"send_at": latest})
    return rows


def _cells(record: Any) -> dict[str, Any]:
    if not isinstance(record, Mapping):
        return {}
    return {column_name(key): value for key, value in record.items() if not _is_gap(value)}


def column_name(written: object) -> str:
    return "_".join(str(written).lower().split())


def _is_gap(value: Any) -> bool:
    if isinstance(value, str):
        return not value
    return value is None or isinstance(value, float) and math.isnan(value)


def _batch_endpoint(row: dict[str, Any], place: str) -> str | None:
    if "url" not in row:
        return None
    if str(row["url"]) not in _BATCH_ENDPOINTS:
        raise InputError(f"{place}: the url must be {' or '.join(_BATCH_ENDPOINTS)}, not {row['url']}")
    return _BATCH_ENDPOINTS[row["url"]]


def _split_body(body: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """A whole request as its prompt or messages, and its other fields."""
    fields = dict(body)
    question: dict[str, Any] = {name: fields.pop(name) for name in ("prompt", "messages") if name in fields}
    return question, fields


def _request_fields(row: dict[str, Any]) -> dict[str, Any]:
    fields = {name: value for name, value in row.items() if name in TEXT_FIELDS or name in JSON_FIELDS}
    for name, value in fields.items():
        if isinstance(value, float) and value.is_integer():
            fields[name] = int(value)  # pandas writes 16 as 16.0 in a column that has gaps
    for block in FIELD_BLOCKS:
        if isinstance(row.get(block), Mapping):
            fields |= row[block]
    return fields


def _text(row: dict[str, Any], place: str) -> str:
    parts = [row[name] for name in _WHOLE_PROMPTS if name in row][:1]
    if not parts and row.keys() & {"instruction", "input", "question"}:
        parts = [row[name] for name in _PROMPT_PARTS if name in row]
    if not parts:
        parts = [row.get("text")]
    if not all(isinstance(part, str) for part in parts) or not "".join(parts).strip():
        raise InputError(f"{place}: no `prompt` text and no `messages`")
    return "\n\n".join(parts)


def _conversation(row: dict[str, Any], place: str) -> list[Any] | None:
    """The row's messages, or None where one text says it all."""
    system = [{"role": "system", "content": row[name]} for name in _SYSTEM_PROMPTS if name in row][:1]
    if _are_turns(row.get("messages")):
        return [*system, *row["messages"]]
    if _are_turns(row.get("conversations")):
        return [*system, *_sharegpt(row["conversations"], place)]
    if system:
        return [*system, {"role": "user", "content": _text(row, place)}]
    return None


def _are_turns(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and all(isinstance(turn, dict) for turn in value)


def _sharegpt(turns: list[dict[str, Any]], place: str) -> list[dict[str, Any]]:
    messages = []
    for turn in turns:
        speaker, content = str(turn.get("from", turn.get("role"))), turn.get("value", turn.get("content"))
        role = _SHAREGPT_ROLES.get(speaker, speaker)
        if role not in ("system", "user", "assistant", "tool") or content is None:
            raise InputError(f"{place}: each turn needs a `value`, and `from` human, gpt or system, not {speaker}")
        messages.append({"role": role, "content": content})
    # The last reply is the data set's answer, which the server is to write anew.
    while messages and messages[-1]["role"] == "assistant":
        messages.pop()
    if not any(message["role"] == "user" for message in messages):
        raise InputError(f"{place}: the conversation has no turn from a human")
    return messages
