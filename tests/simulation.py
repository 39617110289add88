"""The whole kit against a simulated server with a hidden fault: no processes, and costs counted at the server."""

import math
import random
import tempfile
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path

import batchlens as bl
import toy_model
import yaml
from batchlens.judge.continuation import Token
from batchlens.records import CANCELLED, TIMING, Output, Traits
from batchlens.servers.launch import LaunchError
from batchlens.servers.protocol import Answers, DiedReading, Launch, ScriptRun
from batchlens.servers.resuming import Resumer
from batchlens.servers.scoring import Rated, Scorer
from batchlens.traffic.keys import workload_from
from batchlens.trials.history import History
from batchlens.trials.loop import Loop
from batchlens.trials.sweeping import Sweep
from batchlens.words import Symptom, Way
from questions import Question
from scheduler import PREFILL, STEP, Flight, Moment, PrefixCache, Timeline

TOKENS, PROMPTS = 48, 16
FEATURES = frozenset({"json", "tools", "images"})
FAILURES = {  # the symptoms after which a server answers no more
    "crash": (Symptom.CRASH, "the server died: the connection failed: Server disconnected"),
    "hang": (Symptom.HANG, "no token from the server for 60 s"),
}
_EPOCH = 1_000_000.0  # the clock at each launch


@dataclass
class World:
    """A hidden fault, and the host of the servers that show it."""

    options: list
    causes: list
    rates: list = field(default_factory=lambda: [0.3] * 6)
    symptom: str = "flood"  # one of the toy model's, one of FAILURES, or "error"
    latest_onset: int | None = None  # by default the last of `tokens`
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
    when: object = None  # a function of a Moment: whether the fault can strike that request
    sticky: bool = False  # once it has struck, all is damaged, solo runs and re-reads too
    tokens: int = TOKENS  # the workload's max_tokens
    prompts: int = PROMPTS
    input_tokens: int | None = None
    context: int = 8192
    cache: int | None = None
    adapters: tuple = ()
    unloaded: tuple = ()  # the adapters that this launch lacks
    slots: float = math.inf  # the server's own cap on the batch
    accepts: frozenset = FEATURES
    salts: bool = True  # the engine takes a cache_salt, so solo runs and bursts kept apart have caches of their own
    resets: bool = True  # the engine has a way to empty its cache
    version: str | None = None
    launch_seconds: float = 1
    needs: dict = field(default_factory=dict)
    lies: dict = field(default_factory=dict)  # launch number: whether the fault shows, whatever the setup
    weights: list | None = None
    seed: int = 0
    workers: int = 1
    launches: int = 0
    decoding: float = 0.0  # in bursts of `tokens` steps, prefill included
    launched: list = field(default_factory=list)

    def run(self, setup, work, stop):
        on = self.options_on(setup)
        self.launches += 1
        self.launched.append(on)
        if any(option in on and needed not in on for option, needed in self.needs.items()):
            raise LaunchError("the server exited with status 2.")
        return work(SimulatedServer(self, on, self.lies.get(self.launches)))

    def options_on(self, setup):
        return frozenset(word for word in setup.command if word in self.options)

    def answer(self):
        return sorted(map(sorted, self.causes))


