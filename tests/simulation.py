"""The whole kit against a simulated server with a hidden fault: no processes, and costs counted at the server."""

import math
import random
import tempfile
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import batchlens as bl
import toy_model
import yaml
from batchlens.judge.continuation import Token
from batchlens.records import Output, Traits
from batchlens.servers.launch import LaunchError
from batchlens.servers.protocol import Answers, Launch
from batchlens.servers.resuming import Resumer
from batchlens.servers.scoring import Rated, Scorer
from batchlens.traffic.workload import workload_from
from batchlens.trials.history import History
from batchlens.trials.loop import Loop
from batchlens.trials.sweeping import Sweep
from batchlens.words import Way

TOKENS, PROMPTS = 48, 16
PREFILL = 300  # tokens that take as long as one decoding step


@dataclass
class World:
    """A hidden fault, and the host of the servers that show it."""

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
    reads: str | None = None  # "score" or "resume"
    noise_by: object = None  # a function of the batch size and a random source, in place of `noise`
    reported: object = None  # a function that changes each output, as a server of other habits would
    window: tuple = (2, 10**6)  # the batch sizes that fail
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
        return work(SimulatedServer(self, on, self.lies.get(self.launches)))

    def answer(self):
        return sorted(map(sorted, self.causes))


class SimulatedServer:
    """It implements batchlens.servers.protocol.Subject. Decoding is counted in full-length bursts."""

    def __init__(self, world, on, lie=None):
        self.world, self.requests = world, 0
        self.numerics = {"numerics": tuple(sorted(on.intersection(world.shifting))), "shift": world.shift}
        active = [rate for cause, rate in zip(world.causes, world.rates, strict=False) if on.issuperset(cause)]
        self.damage_rate = max(active, default=0) if lie is None else 0.5 * lie
        self.draw = toy_model.seeded(world.seed, sorted(on), world.launched.count(on))

    def send(self, requests, concurrency, patience, apart=False, tick=None):
        world = self.world
        acts = self.draw.random() < world.struck and world.window[0] <= concurrency <= world.window[1]
        outputs = [self._answer(request, concurrency, self.damage_rate if acts else 0) for request in requests]
        outputs = list(map(world.reported, outputs)) if world.reported else outputs
        self._count(len(requests), math.ceil(len(requests) / concurrency) * requests[0].max_tokens)
        return Answers(outputs, concurrency)

    def _answer(self, request, concurrency, rate):
        world, prompt = self.world, (self.world.seed, request.prompt)
        noise = world.noise_by(concurrency, self.draw) if world.noise_by else world.noise * (concurrency > 1)
        rows = toy_model.generate(prompt, request.max_tokens, noise, draw=self.draw, **self.numerics)
        tokens, finish = toy_model.chosen(rows), "length"
        shows_logprobs = concurrency == 1 and world.logprobs
        if self.draw.random() < rate:
            onset = self.draw.randint(world.earliest_onset, world.latest_onset)
            tokens, finish = toy_model.damaged(tokens, world.symptom, onset, self.draw, prompt)
            shows_logprobs = False
        return Output(
            **vars(request),
            text=toy_model.text_of(tokens),
            finish_reason=finish,
            usage={"completion_tokens": len(tokens)},
            logprobs=toy_model.logprob_entries(rows) if shows_logprobs else None,
            # Here a token is its own id.
            prompt_token_ids=[prompt] if world.reads == "score" else None,
            token_ids=tokens,
        )

    def readers(self):
        if self.world.reads == "score":
            return [Scorer(self)]
        way = Way.RESUME if self.world.logprobs else Way.RESUME_TEXT
        return [Resumer(way, self._resume)] if self.world.reads == "resume" else []

    def prompt_ids(self, output):
        return [(self.world.seed, output.prompt)]

    def ids_of(self, output, text):
        return toy_model.cut(text)

    def rate(self, output, prompt, tokens):
        self._count(1, 1 + len(tokens) / PREFILL)
        return [
            Rated(
                Token(token.encode(), own, token),
                [Token(t.encode(), p, t) for t, p in listed.items() if t != token][:2],
            )
            for token, own, listed in toy_model.scored(prompt[0], tokens, **self.numerics)
        ]

    def _resume(self, output, pieces, count, logprobs):
        self._count(1, count)
        so_far = [piece.text for piece in pieces]
        rows = toy_model.generate((self.world.seed, output.prompt), count, so_far=so_far, **self.numerics)
        entries = toy_model.logprob_entries(rows) if logprobs else None
        return Output(text="".join(toy_model.chosen(rows)), finish_reason="length", logprobs=entries)

    def _count(self, requests, steps):
        self.requests += requests
        self.world.decoding += steps / TOKENS

    def traits(self):
        return Traits()

    def referees(self):
        return []

    def reset_cache(self):
        pass

    def launch(self):
        return Launch(seconds=1, requests=self.requests)


def swept(world, levels=(PROMPTS,), rule_out=0.03, **workload):
    """The history and the trial of one sweep, with no folder."""
    history = History(workload_from({"prompts": PROMPTS, **workload}, PROMPTS), rule_out)
    trial = Loop(SimulatedServer(world, frozenset(world.options)), history, lambda line: None).run(
        Sweep(levels, ["plain"])
    )
    return history, trial


@contextmanager
def investigating(world, **keys):
    with tempfile.TemporaryDirectory() as folder:
        case = {"failing": ["simulated", "--port", "{port}", *world.options], "working": "simulated --port {port}"}
        case |= {"concurrency": [1, PROMPTS], "workload": {"prompts": PROMPTS, "max_tokens": TOKENS}, **keys}
        if world.weights:
            suspects = [{"name": o, "weight": w} for o, w in zip(world.options, world.weights, strict=True)]
            case["engine"] = str(Path(folder, "table.yaml"))
            Path(case["engine"]).write_text(yaml.safe_dump({"name": "simulated", "suspects": suspects}))
        yield bl.Investigation(case, Path(folder, "run"), progress=False, host=world)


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
        reads=("score", "resume", None)[seed % 3],
        weights=weights,
        seed=seed,
    )
