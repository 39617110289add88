"""The captures of the judge's benchmark, and how each is recorded from a real server."""

import gzip
import json
import tempfile
from bisect import bisect_right
from dataclasses import dataclass, replace
from functools import cache
from itertools import accumulate
from pathlib import Path

import batchlens as bl
from batchlens.folder.plain import written_lines
from batchlens.judge.continuation import shared_length
from batchlens.records import Load
from batchlens.servers.client import Client
from batchlens.servers.protocol import Answers
from batchlens.setups.table import Engine
from batchlens.traffic.keys import workload_from
from batchlens.trials.concluding import concluded
from batchlens.trials.examining import Scrutiny, burst, self_test
from batchlens.trials.history import History
from batchlens.trials.loop import Loop
from batchlens.trials.sweeping import PROBES
from support import ENGINES, PRACTICE, ROOT, TESTS

CONCURRENCY = 16


def llama(weights, cache="f16"):
    model = f"{ENGINES}/smol-{weights}.gguf"
    return f"{ENGINES}/llama/bin/llama-server -m {model} -np 16 -c 16384 -fa on -ctk {cache} -ctv {cache}"


@dataclass(frozen=True)
class Recipe:
    server: str
    prompts: str
    max_tokens: int
    onset: int | None = None  # the token from which damage is planted
    text_only_too: bool = False  # read the same outputs again without logprobs, as a second capture
    bursts: int = 2

    def command(self, journal):
        if self.onset is None:
            return self.server
        flags = f"--port {{port}} --onset {self.onset} --rate 0.4 --seed {self.onset} --journal {journal}"
        if self.server.startswith(PRACTICE):
            return f"{{python}} {TESTS}/planted/practice.py {flags}"
        return f"{{python}} {TESTS}/planted/llamacpp.py {flags} --engine {self.server.replace(' ', ',')}"


Q8, INT8 = llama("q8_0", "q8_0"), f"{PRACTICE} --kv-cache-dtype int8"
LONG, VARIED = "long-prompts.txt", "varied-prompts.txt"
RECIPES = {
    "held-corrupt-llamacpp-q8-kv8-late-500": Recipe(Q8, LONG, 500, onset=224),
    "held-corrupt-llamacpp-q8-kv8-early-256": Recipe(Q8, LONG, 256, onset=40, text_only_too=True),
    "held-healthy-llamacpp-q8-kv8-256": Recipe(Q8, LONG, 256, text_only_too=True),
    "held-healthy-llamacpp-q8-kv4-256": Recipe(llama("q8_0", "q4_0"), LONG, 256),
    "held-corrupt-practice-kv8-late-288": Recipe(INT8, LONG, 288, onset=200),
    "held-corrupt-practice-kv8-early-288": Recipe(INT8, LONG, 288, onset=40),
    "held-healthy-practice-kv8-288": Recipe(INT8, LONG, 288),
    "held-healthy-llamacpp-q8-kv8": Recipe(Q8, VARIED, 48, bursts=3),
    "held-healthy-llamacpp-q8-kv4": Recipe(llama("q8_0", "q4_0"), VARIED, 48, bursts=3),
    "held-corrupt-practice-overlap-kv8": Recipe(f"{INT8} --overlap-scheduler --graph-padding", VARIED, 48, bursts=3),
}


@dataclass
class FixedBursts:
    """A sweep's own self-test and scrutiny, but the same number of bursts whatever they show."""

    count: int

    def steps(self, history):
        yield from self_test(history, PROBES)
        for _ in range(self.count):
            yield from burst(history, Load(CONCURRENCY), Scrutiny())

    def conclusion(self, history):
        return concluded(history, clean=True)


class Replaying(Client):
    """Answers bursts from a recording, and all else from the real server, without logprobs."""

    def __init__(self, server, recorded):
        super().__init__(server, Engine(), logprobs=False)
        self.recorded = recorded

    def send(self, requests, concurrency, patience, apart=False):
        if concurrency == 1:
            return super().send(requests, concurrency, patience)
        outputs = [output for output in self.recorded if output.burst == requests[0].burst]
        return Answers([replace(o, id=r.id) for o, r in zip(outputs, requests, strict=True)], concurrency)


def workload_of(prompts, max_tokens):
    return workload_from({"prompts": ROOT / "data" / prompts, "max_tokens": max_tokens}, CONCURRENCY)


@cache
def solo_pass(command, prompts, max_tokens):
    """The kit needs none, but the baselines do."""
    requests = [replace(request, concurrency=1) for request in workload_of(prompts, max_tokens).requests(Load(1), 0)]
    with bl.launch(command) as server:
        return Client(server, Engine()).send(requests, 1, patience=600).outputs


def record_capture(name):
    recipe = RECIPES[name]
    longest = max(r.max_tokens for r in RECIPES.values() if (r.server, r.prompts) == (recipe.server, recipe.prompts))
    solos = solo_pass(recipe.server, recipe.prompts, longest)
    with tempfile.NamedTemporaryFile("r") as journal, bl.launch(recipe.command(journal.name)) as server:
        history = run(recipe, Client(server, Engine(), timeout=900))
        planted = {entry["text"]: entry["at"] for entry in map(json.loads, journal)}
        write(name, solos, history, planted)
        if recipe.text_only_too:
            plain_solos = [replace(solo, logprobs=None) for solo in solos]
            write(f"{name}-no-logprobs", plain_solos, run(recipe, Replaying(server, history.outputs)), planted)


def run(recipe, client):
    history = History(workload_of(recipe.prompts, recipe.max_tokens), rule_out=0.1)
    Loop(client, history, print).run(FixedBursts(recipe.bursts))
    return history


def with_fewer_logprobs(solo, outputs):
    """No baseline looks past the last place at which an output leaves the solo run."""
    agreed = max(shared_length(solo.text, output.text) for output in outputs if output.key == solo.key)
    ends = list(accumulate(len(entry["token"]) for entry in solo.logprobs or []))
    return replace(solo, logprobs=solo.logprobs and solo.logprobs[: bisect_right(ends, agreed) + 8])


def write(name, solos, history, planted):
    solos = [with_fewer_logprobs(solo, history.outputs) for solo in solos]
    lines = [json.loads(line) | {"for_baselines": True} for line in written_lines(solos, {})]
    for line in map(json.loads, written_lines(history.outputs, history.readings)):
        lines.append(line | ({"planted_at": planted[line["text"]]} if line["text"] in planted else {}))
    assert len(planted.keys() & {line["text"] for line in lines}) == len(planted)
    text = "".join(json.dumps(line) + "\n" for line in lines)
    Path(ROOT, "data", "captures", f"{name}.jsonl.gz").write_bytes(gzip.compress(text.encode(), mtime=0))
