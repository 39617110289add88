"""An OpenAI server on the toy model, with faults to order. Unknown flags are accepted as harmless options."""

import argparse
import itertools
import json
import os
import signal
import subprocess
import sys
import threading
import time
import zlib
from collections import Counter
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import toy_model

MISBEHAVIOURS = ("429", "500", "html", "crash", "hang", "endless", "endless line", "broken event", "break")
PACED_TRIGGERS = ("cancelled", "staggered")


def parse(arguments):
    parser = argparse.ArgumentParser(allow_abbrev=False)
    add = parser.add_argument
    add("--port", type=int)
    add("--causes", default="", help="such as a+b,c for (--a and --b) or --c; `always` needs no option")
    add("--symptom", default="flood", help="one of the toy model's, or a way to misbehave")
    add("--form", choices=["call", "json", "sentence"], help="each answer ends by itself, in this form")
    add("--rate", type=float, default=0.5)
    add("--window", type=int, nargs=2, default=(4, 10**6), help="the batch sizes that fail")
    add("--trigger", choices=["unseen", "long", "prefix", "uptime", "thirds", *PACED_TRIGGERS])
    add("--sticky", action="store_true")
    add("--cache", choices=["salted", "shared"], help="a prefix cache that keeps damage")
    add("--noise", type=float, default=0)
    add("--noise-from", type=int, default=2, help="the batch size at which noise begins")
    add("--onset", type=int, nargs=2, default=(2, 8), help="the tokens between which damage begins")
    add("--reads", choices=["score", "resume", "sglang"], help="how it can re-read; without this, it cannot")
    add("--penalised", action="store_true", help="a penalty of the server's own overrules the logprobs now and then")
    add("--dies-scoring", action="store_true")
    add("--changes", action="store_true", help="from its first batch on it is another model, alone too")
    add("--no-logprobs", action="store_true")
    add("--sees", action="store_true", help="it takes pictures; without this, it refuses them")
    add("--pace", type=float, default=0, help="seconds a token")
    add("--gather", type=float, default=0.02, help="seconds that a request waits for others to join its batch")
    add("--serial", action="store_true")
    add("--api-key")
    add("--stubborn", action="store_true", help="ignore SIGTERM, and keep a detached child that does too")
    add("--journal", help="a file that gets a line for each launch and request")
    options, others = parser.parse_known_args(arguments)
    if options.trigger in PACED_TRIGGERS and not options.pace:
        parser.error(f"--trigger {options.trigger} needs --pace")
    on = {word.lstrip("-") for word in others} | {"always"}
    options.faulty = any(on.issuperset(cause.split("+")) for cause in options.causes.split(",") if cause)
    return options


class Server(ThreadingHTTPServer):
    request_queue_size = 4096

    def __init__(self, options, handler):
        super().__init__(("127.0.0.1", options.port), handler)
        self.options, self.active, self.seen, self.served, self.spoilt = options, {}, Counter(), 0, False
        self.poisoned, self.count, self.texts = set(), itertools.count(), {}
        self.changed = False
        self.lock, self.turn = threading.Lock(), threading.Lock()

    def ids(self, tokens):
        self.texts.update({zlib.crc32(token.encode()): token for token in tokens})
        return [zlib.crc32(token.encode()) for token in tokens]

    def note(self, **entry):
        if self.options.journal:
            with self.lock, open(self.options.journal, "a") as journal:  # noqa: PTH123
                journal.write(json.dumps(entry) + "\n")