class SimulatedServer:
    """It implements batchlens.servers.protocol.Subject."""

    def __init__(self, world, on, lie=None):
        self.world, self.requests, self.clock = world, 0, _EPOCH
        self.numerics = {"numerics": tuple(sorted(on.intersection(world.shifting))), "shift": world.shift}
        active = [rate for cause, rate in zip(world.causes, world.rates, strict=False) if on.issuperset(cause)]
        self.damage_rate = max(active, default=0) if lie is None else 0.5 * lie
        self.draw = toy_model.seeded(world.seed, sorted(on), world.launched.count(on))
        self.strikes = 0
        self._cache, self._last_prompt = PrefixCache(), None
        self._down_since = None
        self._resumed = None  # the output whose prompt was last prefilled for resuming, and how many characters of it

    @property
    def spoilt(self):
        return self.world.sticky and self.strikes > 0

    def send(self, requests, concurrency, patience, apart=False, tick=None):
        world = self.world
        if concurrency == 1:  # the client sends a solo run at once, and hears it out
            requests = [replace(request, **dict.fromkeys(TIMING)) for request in requests]
        flights = [self._flight(request, self._salt(request, concurrency, apart)) for request in requests]
        refusals = {flight: self._refusal(flight) for flight in flights}
        taken = [flight for flight in flights if not refusals[flight]]
        timeline = Timeline(taken, concurrency, world.slots)
        rate = self.damage_rate if self.draw.random() < world.struck else 0
        outputs = []
        for flight in flights:
            if refusal := refusals[flight]:
                outputs.append(Output(**vars(flight.request), error=refusal, started=self.clock, ended=self.clock))
            else:
                outputs.append(self._answer(flight, Moment(flight, timeline, self._cache, self.requests), rate))
                self._cache.add(flight)
                self._last_prompt = flight.question.prompt
            self.requests += 1
        if self._down_since is not None:
            outputs = self._cut_off(outputs, concurrency)
        outputs = list(map(world.reported, outputs)) if world.reported else outputs
        self.clock += timeline.now * STEP
        world.decoding += (timeline.decoding_steps + sum(f.question.tokens for f in taken) / PREFILL) / world.tokens
        if tick:
            tick(len(outputs), sum(flight.written for flight in taken))
        return Answers(outputs, max((len(span.flights) for span in timeline.spans if span.decoding), default=0))

    def _salt(self, request, concurrency, apart):
        if not self.world.salts:
            return None
        if concurrency == 1:
            return "solo"
        return (concurrency, request.shape) if apart else (request.fields or {}).get("cache_salt")

    def _flight(self, request, salt):
        question = Question(request, self.world.seed)
        length = request.max_tokens
        if question.script or question.stops:
            tokens, _, _ = self._written(question, length)
            length = min(length, len(tokens) + 1)
        return Flight(request, question, length, salt)

    def _refusal(self, flight):
        question, context = flight.question, self.world.context
        if question.body.get("model") in self.world.unloaded:
            return "HTTP 404: the model does not exist"
        if refused := question.features - set(self.world.accepts):
            return f"HTTP 400: this server does not take {min(refused)}"
        if (asked := question.tokens + flight.request.max_tokens) > context:
            return f"HTTP 400: {asked} tokens are more than the model's maximum context length of {context}"
        return None

    def _written(self, question, length, noise=0.0, so_far=()):
        """The tokens, finish reason and rows of a sound answer."""
        if question.script:
            finish = "tool_calls" if question.tool else "stop"
            return question.script[:length], finish if len(question.script) < length else "length", None
        if question.temperature:
            draw = toy_model.seeded(question.body["seed"]) if "seed" in question.body else self.draw
            rows = toy_model.sample(question.prompt, length, question.temperature, draw, so_far)
        else:
            numerics = {"numerics": question.penalties, "shift": 1.0} if question.penalties else self.numerics
            rows = toy_model.generate(question.prompt, length, noise, draw=self.draw, so_far=so_far, **numerics)
        tokens, has_stopped = toy_model.stopped(toy_model.chosen(rows), question.stops)
        return tokens, "stop" if has_stopped else "length", rows

    def _answer(self, flight, moment, rate):
        world, request, question = self.world, flight.request, flight.question
        noise = world.noise_by(moment.batch, self.draw) if world.noise_by else world.noise * (moment.batch > 1)
        tokens, finish, rows = self._written(question, request.max_tokens, noise)
        shows_logprobs = rows and request.concurrency in (1, None) and moment.batch == 1 and world.logprobs
        times = {name: self._seconds(getattr(flight, name)) for name in ("started", "first_token", "ended")}
        if self._is_struck(moment, rate):
            if world.symptom == "error":
                return Output(**vars(request), **times, error="HTTP 500: internal server error")
            if world.symptom in FAILURES:
                self._down_since = min(self._down_since or times["ended"], times["first_token"] or times["ended"])
            else:
                tokens, finish = self._damaged(tokens, finish, moment)
            self.strikes += 1
            shows_logprobs = False
        if flight.cancelled:
            tokens, finish = tokens[: flight.written], CANCELLED
        text = toy_model.text_of(tokens)
        return Output(
            **vars(request),
            **times,
            text="" if question.tool else text,
            tool_calls=[{"name": question.tool["name"], "arguments": text}] if question.tool and text else None,
            finish_reason=finish,
            usage=None if flight.cancelled else {"prompt_tokens": question.tokens, "completion_tokens": len(tokens)},
            logprobs=toy_model.logprob_entries(rows[: len(tokens)]) if shows_logprobs else None,
            # Here a token is its own id.
            prompt_token_ids=[question.prompt] if world.reads == "score" else None,
            token_ids=tokens,
        )

    def _seconds(self, steps):
        return None if steps is None else self.clock + steps * STEP

    def _is_struck(self, moment, rate):
        world = self.world
        drawn = self.draw.random() < rate and world.window[0] <= moment.batch <= world.window[1]
        return self.spoilt or drawn and (world.when is None or world.when(moment))

    def _damaged(self, tokens, finish, moment):
        world, question = self.world, moment.question
        latest = world.tokens - 1 if world.latest_onset is None else world.latest_onset
        onset = 0 if self.spoilt else self.draw.randint(world.earliest_onset, latest)
        if question.script:
            onset %= len(tokens)
        if onset >= len(tokens):
            return tokens, finish
        other = self._last_prompt
        if world.symptom == "another request's text":
            prompts = (neighbour.question.prompt for neighbour in moment.neighbours)
            other = next((prompt for prompt in prompts if prompt != question.prompt), other)
        return toy_model.damaged(tokens, world.symptom, onset, self.draw, question.prompt, other)

    def _cut_off(self, outputs, concurrency):
        """Each request that was not over when the server went down fails. After a hang the client sends no more."""
        failure, error = FAILURES[self.world.symptom]
        lost = {"failure": failure, "error": error, "text": "", "tool_calls": None, "finish_reason": None}
        lost |= {"usage": None, "logprobs": None, "token_ids": None, "first_token": None}
        since = max(self._down_since, outputs[0].started)
        if failure is Symptom.HANG or concurrency == 1:
            outputs = [output for output in outputs if output.started <= since]
        return [replace(output, **lost) if output.ended >= since else output for output in outputs]

    def readers(self):
        if self.world.reads == "score":
            return [Scorer(self)]
        way = Way.RESUME if self.world.logprobs else Way.RESUME_TEXT
        return [Resumer(way, self._resume)] if self.world.reads == "resume" else []

    def prompt_ids(self, output):
        return [Question(output, self.world.seed).prompt]

    def ids_of(self, output, text):
        return toy_model.cut(text)

    def rate(self, output, prompt, tokens):
        """As on a real engine, the scores know nothing of penalties, sampling or a response format."""
        question = Question(output, self.world.seed)
        self._reread(1 + (question.tokens + len(tokens)) / PREFILL)
        if self.spoilt:
            scores = toy_model.scored(self.draw.random(), tokens)
        elif question.script:
            script = question.script if question.tool else ["Here", *question.script[1:]]
            scores = toy_model.scored_by_script(script, tokens)
        else:
            scores = toy_model.scored(prompt[0], tokens, **self.numerics)
        return [
            Rated(
                Token(token.encode(), own, token),
                [Token(t.encode(), p, t) for t, p in listed.items() if t != token][:2],
            )
            for token, own, listed in scores
        ]

    def _resume(self, output, pieces, count, logprobs):
        question, so_far = Question(output, self.world.seed), [piece.text for piece in pieces]
        tokens, finish, rows = self._written(question, count, so_far=so_far)
        if self.spoilt:
            symptom = self.world.symptom if self.world.symptom in toy_model.SYMPTOMS else "wrong tokens"
            tokens, finish = toy_model.damaged(tokens, symptom, 0, self.draw)
            rows = [([token, " the"], [0.0, toy_model.UNLISTED]) for token in tokens]
        text, given = toy_model.text_of(tokens), sum(map(len, so_far))
        if self._resumed and self._resumed[0] is output:
            prefilled = max(0, given - self._resumed[1]) * 2 / 9
        else:
            prefilled = question.tokens + given * 2 / 9
        self._resumed = (output, given + len(text))
        self._reread(prefilled / PREFILL + max(1, len(tokens)))
        entries = toy_model.logprob_entries(rows[: len(tokens)]) if logprobs and rows else None
        return Output(text=text, finish_reason=finish, logprobs=entries)

    def _reread(self, steps):
        if self._down_since is not None:
            raise DiedReading
        self.requests += 1
        self.clock += steps * STEP
        self.world.decoding += steps / self.world.tokens

    def traits(self):
        return Traits(self.world.context, self.world.cache, tuple(self.world.adapters))

    def referees(self):
        return []

    def reset_cache(self):
        if self.world.resets:
            self._cache = PrefixCache()

    def run_script(self, source, beat):
        return ScriptRun(False, False, "a simulated server has no address")

    def launch(self):
        return Launch(seconds=self.world.launch_seconds, requests=self.requests, version=self.world.version)


