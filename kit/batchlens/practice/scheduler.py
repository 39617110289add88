"""Continuous batching. Two faults are PLANTED here, modelled on TensorRT-LLM issue 4037: reading on spoils the hunt."""

from argparse import Namespace
from collections import OrderedDict
from dataclasses import dataclass, field
from queue import SimpleQueue
from typing import NoReturn

import numpy as np

from .model import Floats, Model, Row, softmax

GRAPH_SIZES = (1, 2, 6, 12, 20, 36, 68)
MAX_BATCH = 64
CHUNK = 32
BLOCK = 16
CACHED_BLOCKS = 8


@dataclass(eq=False)
class Request:
    prompt: list[int]
    max_tokens: int
    temperature: float
    cache: Floats
    salt: str | None = None
    scores_prompt: bool = False
    position: int = 0
    next_input: int = 0
    made: int = 0
    done: bool = False
    prompt_logits: list[Floats] = field(default_factory=list)
    events: SimpleQueue[tuple[int, Floats, str | None]] = field(default_factory=SimpleQueue)

    @property
    def prefilling(self) -> bool:
        return self.position < len(self.prompt)


class Scheduler:
    def __init__(self, model: Model, options: Namespace) -> None:
        self.model, self.options = model, options
        self.waiting: SimpleQueue[Request] = SimpleQueue()
        self.running: list[Request] = []
        self.blocks: OrderedDict[tuple[object, ...], Floats] = OrderedDict()
        self.random = np.random.default_rng()

    def run(self) -> NoReturn:
        while True:
            self.admit()
            self.step()
            self.running = [request for request in self.running if not request.done]

    def admit(self) -> None:
        while not self.running or (not self.waiting.empty() and len(self.running) < MAX_BATCH):
            request = self.waiting.get()
            if self.options.block_reuse and not request.scores_prompt:
                self.reuse_blocks(request)
            self.running.append(request)
        if self.options.shortest_first:
            self.running.sort(key=lambda request: len(request.prompt))

    def step(self) -> None:
        batch = self.running
        rows = [self.row(request, index) for index, request in enumerate(batch)]
        if self.options.graph_padding and not any(request.prefilling for request in batch):
            padding = min(size for size in GRAPH_SIZES if size >= len(batch)) - len(batch)
            rows += [Row([self.model.end_token], 0, self.model.new_cache(1)) for _ in range(padding)]
        logits = self.model.forward(rows)
        sampled = [int(row_logits[-1].argmax()) for row_logits in logits]
        for slot, request in enumerate(batch):
            if request.temperature:
                noise = self.random.gumbel(size=logits[slot].shape[-1])
                sampled[slot] = int((logits[slot][-1] / request.temperature + noise).argmax())
            self.advance(request, rows[slot], logits[slot], sampled[slot])
        if self.options.overlap_scheduler:
            # The next step's inputs go straight from the sampler to their slots, without waiting for the host.
            # PLANTED: padding rows are scattered too, and their slots wrap around onto live requests.
            for slot, token in enumerate(sampled):
                batch[slot % len(batch)].next_input = token

    def row(self, request: Request, index: int) -> Row:
        if not request.prefilling:
            return Row([request.next_input], request.position, request.cache)
        size = CHUNK if self.options.chunked_prefill else len(request.prompt)
        tokens = request.prompt[request.position : request.position + size]
        row = Row(tokens, request.position, request.cache, logits_wanted=len(tokens) if request.scores_prompt else 1)
        if self.options.chunked_prefill and index >= 2:
            # PLANTED: only the first two rows get their offset, so another row's chunk overwrites its history.
            row.position = 0
        return row

    def advance(self, request: Request, row: Row, logits: Floats, token: int) -> None:
        request.position += len(row.tokens)
        if request.scores_prompt:
            request.prompt_logits.append(logits)
        if request.prefilling:
            return
        if self.options.block_reuse and not request.made:
            self.keep_blocks(request)
        request.next_input = token
        request.made += 1
        finish = "stop" if token == self.model.end_token else "length" if request.made == request.max_tokens else None
        request.done = request.done or finish is not None
        request.events.put((token, log_softmax(logits[-1]), finish))

    def reuse_blocks(self, request: Request) -> None:
        for end in range(BLOCK, len(request.prompt), BLOCK):
            block = self.blocks.get((request.salt, *request.prompt[:end]))
            if block is None:
                return
            request.cache[:, :, :, end - BLOCK : end] = block
            request.position = end

    def keep_blocks(self, request: Request) -> None:
        for end in reversed(range(BLOCK, len(request.prompt), BLOCK)):
            key = (request.salt, *request.prompt[:end])
            self.blocks.setdefault(key, request.cache[:, :, :, end - BLOCK : end].copy())
            self.blocks.move_to_end(key)
        while len(self.blocks) > CACHED_BLOCKS:
            self.blocks.popitem(last=False)


def log_softmax(logits: Floats) -> Floats:
    return np.asarray(np.log(softmax(logits) + np.float32(1e-30)))
