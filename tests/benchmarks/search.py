"""isolate beside single toggles, repeated ddmin and repeated QuickXplain, on seeded hidden faults."""

import argparse
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from statistics import fmean

from batchlens.setups.table import named_engine
from simulation import hidden_fault, investigating

from benchmarks.baselines import FixedSample, ddmin, quickxplain, repeated, search, single_toggles

LAUNCH_PRICE = 8  # in bursts
FIRST_SEED = 40_000  # tuning used lower ones


def isolate(world):
    with investigating(world) as case:
        rounds, run = [], case._runner.run
        case._runner.run = lambda orders: rounds.append(orders) or run(orders)
        conclusion = case.isolate()
    return conclusion.causes if conclusion.complete else None, len(rounds)


def baseline(method, world):
    with investigating(world) as case:
        return search(method, case, FixedSample()) or None, world.launches


def one(method, count, weights, workers, seed):
    world = hidden_fault(seed, count, weights)
    world.workers = workers
    causes, rounds = method(world)
    outcome = (
        "inconclusive" if causes is None else "exact" if sorted(map(sorted, causes)) == world.answer() else "wrong"
    )
    return outcome, world.launches, rounds, world.decoding, seed


def measure(method, seeds, count=None, weights=None, workers=1):
    with ProcessPoolExecutor() as pool:
        return list(pool.map(partial(one, method, count, weights, workers), seeds))


def row(name, results):
    outcomes, launches, rounds, decoding, _ = zip(*results, strict=True)
    counts = [len(results), *map(outcomes.count, ("exact", "wrong", "inconclusive"))]
    time = fmean(decoding) + LAUNCH_PRICE * fmean(launches)
    means = [fmean(launches), fmean(rounds), fmean(decoding), time]
    print("|", " | ".join([name, *map(str, counts), *(f"{mean:.1f}" for mean in means)]), "|", flush=True)


def main(arguments=()):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", type=int, default=200)
    parser.add_argument("--compared", type=int, default=20, help="how many of them the rows after QuickXplain get")
    options = parser.parse_args(arguments)
    seeds = range(FIRST_SEED, FIRST_SEED + options.cases)
    print("| Method | Faults | Exact | Wrong | Inconclusive | Launches | Rounds | Decoding | Time |")
    print("|---" * 9 + "|")
    results = measure(isolate, seeds)
    row("`isolate`", results)
    for reads, name in (("score", "scores"), ("resume", "resumes"), (None, "cannot re-read")):
        row(f"where the server {name}", [result for result in results if hidden_fault(result[-1]).reads == reads])
    row("QuickXplain, repeated", measure(partial(baseline, partial(repeated, quickxplain)), seeds))
    seeds = seeds[: options.compared]
    row("`isolate`, on the faults of the rows below", results[: options.compared])
    row("Single toggles", measure(partial(baseline, single_toggles), seeds))
    row("ddmin, repeated", measure(partial(baseline, partial(repeated, ddmin)), seeds))
    row("`isolate`, four workers", measure(isolate, seeds, workers=4))
    weights = [suspect.weight for suspect in named_engine("sglang").current_suspects][::-1][:16]
    row("`isolate`, 16 options, SGLang's priors", measure(isolate, seeds, 16, weights))
