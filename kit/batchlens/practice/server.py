"""The OpenAI protocol in front of the scheduler."""

import json
from collections.abc import Iterator
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

import numpy as np
from tokenizers.decoders import DecodeStream

from .model import NAME, Floats
from .scheduler import Request, Scheduler, log_softmax

Json = dict[str, Any]


class Server(ThreadingHTTPServer):
    request_queue_size = 1024
    scheduler: Scheduler


def chat_prompt(body: Json) -> str:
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
        if self.path not in ("/v1/chat/completions", "/v1/completions"):
            return self.reply(404, {"error": {"message": "no such path"}})
        try:
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            request = self.parse(body)
        except (ValueError, KeyError, TypeError) as problem:
            return self.reply(400, {"error": {"message": f"bad request: {problem}"}})
        self.server.scheduler.waiting.put(request)
        try:
            return self.stream(request, body) if body.get("stream") else self.answer(request, body)
        except ConnectionError:
            request.done = True

    def parse(self, body: Json) -> Request:
        model = self.server.scheduler.model
        prompt = model.tokenizer.encode(chat_prompt(body) if "chat" in self.path else body["prompt"]).ids
        max_tokens = int(body.get("max_tokens") or 64)
        if not prompt or not 0 < max_tokens <= model.context - len(prompt):
            raise ValueError(f"{len(prompt)} + {max_tokens} tokens do not fit the context of {model.context}")
        cache, salt = model.new_cache(len(prompt) + max_tokens), str(body.get("cache_salt"))
        return Request(prompt, max_tokens, float(body.get("temperature") or 0), cache, salt, "prompt_logprobs" in body)

    def pieces(self, request: Request, body: Json) -> Iterator[tuple[str, list[Json], str | None]]:
        tokenizer, decoder = self.server.scheduler.model.tokenizer, DecodeStream(skip_special_tokens=False)
        finish = None
        while not finish:
            token, logprobs, finish = request.events.get()
            text = "" if finish == "stop" else decoder.step(tokenizer, token) or ""
            entries = []
            if body.get("logprobs"):
                count = min(20, int(body.get("top_logprobs") or body["logprobs"]))
                best = sorted(np.argpartition(-logprobs, count)[:count], key=lambda other: -logprobs[other])
                entries = [self.entry(token, logprobs) | {"top_logprobs": [self.entry(t, logprobs) for t in best]}]
            yield text, entries, finish

    def entry(self, token: int, logprobs: Floats) -> Json:
        text = self.server.scheduler.model.tokenizer.decode([token], skip_special_tokens=False)
        return {"token": text, "logprob": float(logprobs[token])}

    def choice(self, key: str, text: str, entries: list[Json], finish: str | None) -> Json:
        content = {key: {"role": "assistant", "content": text}} if "chat" in self.path else {"text": text}
        logprobs = {"content": entries} if entries else None
        return {"choices": [{"index": 0, **content, "logprobs": logprobs, "finish_reason": finish}]}

    def stream(self, request: Request, body: Json) -> None:
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.end_headers()
        for piece in self.pieces(request, body):
            self.wfile.write(f"data: {json.dumps(self.choice('delta', *piece))}\n\n".encode())
        self.wfile.write(f"data: {json.dumps({'choices': [], 'usage': usage(request)})}\n\ndata: [DONE]\n\n".encode())

    def answer(self, request: Request, body: Json) -> None:
        texts, entries, finishes = zip(*self.pieces(request, body), strict=True)
        reply = self.choice("message", "".join(texts), sum(entries, []), finishes[-1]) | {"usage": usage(request)}
        if request.scores_prompt:
            logprobs = log_softmax(np.concatenate(request.prompt_logits))
            reply["prompt_logprobs"] = [None] + [
                {
                    str(token): {"decoded_token": self.entry(token, row)["token"], "logprob": float(row[token])}
                    for token in (actual, int(row.argmax()))
                }
                for actual, row in zip(request.prompt[1:], logprobs, strict=False)
            ]
        self.reply(200, reply)

    def reply(self, status: int, payload: Json) -> None:
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(payload).encode())

    def log_message(self, format: str, *args: object) -> None:
        pass


def usage(request: Request) -> Json:
    return {"prompt_tokens": len(request.prompt), "completion_tokens": request.made}
