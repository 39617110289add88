"""isolate on faults rebuilt from public reports, from a case that holds only the command."""

import argparse
import tempfile
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from statistics import fmean

import batchlens as bl
from scenarios.held import HELD
from scenarios.tuning import TUNING
from scheduler import STEP

from benchmarks.baselines import HuntAlone, quickxplain, repeated, search

SCENARIOS = {scenario.name: scenario for scenario in TUNING + HELD}
OUTCOMES = ("solved", "other trigger", "wrong cause", "healthy", "inconclusive")


def names(held=False):
    return [scenario.name for scenario in (TUNING + HELD if held else TUNING)]


def world_and_case(name, seed=0):
    """The world counts launches and decoding. Its `options` are only the culprits; the kit's are on the board."""
    return SCENARIOS[name].world(seed), SCENARIOS[name].case()


@contextmanager
def investigating(world, case, progress=False):
    with tempfile.TemporaryDirectory() as folder:
        yield bl.Investigation(case, folder, progress=progress, host=world)


def outcome_of(scenario, summary):
    if summary["verdict"] != "corrupt":
        return "healthy" if summary["verdict"] == "healthy" else "inconclusive"
    true = {frozenset(cause) for cause in scenario.causes}
    named = {frozenset(cause).difference(scenario.permitting) for cause in summary["causes"]}
    blames_no_option = summary["search"] == "complete" and not named
    if named - true or true and blames_no_option:
        return "wrong cause"
    if summary["search"] == "inconclusive" or named != true:
        return "inconclusive"
    trigger = set(summary.get("trigger") or ()) - {"plain"}
    return "solved" if trigger in map(set, scenario.triggers) else "other trigger"


@dataclass(frozen=True)
class Result:
    name: str
    outcome: str
    launches: int
    decoding: float
    seconds: float  # of simulated server time
    said: str
    peer: Result | None = None


def result_of(name, world, outcome, said=""):
    seconds = world.launches * world.launch_seconds + world.decoding * world.tokens * STEP
    return Result(name, outcome, world.launches, world.decoding, seconds, said)


def by_quickxplain(name, seed):
    """It names no trigger, so its causes alone are marked."""
    world, case = world_and_case(name, seed)
    with investigating(world, case) as investigation:
        read = investigation._case
        causes = search(partial(repeated, quickxplain), investigation, HuntAlone(read.levels, read.shapes, read.hunt))
    summary = {"verdict": "inconclusive" if causes is None else "corrupt", "causes": causes, "search": "complete"}
    return result_of(name, world, outcome_of(SCENARIOS[name], summary).replace("other trigger", "solved"))


def one(progress, compared, name, seed):
    world, case = world_and_case(name, seed)
    with investigating(world, case, progress) as investigation:
        summary = investigation.isolate().summary
    said = summary["reason"]
    if summary["verdict"] == "corrupt":
        said = f"trigger {summary.get('trigger')}; causes {summary['causes']}; search {summary['search']}"
    result = result_of(name, world, outcome_of(SCENARIOS[name], summary), said)
    return replace(result, peer=by_quickxplain(name, seed)) if compared else result


def print_row(name, results):
    counts = Counter(result.outcome for result in results)
    means = [fmean(result.launches for result in results), fmean(result.decoding for result in results)]
    cells = [name, *(str(counts[outcome]) for outcome in OUTCOMES), *(f"{mean:.1f}" for mean in means)]
    print("|", " | ".join(cells), "|", flush=True)


def print_comparison(results):
    print_row("QuickXplain", [result.peer for result in results])
    both = [result for result in results if result.outcome == result.peer.outcome == "solved"]
    ours, theirs = (fmean(result.seconds for result in side) for side in (both, [result.peer for result in both]))
    launches = [fmean(result.launches for result in side) for side in (both, [result.peer for result in both])]
    print(f"\nIn the {len(both)} runs that both solve, isolate takes {ours:.0f} s and QuickXplain {theirs:.0f} s,")
    print(f"a ratio of {ours / theirs:.2f}, in {launches[0]:.1f} and {launches[1]:.1f} launches.")


def main(arguments=()):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=2)
    parser.add_argument("--first-seed", type=int, default=100, help="tuning used lower ones")
    parser.add_argument("--held", action="store_true", help="add the scenarios that are kept out of tuning")
    parser.add_argument("--only", metavar="NAME", action="append", help="such as vllm-52448; it may be repeated")
    parser.add_argument("--processes", type=int, help="by default one on each core")
    parser.add_argument("--compare", action="store_true", help="run QuickXplain too")
    parser.add_argument("--progress", action="store_true", help="show what each investigation does")
    options = parser.parse_args(arguments)
    if unknown := set(options.only or ()) - set(names(options.held)):
        parser.error(f"there is no scenario {min(unknown)}; choose from {', '.join(names(options.held))}")
    chosen = options.only or names(options.held)

    print("|", " | ".join(["Scenario", *map(str.capitalize, OUTCOMES), "Launches", "Decoding"]), "|")
    print("|---" * (len(OUTCOMES) + 3) + "|")
    results, seeds = [], range(options.first_seed, options.first_seed + options.seeds)
    with ProcessPoolExecutor(options.processes) as pool:
        runs = {name: pool.map(partial(one, options.progress, options.compare, name), seeds) for name in chosen}
        for name, run in runs.items():
            results += run
            print_row(name, results[-options.seeds :])
    if held := [result for result in results if result.name not in names()]:
        print_row("Held", held)
    print_row("All", results)
    if options.compare:
        print_comparison(results)
    print()
    for line in dict.fromkeys(f"- {r.name}, {r.outcome}: {r.said}" for r in results if r.outcome != "solved"):
        print(line)
