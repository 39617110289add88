"""The requests by which each kind of server scores or resumes. The self-test decides which of them to trust."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from ..judge.continuation import Token, encoded
from ..records import Output, Request
from ..words import Way
from .protocol import Reader
from .resuming import Piece, Resumer
from .scoring import Ids, Rated, Scorer
from .wire import json_of, logprob_entries, parsed, path_of

Json = dict[str, Any]
_RIVALS = 5
_MALFORMED = (KeyError, IndexError, TypeError, ValueError, AttributeError)


@dataclass(frozen=True)
class Line:
    """How to talk to one idle server."""

    post: Callable[[str, Json], bytes | None]  # gives the body of a successful answer
    model: Callable[[Request], Json]  # the field that names the model, if any
    logprobs: Callable[[Request], Json]  # the fields that ask for them; none where that is unsafe or refused
    salt: Json  # keeps a re-read out of the cache that the load wrote

    def ask(self, path: str, body: Json) -> Json:
        return json_of(self.post(path, body))


def readers(line: Line, engine: str, scores: bool) -> Iterator[Reader]:
    if scores:
        yield Scorer(_SGLang(line) if engine == "sglang" else _VLLM(line))
    for way in (Way.RESUME, Way.RESUME_TEXT):
        if engine == "llama.cpp":
            yield Resumer(way, _LlamaCpp(line).resume)
        yield Resumer(way, _OpenAI(line, {"continue_final_message": True, "add_generation_prompt": False}).resume)
        yield Resumer(way, _OpenAI(line, {}).resume)


@dataclass(frozen=True)
class _VLLM:
    line: Line

    def prompt_ids(self, output: Output) -> Ids | None:
        question = {name: value for name, value in output.payload().items() if not name.startswith("stream")}
        return self.line.ask("/tokenize", question | self.line.model(output)).get("tokens")

    def ids_of(self, output: Output, text: str) -> Ids | None:
        body = self.line.model(output) | {"prompt": text, "add_special_tokens": False}
        return self.line.ask("/tokenize", body).get("tokens")

    def rate(self, output: Output, prompt: Ids, answer: Ids) -> list[Rated] | None:
        body = {"prompt": [*prompt, *answer], "max_tokens": 1, "temperature": 0, "skip_special_tokens": False}
        body |= self.line.model(output) | self.line.salt | {"prompt_logprobs": 2, "logprobs": _RIVALS}
        try:
            choice = self.line.ask("/v1/completions", body)["choices"][0]
            rated = []
            for own, place in zip(answer, choice["prompt_logprobs"][len(prompt) :], strict=True):
                tokens = {int(id): _token(entry["logprob"], id, entry["decoded_token"]) for id, entry in place.items()}
                rated.append(Rated(tokens.pop(own), _best_first(list(tokens.values()))))
            following = logprob_entries(choice["logprobs"])[0]
            best, *others = _best_first(list(map(Token.of, following["top_logprobs"])))
        except _MALFORMED:
            return None
        return [*rated, Rated(best, others)]


class _SGLang(_VLLM):
    def rate(self, output: Output, prompt: Ids, answer: Ids) -> list[Rated] | None:
        body: Json = {"input_ids": [*prompt, *answer], "sampling_params": {"max_new_tokens": 1, "temperature": 0}}
        body |= {"return_logprob": True, "return_text_in_logprobs": True, "top_logprobs_num": _RIVALS}
        # Its own endpoint has no `model`, in which an adapter comes after a colon.
        named = str(self.line.model(output).get("model", "")).partition(":")[2].strip()
        if adapter := named or output.payload().get("lora_path"):
            body["lora_path"] = adapter
        try:
            # Scoring from the first token keeps it from reading the radix cache.
            meta = self.line.ask("/generate", body | {"logprob_start_len": 0})["meta_info"]
            written = meta["input_token_logprobs"][len(prompt) :] + meta["output_token_logprobs"]
            tops = meta["input_top_logprobs"][len(prompt) :] + meta["output_top_logprobs"]
            rated = [
                Rated(_token(*own), _best_first([_token(*rival) for rival in top if rival[1] != own[1]]))
                for own, top in zip(written, tops, strict=True)
            ]
        except _MALFORMED:
            return None
        return rated if len(rated) == len(answer) + 1 else None


def _token(logprob: float, id: int | str, text: str | None) -> Token:
    return Token(encoded(text or ""), float(logprob), int(id))


def _best_first(tokens: Sequence[Token]) -> list[Token]:
    return sorted(tokens, key=lambda token: -token.logprob)


@dataclass(frozen=True)
class _OpenAI:
    """Resuming by the protocol alone: a longer prompt, or a last message that is the assistant's."""

    line: Line
    continuing: Json  # the fields that some servers need to go on with that message

    def resume(self, output: Output, pieces: Sequence[Piece], tokens: int, logprobs: bool) -> Output | None:
        line, so_far = self.line, "".join(piece.text for piece in pieces)
        if logprobs and not line.logprobs(output):
            return None
        # Streamed, since llama.cpp otherwise repeats the answer so far.
        body: Json = output.payload() | line.model(output) | line.salt | {"max_tokens": tokens, "stream": True}
        body |= line.logprobs(output) if logprobs else {}
        if output.endpoint != "chat":
            body["prompt"] += so_far
        elif so_far:
            body |= {"messages": [*body["messages"], {"role": "assistant", "content": so_far}], **self.continuing}
        written = parsed(line.post(path_of(output), body) or b"", Request())
        return None if written.error else written


@dataclass
class _LlamaCpp:
    """Its own endpoint takes ids, so what the server has agreed with stays in the tokens that it wrote."""

    line: Line
    _reading: Output | None = None
    _template: str | None = None

    def resume(self, output: Output, pieces: Sequence[Piece], tokens: int, logprobs: bool) -> Output | None:
        if logprobs and not self.line.logprobs(output):
            return None
        # The first call on an output drops the slot's cache, and the later ones build on it.
        begun, self._reading = self._reading is output, output
        if not begun and output.endpoint == "chat":
            self._template = self.line.ask("/apply-template", output.payload() | self.line.model(output)).get("prompt")
        template = self._template if output.endpoint == "chat" else output.prompt
        if not template:
            return None
        body = {name: value for name, value in output.payload().items() if name in ("stop", "ignore_eos", "lora")}
        body |= self.line.model(output) | {"prompt": _mixed_prompt(template, pieces), "n_predict": tokens}
        body |= {"temperature": 0, "id_slot": 0, "cache_prompt": begun, "n_probs": 2 * _RIVALS if logprobs else 0}
        answer = self.line.ask("/completion", body)
        try:
            return Output(
                text=answer["content"],
                finish_reason="length" if answer["stop_type"] == "limit" else "stop",
                logprobs=logprob_entries(answer.get("completion_probabilities") or []),
            )
        except _MALFORMED:
            return None


def _mixed_prompt(template: str, pieces: Sequence[Piece]) -> list[str | int]:
    """llama.cpp takes texts and ids in one list, and cuts each text into tokens by itself."""
    prompt: list[str | int] = [template]
    for piece in pieces:
        if piece.id is not None:
            prompt.append(piece.id)
        elif isinstance(prompt[-1], str):
            prompt[-1] += piece.text
        else:
            prompt.append(piece.text)
    return prompt
