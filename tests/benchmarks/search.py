"""isolate beside single toggles, repeated ddmin and repeated QuickXplain, on seeded hidden faults."""

import argparse
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, replace
from functools import cache, partial
from statistics import fmean

from batchlens.records import Load
from batchlens.search.fault import measured
from batchlens.setups.table import named_engine
from batchlens.trials.chasing import prepare, scrutiny_for
from batchlens.trials.concluding import concluded
from batchlens.trials.examining import Scrutiny, burst, self_test, solo_pass
from batchlens.trials.launching import Order
from batchlens.trials.sweeping import PROBES
from batchlens.words import Purpose, Way
from simulation import PROMPTS, hidden_fault, investigating

LAUNCH_PRICE = 8  # in bursts
FIRST_SEED = 30_000  # tuning used lower ones


def isolate(world):
    with investigating(world) as case:
        rounds, run = [], case._runner.run
        case._runner.run = lambda orders: rounds.append(orders) or run(orders)
        conclusion = case.isolate()
    return conclusion.causes if conclusion.complete else None, len(rounds)


@dataclass
class FixedSample:
    """The kit's own judge and re-reading, with the same number of bursts in every trial."""

    fault: object  # None in the first trial
    bursts: int
    stops_early: bool

    def steps(self, history):
        load = Load(PROMPTS)
        if self.fault:
            yield from prepare(history, self.fault, load)
        else:
            yield from self_test(history, PROBES)
            yield from solo_pass(history, Load(1)) if history.way is Way.SOLO else ()
        scrutiny = scrutiny_for(self.fault, full=False) if self.fault else Scrutiny(until_corrupt=True)
        for _ in range(self.bursts):
            if not (self.stops_early and history.corrupt):
                yield from burst(history, load, scrutiny)

    def conclusion(self, history):
        return replace(concluded(history, clean=True), load=Load(PROMPTS))


def baseline(method, bursts, stops_early, world):
    with investigating(world) as case:

        @cache
        def fails(on):
            off = [option for option in world.options if option not in on]
            policy = FixedSample(measured(case._runner.trials), bursts, stops_early)
            return (
                case._runner.run([Order(off, Purpose.TOGGLE if off else Purpose.SWEEP, policy)])[0].outcome == "corrupt"
            )

        if not fails(frozenset(world.options)) or fails(frozenset()):
            return None, world.launches
        return method(world.options, lambda on: fails(frozenset(on))) or None, world.launches


def single_toggles(options, fails):
    cures = [option for option in options if not fails(set(options) - {option})]
    return [cures] if cures else None


def ddmin(options, fails):
    parts = 2
    while len(options) > 1:
        chunks = [options[len(options) * i // parts : len(options) * (i + 1) // parts] for i in range(parts)]
        rests = [[option for option in options if option not in chunk] for chunk in chunks]
        if smaller := next(filter(fails, chunks), None):
            options, parts = smaller, 2
        elif smaller := next(filter(fails, rests), None):
            options, parts = smaller, max(2, parts - 1)
        elif parts >= len(options):
            break
        else:
            parts = min(len(options), 2 * parts)
    return options


def quickxplain(options, fails, background=(), changed=False):
    if changed and fails(background):
        return []
    if len(options) == 1:
        return options
    first, second = options[: len(options) // 2], options[len(options) // 2 :]
    from_second = quickxplain(second, fails, [*background, *first], True)
    return quickxplain(first, fails, [*background, *from_second], bool(from_second)) + from_second


def repeated(minimise, options, fails):
    """Find a cause, take it away, and go on while the rest still fails."""
    causes = []
    while options and fails(options):
        causes.append(minimise(options, fails))
        options = [option for option in options if option not in causes[-1]]
    return causes


def one(method, count, weights, workers, seed):
    world = hidden_fault(seed, count, weights)
    world.workers = workers
    causes, rounds = method(world)
    outcome = (
        "inconclusive" if causes is None else "exact" if sorted(map(sorted, causes)) == world.answer() else "wrong"
    )
    return outcome, world.launches, rounds, world.decoding, frozenset() in world.launched, seed


def measure(method, seeds, count=None, weights=None, workers=1):
    with ProcessPoolExecutor() as pool:
        return list(pool.map(partial(one, method, count, weights, workers), seeds))


def row(name, results):
    outcomes, launches, rounds, decoding, safe_launched, _ = zip(*results, strict=True)
    counts = [len(results), *map(outcomes.count, ("exact", "wrong", "inconclusive"))]
    with_safe = fmean(launches) + 1 - fmean(safe_launched)
    time = fmean(decoding) + LAUNCH_PRICE * fmean(launches)
    means = [fmean(launches), with_safe, fmean(rounds), fmean(decoding), time]
    print("|", " | ".join([name, *map(str, counts), *(f"{mean:.1f}" for mean in means)]), "|", flush=True)


def main(arguments=()):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", type=int, default=400)
    parser.add_argument("--compared", type=int, default=30, help="how many of them the other methods get")
    parser.add_argument("--bursts", type=int, default=5, help="the baselines' sample")
    options = parser.parse_args(arguments)
    seeds = range(FIRST_SEED, FIRST_SEED + options.cases)
    print("| Method | Faults | Exact | Wrong | Inconclusive | Launches | With both ends | Rounds | Decoding | Time |")
    print("|---" * 10 + "|")
    results = measure(isolate, seeds)
    row("`isolate`", results)
    for reads, name in (("score", "scores"), ("resume", "resumes"), (None, "cannot re-read")):
        row(f"where the server {name}", [result for result in results if hidden_fault(result[-1]).reads == reads])
    seeds = seeds[: options.compared]
    row("`isolate`, on the faults of the rows below", results[: options.compared])
    for name, method, stops_early in [
        ("Single toggles", single_toggles, False),
        ("ddmin, repeated", partial(repeated, ddmin), False),
        ("QuickXplain, repeated", partial(repeated, quickxplain), False),
        ("QuickXplain, stopping at a hit", partial(repeated, quickxplain), True),
    ]:
        row(name, measure(partial(baseline, method, options.bursts, stops_early), seeds))
    row("`isolate`, four workers", measure(isolate, seeds, workers=4))
    weights = [suspect.weight for suspect in named_engine("sglang").current_suspects][::-1][:16]
    row("`isolate`, 16 options, SGLang's priors", measure(isolate, seeds, 16, weights))
