"""Response bodies of the OpenAI protocol, streamed or not, into outputs."""

import json
import re
from codecs import BOM_UTF8
from typing import Any

from ..records import CANCELLED, Output, Request
from ..words import Symptom
from .events import Event, EventStream

_EXCERPT = 300
_BROKE_OFF = "the response broke off"
_PART_OF_AN_ANSWER = re.compile(rb'"(choices|usage|error)"')


class Parser:
    """Gathers an answer from a body that arrives in pieces."""

    def __init__(self) -> None:
        self.pieces = 0  # that held something the model wrote
        self.done = False
        self.error: str | None = None
        self.failure: Symptom | None = None
        self.finish_reason: str | None = None
        self._stream = EventStream()
        self._body: list[bytes] = []  # kept until it proves to be a stream
        self._hung_up = False
        self._parts: dict[str, list[str]] = {"text": [], "reasoning": [], "refusal": []}
        self._calls: dict[int, dict[str, str]] = {}
        self._logprobs: list[dict[str, Any]] = []
        self._prompt_ids: list[int] | None = None
        self._ids: list[int] = []
        self._usage: dict[str, Any] | None = None

    @property
    def tokens(self) -> int:
        """How many have come, at least: one piece may hold several."""
        return max(self.pieces, len(self._ids))

    def hang_up(self) -> None:
        """No more will be read. An answer that had ended already stays as it is."""
        self._hung_up = True
        if not self.finish_reason and not self.done and not self.error:
            self.finish_reason = CANCELLED

    def feed(self, data: bytes) -> None:
        if not self._stream.recognised:
            self._body.append(data)
        for event in self._stream.feed(data):
            self._event(event)

    def _event(self, event: Event, *, cut_short: bool = False) -> None:
        payload = event.data.strip()
        if event.name == b"error":
            self.error = f"error in the stream: {error_message(payload)}"
        elif payload == b"[DONE]":
            self.done = True
        elif payload and (event.name in (b"", b"message") or _PART_OF_AN_ANSWER.search(payload)):  # not a ping
            self._document(payload, cut_short=cut_short)

    def _end_of_body(self) -> None:
        # The standard drops an event that lacks its blank line. One that is whole is read all the same.
        cut_short = self._stream.mid_line
        for event in self._stream.feed(b"\r\r"):
            self._event(event, cut_short=cut_short)
        if not self._stream.recognised:
            self._document(b"".join(self._body))

    def _document(self, payload: bytes, *, cut_short: bool = False) -> None:
        try:
            document = json.loads(payload.removeprefix(BOM_UTF8).decode(errors="replace"))
            if document.get("error") or document.get("object") == "error":
                self.error = f"error in a 200 response: {error_message(payload)}"
                return
            if usage := document.get("usage"):
                self._usage = dict(usage)
            for choice in document.get("choices") or ():
                self._choice(choice)
                self._prompt_ids = (
                    self._prompt_ids or document.get("prompt_token_ids") or choice.get("prompt_token_ids")
                )
                self.done = self.done or not self._stream.recognised
        except ValueError, TypeError, AttributeError, KeyError, RecursionError:
            problem = _BROKE_OFF if cut_short else f"not the OpenAI protocol: {error_message(payload)}"
            self.error = self.error or problem

    def _choice(self, choice: dict[str, Any]) -> None:
        delta = choice.get("delta") or choice.get("message") or {}
        written = {
            "text": delta.get("content") or choice.get("text"),
            "reasoning": delta.get("reasoning_content") or delta.get("reasoning"),
            "refusal": delta.get("refusal"),
        }
        for part, text in written.items():
            if text:
                self._parts[part].append(text + "")  # raises unless it is text
        for position, call in enumerate(delta.get("tool_calls") or ()):
            self._call(call.get("index", position), call.get("function") or {})
        self._ids += choice.get("token_ids") or ()
        if any(written.values()) or delta.get("tool_calls") or choice.get("token_ids"):
            self.pieces += 1
        if logprobs := choice.get("logprobs"):
            self._logprobs += logprob_entries(logprobs)
        if finish := choice.get("finish_reason"):
            # An answer that the server cancels must not pass for one on which the kit hung up.
            self.finish_reason = "abort" if finish == CANCELLED else str(finish)

    def _call(self, index: int, function: dict[str, Any]) -> None:
        call = self._calls.setdefault(index, {"name": "", "arguments": ""})
        name, arguments = function.get("name") or "", function.get("arguments") or ""
        if name != call["name"]:  # TensorRT-LLM 0.20 repeats the name in every delta
            call["name"] += name
        call["arguments"] += arguments if isinstance(arguments, str) else json.dumps(arguments)

    def output(self, request: Request, **times: float | None) -> Output:
        """The answer as it stands when the body ends."""
        if not self.error and not self._hung_up:
            self._end_of_body()
        if self.finish_reason in ("error", "abort"):
            self.error = self.error or f"the server ended the request with {self.finish_reason}"
        if not self.error and not self.finish_reason:
            if self.done:
                self.finish_reason = ""
            else:
                self.error = _BROKE_OFF
        answer = {part: "".join(texts) for part, texts in self._parts.items()} | times
        answer |= {"finish_reason": self.finish_reason, "error": self.error, "failure": self.failure}
        return Output(
            **vars(request),
            **answer,  # type: ignore[arg-type]
            tool_calls=list(self._calls.values()) or None,
            logprobs=self._logprobs or None,
            prompt_token_ids=self._prompt_ids,
            token_ids=self._ids or None,
            usage=self._usage,
        )


def path_of(request: Request) -> str:
    return "/v1/chat/completions" if request.endpoint == "chat" else "/v1/completions"


def parsed(body: bytes, request: Request) -> Output:
    parser = Parser()
    parser.feed(body)
    return parser.output(request)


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
    if "id" in entry:
        lean["id"] = entry["id"]
    raw = list(bytes(entry.get("bytes") or b""))
    if max(raw, default=0) > 127:  # bytes matter only where a token is part of a character
        lean["bytes"] = raw
    return lean


def error_message(body: bytes) -> str:
    message: Any = body.decode(errors="replace")
    try:
        message = json.loads(message)
        for key in ("error", "detail", "message"):
            message = message.get(key, message) if isinstance(message, dict) else message
    except ValueError, RecursionError:
        pass
    return " ".join(str(message).split())[:_EXCERPT] or "an empty body"


def json_of(body: bytes | None) -> dict[str, Any]:
    """A side request's answer; empty unless it is a JSON object."""
    try:
        return dict(json.loads(body or b""))
    except ValueError, TypeError, RecursionError:
        return {}
