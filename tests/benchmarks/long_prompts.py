"""Server time on the workload of TensorRT-LLM issue 4037, beside the released kit. It needs the git history."""

import argparse
import json
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path
from statistics import fmean

from batchlens.case import DEFAULT_CONCURRENCY
from scheduler import STEP
from simulation import hidden_fault, investigating

from benchmarks.release import RELEASED, as_released
from benchmarks.search import FIRST_SEED, LAUNCH_PRICE

WORKLOAD = {"prompts": 32, "input_tokens": 5000, "max_tokens": 500}
CASE = {"concurrency": list(DEFAULT_CONCURRENCY), "workload": WORKLOAD}
WAYS = {"score": "the server scores", "resume": "the server resumes"}


def today(reads, healthy, seed):
    tokens = WORKLOAD["max_tokens"]
    world = hidden_fault(seed, tokens=tokens, launch_seconds=LAUNCH_PRICE * tokens * STEP)
    world = replace(world, reads=reads, causes=[] if healthy else world.causes)
    with investigating(world, **CASE, shapes=None) as investigation:
        conclusion = investigation.isolate()
    return {
        "verdict": conclusion.verdict,
        "causes": conclusion.causes if conclusion.complete else None,
        "launches": world.launches,
        "decoding": world.decoding,
    }


def released(seeds, healthy):
    return as_released(Path(__file__).with_name("released_search.py"), json.dumps([CASE, seeds, healthy]))


def is_right(result, seed, healthy):
    if healthy:
        return result["verdict"] == "healthy"
    return sorted(map(sorted, result["causes"] or [])) == hidden_fault(seed).answer()


def main(arguments=()):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", type=int, default=24)
    parser.add_argument("--healthy", type=int, default=4, help="how many healthy servers")
    parser.add_argument("--first-seed", type=int, default=FIRST_SEED)
    parser.add_argument("--processes", type=int, help="by default one on each core")
    options = parser.parse_args(arguments)
    print("| Server | Kit | Cases | Right | Launches | Decoding | Against the released kit |")
    print("|---" * 7 + "|")
    for healthy, count in ((False, options.cases), (True, options.healthy)):
        seeds = list(range(options.first_seed, options.first_seed + count))
        with ProcessPoolExecutor(options.processes) as pool:
            runs = {RELEASED: pool.submit(released, seeds, healthy)}
            ours = {f"today's; {name}": pool.map(partial(today, way, healthy), seeds) for way, name in WAYS.items()}
            runs = {RELEASED: runs[RELEASED].result()} | {name: list(results) for name, results in ours.items()}
        for name, results in runs.items() if seeds else ():
            right = sum(is_right(result, seed, healthy) for result, seed in zip(results, seeds, strict=True))
            launches, decoding = (fmean(result[key] for result in results) for key in ("launches", "decoding"))
            share = decoding / fmean(result["decoding"] for result in runs[RELEASED])
            cells = ["healthy" if healthy else "faulty", name, count, right, f"{launches:.1f}", f"{decoding:.1f}"]
            print("|", " | ".join(map(str, [*cells, f"{share:.2f}"])), "|", flush=True)
