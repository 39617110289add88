"""A request's body, as the simulated server understands it."""

import json
import zlib
from functools import cached_property

import toy_model

_NEUTRAL = {"presence_penalty": 0, "frequency_penalty": 0, "repetition_penalty": 1, "repeat_penalty": 1}
_SLIGHT = 0.0051  # a penalty closer than this to neutral changes nothing


class Question:
    def __init__(self, request, seed):
        self.body = body = request.payload()
        self.text = _rendered(body["messages"]) if "messages" in body else body["prompt"]
        self.tokens = len(self.text) * 2 // 9
        self.stops = request.stop_strings
        self.temperature = 0 if body.get("top_k") == 1 else body.get("temperature", request.temperature) or 0
        self.penalties = tuple(
            (name, body[name]) for name, neutral in _NEUTRAL.items() if abs(body.get(name, neutral) - neutral) > _SLIGHT
        )
        # What the toy model is conditioned on.
        self.prompt = (seed, self.text, *(repr(body[name]) for name in ("model", "lora", "tools") if body.get(name)))

    @cached_property
    def features(self):
        used = {
            "json": (self.body.get("response_format") or {}).get("type") in ("json_schema", "json_object"),
            "tools": self.body.get("tools"),
            "images": "<image " in self.text,
        }
        return {name for name, is_used in used.items() if is_used}

    @property
    def tool(self):
        """The function that the model calls, if it calls one."""
        calls = self.body.get("tools") and self.body.get("tool_choice") != "none"
        return self.body["tools"][0]["function"] if calls else None

    @cached_property
    def script(self):
        """The tokens of an answer that must be JSON: a tool's arguments, or an object of the response format."""
        if self.tool:
            schema = self.tool.get("parameters")
        elif "json" in self.features:
            schema = self.body["response_format"].get("json_schema", {}).get("schema")
        else:
            return None
        schema = schema or {"type": "object", "properties": {"answer": {}}}
        return toy_model.cut(json.dumps(_instance(schema, toy_model.seeded(self.prompt))))


def _rendered(messages):
    """One message from the user stands for itself, so that both endpoints answer it alike."""
    turns = [f"<{message['role']}>{_content(message)}" for message in messages]
    return "".join(turns).removeprefix("<user>")


def _content(message):
    content = message.get("content") or ""
    if isinstance(content, str):
        return content
    return "".join(part.get("text", f"<image {zlib.crc32(repr(part).encode())}>") for part in content)


def _instance(schema, draw):
    if "enum" in schema:
        return draw.choice(schema["enum"])
    match schema.get("type"):
        case "object":
            return {name: _instance(inner, draw) for name, inner in schema.get("properties", {}).items()}
        case "array":
            return [_instance(schema.get("items", {}), draw) for _ in range(schema.get("minItems", 2))]
        case "integer" | "number":
            return draw.randint(schema.get("minimum", 0), schema.get("maximum", 99))
        case "boolean":
            return draw.random() < 0.5
    return " ".join(draw.sample(toy_model.RARE, 3))[: schema.get("maxLength")]
