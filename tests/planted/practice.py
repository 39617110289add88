"""The practice server with an int8 cache, and with fluent damage planted in it from a chosen token.

A struck request has one block of its cache overwritten with another request's. Each is noted in the journal, which is
the truth for the judge's benchmark.
"""

import argparse
import json
import random
import threading
from collections import defaultdict
from pathlib import Path

from batchlens.practice.__main__ import SWITCHES
from batchlens.practice.model import Model
from batchlens.practice.scheduler import Scheduler
from batchlens.practice.server import Handler, Server

BLOCK, BEHIND = 32, 4  # the newest tokens are spared, so the text runs on without a seam


class Planted(Scheduler):
    def __init__(self, model, options):
        super().__init__(model, options)
        self.written, self.struck, self.draw = defaultdict(list), set(), random.Random(options.seed)

    def advance(self, request, row, logits, token):
        super().advance(request, row, logits, token)
        self.written[request].append(token)
        block = slice(request.position - BEHIND - BLOCK, request.position - BEHIND)
        others = [other for other in self.running if other is not request and other.position >= block.stop]
        if (
            request.made == self.options.onset
            and others
            and not request.done
            and self.draw.random() < self.options.rate
        ):
            request.cache[:, :, :, block] = self.draw.choice(others).cache[:, :, :, block]
            self.struck.add(request)
        if request.done and request in self.struck:
            decode, tokens = self.model.tokenizer.decode, self.written[request]
            with Path(self.options.journal).open("a") as journal:
                print(
                    json.dumps({"text": decode(tokens), "at": len(decode(tokens[: self.options.onset]))}), file=journal
                )


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--port", type=int)
    parser.add_argument("--onset", type=int)
    parser.add_argument("--rate", type=float, default=0.3)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--journal", default="planted.jsonl")
    for switch in SWITCHES:
        parser.add_argument(switch, action="store_true")
    options = parser.parse_args()
    server = Server(("127.0.0.1", options.port), Handler)
    server.scheduler = Planted(Model(fuse_qkv=False, fuse_mlp=False, int8_cache=True), options)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    server.scheduler.run()
