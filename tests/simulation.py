"""The whole kit against a simulated server with a hidden fault: no processes, and costs counted at the server."""

import math
import random
import tempfile
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from unittest.mock import patch

import batchlens as bl
import toy_model
import yaml
from batchlens.records import Output
from batchlens.servers.launch import LaunchError, Server

TOKENS, PROMPTS = 48, 16


@dataclass
class World:
    """A hidden fault, and the launcher and the server that show it."""

    options: list
    causes: list
    rates: list = field(default_factory=lambda: [0.3] * 6)
    symptom: str = "flood"
    latest_onset: int = TOKENS - 1
    noise: float = 0.0
    shifting: tuple = ()
    shift: float = 0.03
    earliest_onset: int = 0
    logprobs: bool = True
    struck: float = 1.0  # the share of bursts in which the fault acts at all
    needs: dict = field(default_factory=dict)
    lies: dict = field(default_factory=dict)  # launch number: whether the fault shows, whatever the setup
    weights: list | None = None
    seed: int = 0
    workers: int = 1
    launches: int = 0
    decoding: float = 0.0
    launched: list = field(default_factory=list)

    def run(self, setup, work, stop):
        on = frozenset(word for word in setup.command if word in self.options)
        self.launches += 1
        self.launched.append(on)
        if any(option in on and needed not in on for option, needed in self.needs.items()):
            raise LaunchError("the server exited with status 2.")
        server = Server("http://127.0.0.1:1", launch_seconds=1)
        server.simulated = SimulatedClient(self, on, self.lies.get(self.launches))
        return work(server)

    def answer(self):
        return sorted(map(sorted, self.causes))


class SimulatedClient:
    dead = False

    def __init__(self, world, on, lie):
        self.world, self.requests, self.timed = world, 0, []
        self.numerics = tuple(sorted(on.intersection(world.shifting)))
        active = [rate for cause, rate in zip(world.causes, world.rates, strict=False) if on.issuperset(cause)]
        self.rate = max(active, default=0) if lie is None else 0.5 * lie
        self.draw = toy_model.seeded(world.seed, sorted(on), world.launched.count(on))

    def connect(self, workload, engine):
        self.workload, self.engine = workload, engine
        return self

    def solo(self, prompt, max_tokens):
        rows = toy_model.generate(
            (self.world.seed, prompt.text), max_tokens, numerics=self.numerics, shift=self.world.shift
        )
        output = self._output(prompt, 1, max_tokens, [row[0][0] for row in rows], "length")
        output.logprobs = toy_model.logprob_entries(rows) if self.world.logprobs else None
        self.world.decoding += max_tokens / TOKENS
        return output

    def burst(self, prompts, concurrency, max_tokens, apart):
        world, outputs = self.world, []
        rate = self.rate if self.draw.random() < world.struck else 0
        for prompt in prompts:
            rows = toy_model.generate(
                (world.seed, prompt.text), max_tokens, world.noise, self.numerics, world.shift, self.draw
            )
            answer = [row[0][0] for row in rows], "length"
            if self.draw.random() < rate:
                answer = toy_model.damaged(
                    answer[0], world.symptom, self.draw.randint(world.earliest_onset, world.latest_onset), self.draw
                )
            outputs.append(self._output(prompt, concurrency, max_tokens, *answer))
        world.decoding += math.ceil(len(prompts) / concurrency) * max_tokens / TOKENS
        return outputs, concurrency

    def _output(self, prompt, concurrency, max_tokens, tokens, finish):
        self.requests += 1
        usage = {"completion_tokens": len(tokens)}
        return Output("".join(tokens), prompt.text, concurrency, None, max_tokens, finish, usage=usage)

    def nothing(self, *arguments):
        return None

    score = reset_cache = version = effective_config = nothing


@contextmanager
def investigating(world, **keys):
    with (
        tempfile.TemporaryDirectory() as folder,
        patch(
            "batchlens.trials.runner.Client",
            lambda server, workload, engine, *_: server.simulated.connect(workload, engine),
        ),
        patch("os.fsync"),
    ):
        case = {"failing": ["simulated", "--port", "{port}", *world.options], "working": "simulated --port {port}"}
        case |= {"concurrency": [1, PROMPTS], "workload": {"prompts": PROMPTS, "max_tokens": TOKENS}, **keys}
        if world.weights:
            suspects = [{"name": o, "weight": w} for o, w in zip(world.options, world.weights, strict=True)]
            case["engine"] = str(Path(folder, "table.yaml"))
            Path(case["engine"]).write_text(yaml.safe_dump({"name": "simulated", "suspects": suspects}))
        investigation = bl.Investigation(case, Path(folder, "run"), progress=False)
        object.__setattr__(investigation._case, "launcher", world)
        yield investigation


def hidden_fault(seed, count=None, weights=None):
    """60% one option, 20% two together, 10% either of two, 10% two together or a third."""
    draw = random.Random(seed)
    options = [f"--option-{index:02}" for index in range(count or draw.randint(8, 24))]
    picks = []
    while len(picks) < 3:
        picks += [option for option in draw.choices(options, weights) if option not in picks]
    a, b, c = picks
    causes = draw.choices([[[a]], [[a, b]], [[a], [b]], [[a, b], [c]]], [6, 2, 1, 1])[0]
    symptom = draw.choice(toy_model.SYMPTOMS)
    return World(
        options,
        causes,
        rates=[draw.uniform(0.05, 0.6) for _ in causes],
        symptom=symptom,
        latest_onset=TOKENS // 6 if seed % 2 else TOKENS - 1,
        noise=draw.choice([0, 0.01, 0.03, 0.06]),
        shifting=tuple(draw.sample(options, 2)),
        # Fluent damage on a drifting server cannot be seen without logprobs, by any method.
        logprobs=symptom == "wrong tokens" or draw.random() < 0.75,
        weights=weights,
        seed=seed,
    )
