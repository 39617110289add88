"""Response bodies of the OpenAI protocol, streamed or not, into outputs."""

import json
from typing import Any

from ..records import Output

_EXCERPT = 300


class Reader:
    """Fills an output from a body that arrives in pieces."""

    def __init__(self, output: Output) -> None:
        self.output = output
        self.pieces = 0  # that held something the model wrote
        self.done = False
        self._pending: list[bytes] = []
        self._streamed: bool | None = None
        self._text: list[str] = []
        self._reasoning: list[str] = []
        self._calls: dict[int, dict[str, str]] = {}

    def feed(self, data: bytes) -> None:
        self._pending.append(data)
        if self._streamed is None and (start := data.lstrip()[:1]):
            self._streamed = start in b"de:ir"  # data, event, a comment, id or retry
        if self._streamed and b"\n" in data:
            *lines, rest = b"".join(self._pending).split(b"\n")
            self._pending = [rest]
            for line in lines:
                if line:
                    self._line(line)

    def _line(self, line: bytes) -> None:
        if line.startswith(b"data:"):
            payload = line[5:].strip()
            if payload == b"[DONE]":
                self.done = True
            elif payload:
                self._document(payload)
        elif line.startswith(b"error:"):
            self.output.error = f"error in the stream: {error_message(line[6:])}"

    def _document(self, payload: bytes) -> None:
        try:
            document = json.loads(payload.decode(errors="replace"))
            if document.get("error") or document.get("object") == "error":
                self.output.error = f"error in a 200 response: {error_message(payload)}"
                return
            if usage := document.get("usage"):
                self.output.usage = dict(usage)
            for choice in document.get("choices") or ():
                self._choice(choice)
                self.done = self.done or not self._streamed
        except (ValueError, TypeError, AttributeError, KeyError, RecursionError):
            self.output.error = self.output.error or f"not the OpenAI protocol: {error_message(payload)}"

    def _choice(self, choice: dict[str, Any]) -> None:
        part = choice.get("delta") or choice.get("message") or {}
        text = part.get("content") or choice.get("text")
        reasoning = part.get("reasoning_content") or part.get("reasoning")
        calls = part.get("tool_calls")
        if text:
            self._text.append(text + "")
        if reasoning:
            self._reasoning.append(reasoning + "")
        for position, call in enumerate(calls or ()):
            merged = self._calls.setdefault(call.get("index", position), {"name": "", "arguments": ""})
            for key in merged:
                piece = (call.get("function") or {}).get(key) or ""
                merged[key] += piece if isinstance(piece, str) else json.dumps(piece)
        if text or reasoning or calls:
            self.pieces += 1
        if logprobs := choice.get("logprobs"):
            self.output.logprobs = self.output.logprobs or []
            self.output.logprobs += logprob_entries(logprobs)
        if finish := choice.get("finish_reason"):
            self.output.finish_reason = str(finish)

    def close(self) -> None:
        output, rest = self.output, b"".join(self._pending)
        if not output.error:
            self._line(rest) if self._streamed else self._document(rest)
        output.text, output.reasoning = "".join(self._text), "".join(self._reasoning)
        output.tool_calls = list(self._calls.values()) or None
        if output.finish_reason in ("error", "abort"):
            output.error = output.error or f"the server ended the request with {output.finish_reason}"
        if not output.error and not output.finish_reason:
            output.finish_reason, output.error = ("", None) if self.done else (None, "the response broke off")


def logprob_entries(logprobs: Any) -> list[dict[str, Any]]:
    """Chat's or completions' logprobs, in chat's shape."""
    if isinstance(logprobs, dict) and "tokens" in logprobs:
        tops = logprobs.get("top_logprobs") or [None] * len(logprobs["tokens"])
        entries = [
            {
                "token": token,
                "logprob": own,
                "top_logprobs": [{"token": t, "logprob": p} for t, p in (top or {}).items()],
            }
            for token, own, top in zip(logprobs["tokens"], logprobs["token_logprobs"], tops, strict=False)
        ]
    else:
        entries = (logprobs.get("content") or []) if isinstance(logprobs, dict) else logprobs
    return [_lean(entry) | {"top_logprobs": list(map(_lean, entry.get("top_logprobs") or []))} for entry in entries]


def _lean(entry: dict[str, Any]) -> dict[str, Any]:
    logprob = entry["logprob"]  # null stands for minus infinity, which JSON lacks
    lean = {"token": str(entry["token"]), "logprob": -9999.0 if logprob is None else round(max(-9999.0, logprob), 4)}
    # Bytes matter only where a token is part of a character.
    raw = list(bytes(entry.get("bytes") or b""))
    return lean | {"bytes": raw} if max(raw, default=0) > 127 else lean


def error_message(body: bytes) -> str:
    message: Any = body.decode(errors="replace")
    try:
        message = json.loads(message)
        for key in ("error", "detail", "message"):
            message = message.get(key, message) if isinstance(message, dict) else message
    except (ValueError, RecursionError):
        pass
    return " ".join(str(message).split())[:_EXCERPT] or "an empty body"
