"""The OpenAI protocol in front of the scheduler."""

import json
from collections.abc import Iterator
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, NamedTuple

import numpy as np
from tokenizers.decoders import DecodeStream

from .model import NAME, Floats
from .scheduler import Request, Scheduler, log_softmax

Json = dict[str, Any]


class Piece(NamedTuple):
    text: str
    ids: list[int]
    entries: list[Json]
    finish: str | None


class Server(ThreadingHTTPServer):
    request_queue_size = 1024
    scheduler: Scheduler


def prompt_text(body: Json) -> str:
    if "messages" not in body:
        return str(body["prompt"])
    turns = "".join(f"<|im_start|>{turn['role']}\n{turn['content']}<|im_end|>\n" for turn in body["messages"])
    if body.get("continue_final_message"):
        return turns.removesuffix("<|im_end|>\n")
    return turns + "<|im_start|>assistant\n"


class Handler(BaseHTTPRequestHandler):
    server: Server

    def do_GET(self) -> None:
        known = self.path in ("/health", "/v1/models")
        self.reply(200 if known else 404, {"data": [{"id": NAME, "owned_by": "practice"}]} if known else {})

    def do_POST(self) -> None:
        if self.path not in ("/v1/chat/completions", "/v1/completions", "/tokenize"):
            return self.reply(404, {"error": {"message": "no such path"}})
        try:
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            if self.path == "/tokenize":
                return self.reply(200, {"tokens": self.prompt_ids(body)})
            request = self.parse(body)
        except (ValueError, KeyError, TypeError) as problem:
            return self.reply(400, {"error": {"message": f"bad request: {problem}"}})
        self.server.scheduler.waiting.put(request)
        try:
            return self.stream(request, body) if body.get("stream") else self.answer(request, body)
        except ConnectionError:
            request.done = True

    def prompt_ids(self, body: Json) -> list[int]:
        tokenizer = self.server.scheduler.model.tokenizer
        if not isinstance(body.get("prompt"), list):
            return list(tokenizer.encode(prompt_text(body)).ids)
        if not all(isinstance(token, int) and 0 <= token < tokenizer.get_vocab_size() for token in body["prompt"]):
            raise ValueError("a prompt's ids must be in the vocabulary")
        return list(body["prompt"])

    def parse(self, body: Json) -> Request:
        model, prompt = self.server.scheduler.model, self.prompt_ids(body)
        max_tokens = int(body.get("max_tokens") or 64)
        if not prompt or not 0 < max_tokens <= model.context - len(prompt):
            raise ValueError(f"{len(prompt)} + {max_tokens} tokens do not fit the context of {model.context}")
        cache, salt = model.new_cache(len(prompt) + max_tokens), str(body.get("cache_salt"))
        return Request(prompt, max_tokens, float(body.get("temperature") or 0), cache, salt, "prompt_logprobs" in body)

    def pieces(self, request: Request, body: Json) -> Iterator[Piece]:
        tokenizer, decoder = self.server.scheduler.model.tokenizer, DecodeStream(skip_special_tokens=False)
        finish = None
        while not finish:
            token, logprobs, finish = request.events.get()
            text = "" if finish == "stop" else decoder.step(tokenizer, token) or ""
            entries = []
            if body.get("logprobs"):
                rivals = best(logprobs, body.get("top_logprobs") or body["logprobs"])
                entries = [self.entry(token, logprobs) | {"top_logprobs": [self.entry(t, logprobs) for t in rivals]}]
            yield Piece(text, [token], entries, finish)

    def entry(self, token: int, logprobs: Floats) -> Json:
        text = self.server.scheduler.model.tokenizer.decode([token], skip_special_tokens=False)
        return {"token": text, "logprob": float(logprobs[token])}

    def choice(self, key: str, piece: Piece, body: Json) -> Json:
        content: Json = (
            {key: {"role": "assistant", "content": piece.text}} if "chat" in self.path else {"text": piece.text}
        )
        if body.get("return_token_ids"):
            content["token_ids"] = piece.ids
        logprobs = {"content": piece.entries} if piece.entries else None
        return {"index": 0, **content, "logprobs": logprobs, "finish_reason": piece.finish}

    def stream(self, request: Request, body: Json) -> None:
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.end_headers()
        opening = prompt_ids_if_asked(request, body)
        for piece in self.pieces(request, body):
            self.wfile.write(
                f"data: {json.dumps({'choices': [self.choice('delta', piece, body)], **opening})}\n\n".encode()
            )
            opening = {}
        self.wfile.write(f"data: {json.dumps({'choices': [], 'usage': usage(request)})}\n\ndata: [DONE]\n\n".encode())

    def answer(self, request: Request, body: Json) -> None:
        texts, ids, entries, finishes = zip(*self.pieces(request, body), strict=True)
        choice = self.choice("message", Piece("".join(texts), sum(ids, []), sum(entries, []), finishes[-1]), body)
        if request.scores_prompt:
            choice["prompt_logprobs"] = self.scores(request, body["prompt_logprobs"])
        self.reply(200, {"choices": [choice], "usage": usage(request), **prompt_ids_if_asked(request, body)})

    def scores(self, request: Request, count: int) -> list[Json | None]:
        """As vLLM gives them: for each place in the prompt, its own token and then the best ones."""
        places: list[Json | None] = [None]
        for own, logits in zip(request.prompt[1:], np.concatenate(request.prompt_logits), strict=False):
            logprobs = log_softmax(logits)
            entries = {str(token): self.entry(token, logprobs) for token in (own, *best(logprobs, count))}
            places.append({id: {"decoded_token": e["token"], "logprob": e["logprob"]} for id, e in entries.items()})
        return places

    def reply(self, status: int, payload: Json) -> None:
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(payload).encode())

    def log_message(self, format: str, *args: object) -> None:
        pass


def usage(request: Request) -> Json:
    return {"prompt_tokens": len(request.prompt), "completion_tokens": request.made}


def prompt_ids_if_asked(request: Request, body: Json) -> Json:
    return {"prompt_token_ids": request.prompt} if body.get("return_token_ids") else {}


def best(logprobs: Floats, count: int) -> list[int]:
    count = min(20, int(count))
    return sorted(map(int, np.argpartition(-logprobs, count)[:count]), key=lambda token: -logprobs[token])
