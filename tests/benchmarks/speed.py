"""The kit's own time for each feature and interface, at the usual size and at ten times that."""

import json
import os
import random
import subprocess
import sys
import tempfile
import time
from contextlib import chdir
from dataclasses import replace
from pathlib import Path

import batchlens as bl
import toy_model
from batchlens.folder.schema import Index
from batchlens.folder.store import Store
from batchlens.records import Burst, Load, Trial
from batchlens.setups.setup import Setup
from simulation import World, hidden_fault, investigating, swept
from support import MOCK

from benchmarks.release import RELEASED, as_released

TOKENS, PROMPTS = 500, 100


def timed(call):
    began = time.perf_counter()
    call()
    return f"{time.perf_counter() - began:.2f} s"


def command(*words):
    """Seconds and peak memory. A small parent measures it, since a child inherits its parent's peak."""
    parent = (
        "import resource, subprocess, sys, time; began = time.perf_counter(); "
        "status = subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL).returncode; "
        "print(status, time.perf_counter() - began, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    line = [sys.executable, "-c", parent, Path(sys.executable).with_name("batchlens"), *map(str, words)]
    status, seconds, peak = subprocess.run(line, capture_output=True, text=True, check=True).stdout.split()
    assert status in ("0", "1"), words
    return f"{float(seconds):.2f} s, {int(peak) / (2**20 if sys.platform == 'darwin' else 2**10):.0f} MB"


def write_outputs(count):
    """Every output is another text. Nearly all drift, and one in fifty is damaged."""
    draw = random.Random(count)
    solos = [toy_model.generate(index, TOKENS) for index in range(PROMPTS)]
    with Path("outputs.jsonl").open("w") as file:
        for index in range(count):
            rows = solos[index % PROMPTS]
            tokens, finish = [row[0][0] for row in rows], "length"
            line = {
                "prompt": f"prompt {index % PROMPTS}",
                "concurrency": 1,
                "logprobs": toy_model.logprob_entries(rows) if index < PROMPTS else None,
            }
            if index >= PROMPTS:
                tie = min(range(60), key=lambda place: rows[place][1][1])
                tokens[tie:] = [rows[tie][0][1], *draw.sample(tokens, TOKENS - tie - 1)]
                line |= {
                    "concurrency": 50,
                    "burst": index // PROMPTS,
                    "started": index // 50 + 1,
                    "ended": index // 50 + 2,
                }
                if index % 50 == 0:
                    tokens, finish = toy_model.damaged(tokens, draw.choice(toy_model.SYMPTOMS[1:]), 30, draw)
            print(json.dumps(line | {"text": "".join(tokens), "finish_reason": finish}), file=file)


def write_investigation(run):
    store = Store(Path("run"))
    bursts = [Burst(Load(50), PROMPTS, 50, 50, 2, exposed=PROMPTS)] * (len(run.capture.outputs) // PROMPTS)
    trial = Trial("corrupt", run.capture.trial.verdict, bursts, Load(50), setup=Setup(("server",)))
    assert run.verdict == "corrupt"
    with store.writing():
        store.save_index(Index(workload="generated", note="", options=[], held=[], superseded=[]))
        store.save(replace(run.capture, trial=trial))


def measure(scale):
    count, results = 10_000 * scale, {}
    write_outputs(count)
    kept = {}
    results["judge 10,000 outputs of 500 tokens", "Python"] = timed(lambda: kept.update(run=bl.judge("outputs.jsonl")))
    results["the same", "command line"] = command("judge", "outputs.jsonl", "--json")
    results["their DataFrame", "Python"] = timed(lambda: kept["run"].outputs)
    write_investigation(kept.pop("run"))
    results["open them as an investigation", "Python"] = timed(lambda: bl.Investigation("run").conclusion())
    results["load all their outputs", "Python"] = timed(lambda: bl.Investigation("run").sweep())
    results["report on them", "command line"] = command("report", "run")
    case = bl.Investigation("run")
    results["open the explorer on them", "widgets"] = timed(lambda: kept.update(browser=case.explore().browser))
    controls = {"turn a page": ("page", 2), "filter": ("kind", "drift"), "search": ("words", "Bald")}
    for name, (control, value) in (controls | {"filter by concurrency": ("level", 50)}).items():
        results[name, "widgets"] = timed(lambda: setattr(getattr(kept["browser"], control), "value", value))  # noqa: B023

    lines = [f"[rank{n % 8}]: INFO step {n} took {n % 97} ms in kernel k{hex(n % 5000)}" for n in range(count * 2)]
    Path("server.log").write_text("\n".join([*lines, "torch.OutOfMemoryError: CUDA out of memory"]))
    results["triage a log of 20,000 lines", "command line"] = command("triage", "server.log")

    with bl.launch(f"{MOCK} --gather 0 --noise 0.03 --reads score") as server:
        flags = ["--concurrency", 16, "--shapes", "plain", "--rule-out", 0.03 / scale]
        results["check an instant server, 100 outputs", "command line"] = command("check", server.url, *flags)
        results["time a grid of 4 cells on it", "command line"] = command(
            "grid", *["16:512,32"] * 4 * scale, "--url", server.url
        )
    results["sweep a simulated server with 320 prompts", "Python"] = timed(
        lambda: swept(World([], [], noise=0.03, reads="score"), prompts=320 * scale)
    )
    world = hidden_fault(20_000, min(60, 8 * scale))
    with investigating(world) as simulated:
        results["isolate among 8 options (then 60), simulated server", "Python"] = timed(simulated.isolate)
        results["shrink it", "Python"] = timed(simulated.shrink)
    results |= measure_newer(scale)
    results["`batchlens --help`", "command line"] = command("--help")
    return results


def measure_newer(scale):
    """What the released kit lacks."""
    results = {}
    flags = " \\\n".join(f"  --flag-{n} $VALUE" for n in range(min(50, 10 * scale)))
    script = "".join(f"# line {n}\nVALUE={n}\n" for n in range(20 * scale)) + f"docker run vllm/vllm-openai m {flags}"
    results["read a pasted script of 50 lines", "Python"] = timed(
        lambda: repr(bl.Investigation({"failing": script}).options)
    )
    with investigating(
        World(["--a"], [], noise=0.03, reads="score"), shapes=None, hunt=f"{600 * scale} requests"
    ) as hunt:
        results["hunt for 600 requests, simulated server", "Python"] = timed(hunt.sweep)

    fault = f"{MOCK} --causes a --reads score --symptom 'wrong tokens' --onset 200 300"
    case = {"failing": f"{fault} --a", "working": fault, "concurrency": [8], "workload": {"max_tokens": TOKENS * scale}}
    live = bl.Investigation(case | {"rule_out": 0.3}, "live", progress=False)
    run = live.sweep()
    results["show an output of 500 tokens", "Python"] = timed(lambda: run.example()._repr_html_())
    results["open a browser on such outputs", "widgets"] = timed(lambda: bl.Browser(run))
    results["draw their timeline", "Python"] = timed(lambda: run.plot("timeline")._repr_png_())
    results["write and try the reproducer, instant server", "Python"] = timed(live.reproducer)
    Path("case.json").write_text(json.dumps(case | {"rule_out": 0.3}))
    results["investigate that server, from launch to report", "command line"] = command("investigate", "case.json")
    return results


def main(arguments=()):
    columns = []
    for scale in (1, 10):
        with tempfile.TemporaryDirectory() as folder, chdir(folder):
            columns.append(measure(scale))
    listing = "import json, benchmarks.speed as speed; print(json.dumps(list(speed.measure(1).items())))"
    columns.append({tuple(key): value for key, value in as_released("-c", listing)})
    print(f"| Feature, on {os.cpu_count()} cores | Interface | Usual | Ten times | Usual, at {RELEASED} |")
    print("|---" * 5 + "|")
    for key in columns[0]:
        print("|", " | ".join([*key, *(column.get(key, "") for column in columns)]), "|")
