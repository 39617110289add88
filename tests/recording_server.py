"""A server that writes down all that reaches it: its arguments, variables and config file, and every request.

    python recording_server.py PORT JOURNAL [CONFIG] [any other words]

Each prompt and model has an answer of its own, which load never changes.
"""

import hashlib
import json
import os
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

PORT, JOURNAL, *WORDS = sys.argv[1:]
LOCK = threading.Lock()


def record(**entry):
    with LOCK, Path(JOURNAL).open("a") as journal:
        journal.write(json.dumps(entry) + "\n")


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.reply({"data": []})

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        record(path=self.path, body=body)
        asked = json.dumps([body.get(name) for name in ("messages", "prompt", "model")])
        text = f"The answer is number {int(hashlib.sha256(asked.encode()).hexdigest()[:6], 16)}."
        self.reply({"choices": [{"text": text, "message": {"content": text}, "finish_reason": "stop"}]})

    def reply(self, value):
        content = json.dumps(value).encode()
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content)

    def log_message(self, *_):
        pass


config = Path(WORDS[0]).read_text("utf-8") if WORDS and WORDS[0].endswith((".json", ".yaml")) else None
record(words=WORDS, config=config, env={name: value for name, value in os.environ.items() if name.startswith("GIVEN_")})
ThreadingHTTPServer(("127.0.0.1", int(PORT)), Handler).serve_forever()