class Handler(BaseHTTPRequestHandler):
    mid_answer = False
    joined_late = False  # it arrived while another was in mid-answer
    deserted = False  # another's client hung up while it was in flight

    def log_message(self, *arguments):
        pass

    def reply(self, status, body, kind="application/json"):
        self.send_response(status)
        self.send_header("Content-Type", kind)
        self.end_headers()
        self.wfile.write((body if isinstance(body, str) else json.dumps(body)).encode())

    def do_GET(self):
        owner = self.server.options.reads
        self.reply(200 if self.path in ("/health", "/v1/models") else 404, {"data": [{"id": "toy", "owned_by": owner}]})

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        server, options = self.server, self.server.options
        if options.api_key and self.headers["Authorization"] != f"Bearer {options.api_key}":
            return self.reply(401, {"error": {"message": f"bad key {self.headers['Authorization']}"}})
        if not options.sees and '"image_url"' in json.dumps(body.get("messages")):
            return self.reply(400, {"object": "error", "message": "toy is not a multimodal model"})
        if refusal := self.refusal(body):
            return self.reply(400, {"object": "error", "message": refusal})
        if self.path == "/tokenize" or "prompt_logprobs" in body or "input_ids" in body:
            server.note(reading=self.path, fields=sorted(body))
            return self.score(body)
        if "/v1/" not in self.path:
            return self.reply(404, {})
        prompt, so_far = self.question(body)
        arrived = time.time()
        with server.lock:
            self.joined_late = any(other.mid_answer for other in server.active)
            server.active[self] = prompt
        time.sleep(0 if so_far else options.gather)
        with server.lock:
            batch, unseen = list(server.active.values()), prompt not in server.seen
            server.seen[prompt] += 1
            # Threads arrive in any order, so each request has draws of its own, and a test repeats.
            self.draw = toy_model.seeded(prompt, server.seen[prompt])
            server.served += 1
        server.note(batch=len(batch), arrived=arrived, fields=sorted(body))
        cached = prompt, body.get("cache_salt") if options.cache == "salted" else None
        struck = self.strikes(prompt, batch, unseen) or cached in server.poisoned
        if struck and options.cache:
            server.poisoned.add(cached)
        try:
            self.answer(body, prompt, so_far, batch, struck)
        except ConnectionError:
            server.note(hung_up=prompt)
            for other in list(server.active):
                other.deserted = True
        finally:
            server.active.pop(self, None)
        return None

    def question(self, body):
        """The prompt, and the answer so far."""
        resumes = self.server.options.reads == "resume"
        if "messages" not in body:
            known = [prompt for prompt in list(self.server.seen) if resumes and body["prompt"].startswith(prompt)]
            prompt = min(known, key=len, default=body["prompt"])
            return prompt, body["prompt"][len(prompt) :]
        messages = list(body["messages"])
        begun = messages.pop()["content"] if messages[-1]["role"] == "assistant" else ""
        return "\n".join(str(message.get("content")) for message in messages), begun if resumes else ""

    def score(self, body):
        """As vLLM and SGLang do. A whole prompt is one token here."""
        server = self.server
        if server.options.reads not in ("score", "sglang"):
            return self.reply(404, {})
        if server.options.dies_scoring:
            os._exit(1)
        if self.path == "/tokenize":
            is_answer = body.get("add_special_tokens") is False
            return self.reply(
                200, {"tokens": server.ids(toy_model.cut(body["prompt"]) if is_answer else [self.question(body)[0]])}
            )
        prompt, *tokens = (server.texts[id] for id in body.get("input_ids") or body["prompt"])
        *places, following = toy_model.scored(prompt, tokens)
        if self.path == "/generate":
            own = [[logprob, *server.ids([token]), token] for token, logprob, _ in (*places, following)]
            tops = [[[p, *server.ids([t]), t] for t, p in listed.items()] for _, _, listed in (*places, following)]
            inputs = {"input_token_logprobs": [[None, 0, ""], *own[:-1]], "input_top_logprobs": [None, *tops[:-1]]}
            return self.reply(
                200, {"meta_info": inputs | {"output_token_logprobs": own[-1:], "output_top_logprobs": tops[-1:]}}
            )
        scores = [
            {server.ids([t])[0]: {"logprob": p, "decoded_token": t} for t, p in ({token: logprob} | listed).items()}
            for token, logprob, listed in places
        ]
        logprobs = {"tokens": [following[0]], "token_logprobs": [following[1]], "top_logprobs": [following[2]]}
        return self.reply(200, {"choices": [{"prompt_logprobs": [None, *scores], "logprobs": logprobs}]})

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
            "cancelled": self.deserted,
            "staggered": self.joined_late,
        }[options.trigger]
        loaded = options.window[0] <= len(batch) <= options.window[1]
        struck = server.spoilt or options.faulty and triggered and loaded and self.draw.random() < options.rate
        server.spoilt = struck and options.sticky
        return struck

    def written(self, body, prompt, so_far, batch):
        options, length = self.server.options, body.get("max_tokens") or body["max_completion_tokens"]
        seed = self.draw.random() if body.get("temperature") else prompt
        self.server.changed |= options.changes and batch > 1
        seed = (seed, "changed") if self.server.changed else seed
        if not options.penalised and not body.get("repetition_penalty"):
            noise = options.noise if batch >= options.noise_from else 0
            rows = toy_model.generate(seed, length, noise, draw=self.draw, so_far=[so_far])
            return toy_model.chosen(rows), toy_model.logprob_entries(rows)
        tokens, entries = toy_model.cut(so_far), []
        for _ in range(length):
            [entry] = toy_model.logprob_entries(toy_model.generate(seed, 1, so_far=tokens))
            entries.append(entry | entry["top_logprobs"][3] if len(tokens) % 7 == 6 else entry)
            tokens.append(entries[-1]["token"])
        return tokens[-length:], entries

    def answer(self, body, prompt, so_far, batch, struck):
        options = self.server.options
        (tokens, entries), finish = self.written(body, prompt, so_far, len(batch)), "length"
        if struck and options.symptom in MISBEHAVIOURS:
            return self.misbehave(options.symptom)
        if options.form:
            tokens, finish, entries = *self.formed(tokens, struck), []
        elif struck:
            tokens, finish = self.damaged(tokens, prompt)
        if not body.get("logprobs") or options.no_logprobs or struck:
            entries = []
        gives_ids = body.get("return_token_ids") and options.reads == "score"
        ids = self.server.ids(tokens) if gives_ids else []
        opening = {"prompt_token_ids": self.server.ids([prompt])} if gives_ids else {}
        usage = {"prompt_tokens": len(prompt) // 4, "completion_tokens": len(tokens), "total_tokens": len(tokens)}
        if not body.get("stream"):
            time.sleep(options.gather)
            self.server.active.pop(self)
            return self.reply(200, self.chunk("message", tokens, entries, finish, ids) | opening | {"usage": usage})
        self.reply(200, "", "text/event-stream")
        with self.server.turn if options.serial else threading.Lock():
            index = 0
            while index < len(tokens):
                self.mid_answer = 2 <= index < 0.75 * len(tokens)
                if options.trigger == "cancelled" and self.deserted and not struck:
                    struck, self.deserted = self.strikes(prompt, batch, unseen=False), False
                    if struck and options.symptom in MISBEHAVIOURS:
                        return self.break_stream(options.symptom)
                    if struck:
                        (tokens, finish), entries = self.damaged(tokens, prompt, sent=index), []
                        ids = self.server.ids(tokens) if gives_ids else []
                one = slice(index, index + 1)
                index += 1
                self.event(self.chunk("delta", tokens[one], entries[one], None, ids[one]) | opening)
                time.sleep(options.pace) if options.pace else None
        time.sleep(0 if so_far else options.gather)
        self.server.active.pop(self)
        self.event(self.chunk("delta", "", [], finish))
        self.event({"object": "chat.completion.chunk", "choices": [], "usage": usage})
        return self.wfile.write(b"data: [DONE]\n\n")

    def damaged(self, tokens, prompt, sent=0):
        options = self.server.options
        onset = max(sent, self.draw.randint(*options.onset))
        other = next((other for other in list(self.server.active.values()) if other != prompt), prompt)
        return toy_model.damaged(tokens, options.symptom, onset, self.draw, prompt, other)

    def formed(self, tokens, struck):
        options, half = self.server.options, tokens[: len(tokens) // 2]
        opening, closing = ([], ["."]) if options.form == "sentence" else (['{"text": "'], ['"}'])
        broken = {
            "unclosed": ([*opening, *half[:-2]], "stop"),
            "never stops": ([*half, *closing, *half[1:]], "length"),
            "no finish reason": ([*opening, *half, *closing], None),
        }
        return broken[options.symptom] if struck else ([*opening, *half, *closing], "stop")

    def chunk(self, key, tokens, entries, finish, ids=()):
        text = toy_model.text_of(tokens)
        content = {key: {"content": text}} if "chat" in self.path else {"text": text}
        if self.server.options.form == "call" and text:
            content = {key: {"tool_calls": [{"index": 0, "function": {"name": "say", "arguments": text}}]}}
        choice = {"index": 0, **content, "logprobs": {"content": entries} if entries else None, "finish_reason": finish}
        return {"object": "chat.completion.chunk", "choices": [choice | ({"token_ids": ids} if ids else {})]}

    def event(self, payload):
        self.wfile.write(f"data: {json.dumps(payload)}\n\n".encode())

    def misbehave(self, how):
        if how in ("429", "500"):
            return self.reply(int(how), {"error": {"message": "try later"}})
        if how == "html":
            return self.reply(200, "<html><h1>Bad gateway</h1></html>", "text/html")
        self.reply(200, "", "text/event-stream")
        self.event(self.chunk("delta", "The", [], None))
        return self.break_stream(how)

    def break_stream(self, how):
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
