"""A proxy that plants fluent damage in a real llama.cpp, which it starts itself.

From a token on, a struck request has the 32 tokens before that place swapped for another request's, as a cache block
of the wrong sequence would do. The model then goes on from that context. Only requests under load are struck, and
each is noted in the journal, which is the truth for the judge's benchmark.
"""

import argparse
import json
import random
import subprocess
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import httpx

BLOCK = 32


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *arguments):
        pass

    def reply(self, status, content):
        self.send_response(status)
        self.end_headers()
        self.wfile.write(content)

    def do_GET(self):
        try:
            response = engine.get(self.path)
            self.reply(response.status_code, response.content)
        except httpx.HTTPError:
            self.reply(503, b"")

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        active.add(self)
        try:
            if self.path == "/v1/chat/completions" and body["max_tokens"] > options.onset:
                time.sleep(0.2)  # for the rest of the burst to arrive
                if len(active) > 1 and draw.random() < options.rate:
                    return self.reply(200, self.struck(body))
            response = engine.post(self.path, json=body)
            active.discard(self)
            return self.reply(response.status_code, response.content)
        finally:
            active.discard(self)

    def struck(self, body):
        template = engine.post("/apply-template", json=body).json()["prompt"]
        prompt = engine.post("/tokenize", json={"content": template, "add_special": True}).json()["tokens"]
        head = complete(prompt, options.onset)
        text, count, last = head["content"], len(head["tokens"]), head
        if head["stop_type"] == "limit":
            heads[template] = head["tokens"]
            while len(heads) < 2 and len(active) > 1:
                time.sleep(0.05)
            if others := [tokens for other, tokens in heads.items() if other != template]:
                context = head["tokens"][:-BLOCK] + draw.choice(others)[-BLOCK:]
                # The last token is the request's own, so the text runs on without a seam.
                last = complete(prompt + context[:-1] + head["tokens"][-1:], body["max_tokens"] - count)
                with lock, Path(options.journal).open("a") as journal:
                    print(json.dumps({"text": text + last["content"], "at": len(text)}), file=journal)
            else:
                last = complete(prompt + head["tokens"], body["max_tokens"] - count)
            text, count = text + last["content"], count + len(last["tokens"])
        choice = {"message": {"content": text}, "finish_reason": "length" if last["stop_type"] == "limit" else "stop"}
        active.discard(self)
        return json.dumps({"choices": [choice], "usage": {"completion_tokens": count}}).encode()


def complete(tokens, count):
    body = {"prompt": tokens, "n_predict": count, "temperature": 0, "return_tokens": True}
    return engine.post("/completion", json=body).json()


class Server(ThreadingHTTPServer):
    request_queue_size = 128


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--port", type=int)
    parser.add_argument("--onset", type=int)
    parser.add_argument("--rate", type=float, default=0.3)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--journal", default="planted.jsonl")
    parser.add_argument("--engine", help="the llama-server command, joined by commas")
    options = parser.parse_args()
    with Server(("127.0.0.1", 0), Handler) as spare:
        port = spare.server_address[1]
    subprocess.Popen([*options.engine.split(","), "--host", "127.0.0.1", "--port", str(port)])
    limits = httpx.Limits(keepalive_expiry=0)
    engine = httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=None, trust_env=False, limits=limits)
    active, heads, lock, draw = set(), {}, threading.Lock(), random.Random(options.seed)
    Server(("127.0.0.1", options.port), Handler).serve_forever()
