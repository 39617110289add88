"""What shapes add to one request, beside filler: fields, a question, a picture, another turn."""

import base64
import io
import zlib
from dataclasses import replace
from functools import cache
from typing import Any

lazy from PIL import Image

from .prompts import Prompt, with_text_at

# A slight penalty takes the server down the same path as a strong one, and leaves margins that can be read.
SAMPLING: dict[str, dict[str, Any]] = {
    "temperature": {"temperature": 0.7, "top_p": 0.9},
    "slight repetition penalty": {"repetition_penalty": 1.002},
    "penalties": {"frequency_penalty": 0.5, "presence_penalty": 0.5},
    "stop string": {"stop": ["."]},
    "repetition penalty": {"repetition_penalty": 1.2},
    "slight penalties": {"frequency_penalty": 0.001, "presence_penalty": 0.001},
}
# Every value is short, so that a right answer ends within a few tokens.
_SCHEMA = {
    "type": "object",
    "properties": {
        "kind": {"type": "string", "enum": ["question", "story", "letter", "other"]},
        "urgent": {"type": "boolean"},
    },
    "required": ["kind", "urgent"],
    "additionalProperties": False,
}
_TOOL = {"type": "function", "function": {"name": "file_note", "description": "File a note.", "parameters": _SCHEMA}}
_COLOURS = ("red", "green", "blue", "yellow", "purple")


def _asking(question: str, prompt: Prompt, **fields: Any) -> Prompt:
    return replace(with_text_at(-1, prompt, after=f"\n\n{question}"), answer=None, fields={**prompt.fields, **fields})


def asking_for_an_essay(prompt: Prompt) -> Prompt:
    return _asking("Write a long, detailed essay of at least 600 words.", prompt)


def asking_for_json(prompt: Prompt) -> Prompt:
    response_format = {"type": "json_schema", "json_schema": {"name": "note", "schema": _SCHEMA}}
    return _asking("First, say in JSON what kind of text this is.", prompt, response_format=response_format)


def offering_a_tool(prompt: Prompt) -> Prompt:
    return _asking("First, file this note with the tool.", prompt, tools=[_TOOL], tool_choice="auto")


def requiring_a_tool(prompt: Prompt) -> Prompt:
    return _asking("First, file this note with the tool.", prompt, tools=[_TOOL], tool_choice="required")


def after_a_tool_call(prompt: Prompt) -> Prompt:
    asked, id = offering_a_tool(prompt), "call00001"  # some templates want nine letters or digits
    function = {"name": "file_note", "arguments": '{"kind": "other", "urgent": false}'}
    call = {"role": "assistant", "content": "", "tool_calls": [{"id": id, "type": "function", "function": function}]}
    return replace(
        asked, messages=[*asked.conversation, call, {"role": "tool", "tool_call_id": id, "content": "Filed."}]
    )


def followed_up(prompt: Prompt, reply: str | None) -> Prompt:
    """With the server's own reply where there is one, since that is what its cache holds."""
    turns = [{"role": "assistant", "content": reply or "Gladly."}, {"role": "user", "content": "Say that another way."}]
    return replace(prompt, messages=[*prompt.conversation, *turns], answer=None)


def with_a_picture(prompt: Prompt) -> Prompt:
    """A prompt always gets the same one, so that a solo run can stand for it."""
    asked, number = _asking("First, name the colour of the picture.", prompt), zlib.crc32(ascii(prompt.text).encode())
    *earlier, last = asked.conversation
    parts = [{"type": "text", "text": last["content"]}] if isinstance(last["content"], str) else last["content"]
    picture = {"type": "image_url", "image_url": {"url": _picture(_COLOURS[number % 5], side=64 + 80 * (number % 3))}}
    return replace(asked, messages=[*earlier, last | {"content": [picture, *parts]}])


@cache
def _picture(colour: str, side: int) -> str:
    file = io.BytesIO()
    Image.new("RGB", (side, side), colour).save(file, "PNG")
    return f"data:image/png;base64,{base64.b64encode(file.getvalue()).decode()}"
