"""An OpenAI server on the toy model, with faults to order. Unknown flags are accepted as harmless options."""

import argparse
import itertools
import json
import os
import random
import signal
import subprocess
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import toy_model


def parse(arguments):
    parser = argparse.ArgumentParser(allow_abbrev=False)
    add = parser.add_argument
    add("--port", type=int)
    add("--causes", default="", help="such as a+b,c for (--a and --b) or --c; `always` needs no option")
    add("--symptom", default="flood", help="one of the toy model's, or a way to misbehave")
    add("--rate", type=float, default=0.5)
    add("--window", type=int, nargs=2, default=(4, 10**6), help="the batch sizes that fail")
    add("--trigger", choices=["unseen", "long", "prefix", "uptime", "thirds"])
    add("--sticky", action="store_true")
    add("--cache", choices=["salted", "shared"], help="a prefix cache that keeps damage")
    add("--noise", type=float, default=0)
    add("--no-logprobs", action="store_true")
    add("--pace", type=float, default=0, help="seconds a token")
    add("--gather", type=float, default=0.02, help="seconds that a request waits for others to join its batch")
    add("--serial", action="store_true")
    add("--api-key")
    add("--stubborn", action="store_true", help="ignore SIGTERM, and keep a detached child that does too")
    add("--journal", help="a file that gets a line for each launch and request")
    options, others = parser.parse_known_args(arguments)
    on = {word.lstrip("-") for word in others} | {"always"}
    options.faulty = any(on.issuperset(cause.split("+")) for cause in options.causes.split(",") if cause)
    return options


class Server(ThreadingHTTPServer):
    request_queue_size = 4096

    def __init__(self, options, handler):
        super().__init__(("127.0.0.1", options.port), handler)
        self.options, self.active, self.seen, self.served, self.spoilt = options, {}, set(), 0, False
        self.poisoned, self.count = set(), itertools.count()
        self.lock, self.turn = threading.Lock(), threading.Lock()

    def note(self, **entry):
        if self.options.journal:
            with self.lock, open(self.options.journal, "a") as journal:  # noqa: PTH123
                journal.write(json.dumps(entry) + "\n")


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *arguments):
        pass

    def reply(self, status, body, kind="application/json"):
        self.send_response(status)
        self.send_header("Content-Type", kind)
        self.end_headers()
        self.wfile.write((body if isinstance(body, str) else json.dumps(body)).encode())

    def do_GET(self):
        self.reply(200 if self.path in ("/health", "/v1/models") else 404, {"data": [{"id": "toy"}]})

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        server, options = self.server, self.server.options
        if options.api_key and self.headers["Authorization"] != f"Bearer {options.api_key}":
            return self.reply(401, {"error": {"message": f"bad key {self.headers['Authorization']}"}})
        if refusal := self.refusal(body):
            return self.reply(400, {"object": "error", "message": refusal})
        prompt = str(body.get("prompt") or body["messages"][0]["content"])
        arrived = time.time()
        with server.lock:
            server.active[self] = prompt
        time.sleep(options.gather)
        with server.lock:
            batch, unseen = list(server.active.values()), prompt not in server.seen
            server.seen.add(prompt)
            server.served += 1
        server.note(batch=len(batch), arrived=arrived, fields=sorted(body))
        cached = prompt, body.get("cache_salt") if options.cache == "salted" else None
        struck = self.strikes(prompt, batch, unseen) or cached in server.poisoned
        if struck and options.cache:
            server.poisoned.add(cached)
        try:
            self.answer(body, prompt, len(batch), struck)
        except ConnectionError:
            pass
        finally:
            server.active.pop(self, None)
        return None

    def refusal(self, body):
        return None

    def strikes(self, prompt, batch, unseen):
        server, options = self.server, self.server.options
        triggered = {
            None: True,
            "unseen": unseen,
            "long": max(map(len, batch)) > 2000,
            "prefix": len({other[:200] for other in batch}) == 1 and len(prompt) > 200,
            "uptime": server.served > 200,
            "thirds": next(server.count) % 3 == 0,
        }[options.trigger]
        loaded = options.window[0] <= len(batch) <= options.window[1]
        struck = server.spoilt or options.faulty and triggered and loaded and random.random() < options.rate
        server.spoilt = struck and options.sticky
        return struck

    def answer(self, body, prompt, batch, struck):
        options, length = self.server.options, body.get("max_tokens") or body["max_completion_tokens"]
        seed = random.random() if body.get("temperature") else prompt
        rows = toy_model.generate(seed, length, options.noise if batch > 1 else 0)
        tokens, finish = [row[0][0] for row in rows], "length"
        if struck and options.symptom in toy_model.SYMPTOMS:
            tokens, finish = toy_model.damaged(tokens, options.symptom, random.randint(2, 8), random)
        elif struck:
            return self.misbehave(options.symptom)
        wanted = body.get("logprobs") and not options.no_logprobs and not struck
        entries = toy_model.logprob_entries(rows) if wanted else []
        usage = {"prompt_tokens": len(prompt) // 4, "completion_tokens": len(tokens), "total_tokens": len(tokens)}
        if not body.get("stream"):
            time.sleep(options.gather)
            self.server.active.pop(self)
            return self.reply(200, self.chunk("message", "".join(tokens), entries, finish) | {"usage": usage})
        self.reply(200, "", "text/event-stream")
        with self.server.turn if options.serial else threading.Lock():
            for index, token in enumerate(tokens):
                self.event(self.chunk("delta", token, entries[index : index + 1], None))
                time.sleep(options.pace) if options.pace else None
        time.sleep(options.gather)
        self.server.active.pop(self)
        self.event(self.chunk("delta", "", [], finish))
        self.event({"object": "chat.completion.chunk", "choices": [], "usage": usage})
        return self.wfile.write(b"data: [DONE]\n\n")

    def chunk(self, key, text, entries, finish):
        content = {key: {"content": text}} if "chat" in self.path else {"text": text}
        choice = {"index": 0, **content, "logprobs": {"content": entries} if entries else None, "finish_reason": finish}
        return {"object": "chat.completion.chunk", "choices": [choice]}

    def event(self, payload):
        self.wfile.write(f"data: {json.dumps(payload)}\n\n".encode())

    def misbehave(self, how):
        if how in ("429", "500"):
            return self.reply(int(how), {"error": {"message": "try later"}})
        if how == "html":
            return self.reply(200, "<html><h1>Bad gateway</h1></html>", "text/html")
        self.reply(200, "", "text/event-stream")
        self.event(self.chunk("delta", "The", [], None))
        if how == "crash":
            print("RuntimeError: CUDA error: an illegal memory access was encountered", flush=True)
            os._exit(1)
        while how in ("hang", "endless", "endless line"):
            time.sleep(0.1 if how == "hang" else 0)
            if how == "endless":
                self.event(self.chunk("delta", " more", [], None))
            else:
                self.wfile.write(b": ping\n\n" if how == "hang" else b"x" * 65536)
        return self.wfile.write(b'data: {"choices": [{"del\n\n' if how == "broken event" else b"")


def serve(options, handler=Handler):
    server = Server(options, handler)
    print("started with", *sys.argv[1:], flush=True)
    pids = [os.getpid()]
    if options.stubborn:
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        pids.append(subprocess.Popen(["sleep", "600"], start_new_session=True).pid)
    server.note(launch=sys.argv[1:], pids=pids)
    server.serve_forever()


if __name__ == "__main__":
    serve(parse(sys.argv[1:]))