def swept(world, levels=(PROMPTS,), rule_out=0.03, **workload):
    """The history and the trial of one sweep, with no folder."""
    history = History(workload_from({"prompts": PROMPTS, **workload}, PROMPTS), rule_out)
    trial = Loop(SimulatedServer(world, frozenset(world.options)), history, lambda line: None).run(
        Sweep(levels, ["plain"])
    )
    return history, trial


@contextmanager
def investigating(world, **keys):
    """The keys go into the case. One that is None is left out, so `shapes=None` gives the default hunt."""
    with tempfile.TemporaryDirectory() as folder:
        case = {"failing": ["simulated", "--port", "{port}", *world.options], "working": "simulated --port {port}"}
        workload = {"prompts": world.prompts, "max_tokens": world.tokens}
        if world.input_tokens:
            workload["input_tokens"] = world.input_tokens
        case |= {"concurrency": [1, PROMPTS], "workload": workload, "shapes": ["plain"], **keys}
        case = {key: value for key, value in case.items() if value is not None}
        if world.weights:
            suspects = [{"name": o, "weight": w} for o, w in zip(world.options, world.weights, strict=True)]
            case["engine"] = str(Path(folder, "table.yaml"))
            Path(case["engine"]).write_text(yaml.safe_dump({"name": "simulated", "suspects": suspects}))
        yield bl.Investigation(case, Path(folder, "run"), progress=False, host=world)


def hidden_fault(seed, count=None, weights=None, tokens=TOKENS, **fields):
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
        latest_onset=tokens // 6 if seed % 2 else tokens - 1,
        noise=draw.choice([0, 0.01, 0.03, 0.06]),
        shifting=tuple(draw.sample(options, 2)),
        # Fluent damage on a drifting server cannot be seen without logprobs, by any method.
        logprobs=symptom == "wrong tokens" or draw.random() < 0.75,
        reads=("score", "resume", None)[seed % 3],
        weights=weights,
        seed=seed,
        tokens=tokens,
        **fields,
    )
