"""isolate beside single toggles, repeated ddmin and repeated QuickXplain, on seeded hidden faults."""

import argparse
from concurrent.futures import ProcessPoolExecutor
from functools import cache, partial
from statistics import fmean
from unittest.mock import patch

from batchlens.records import Load
from batchlens.setups.table import named_engine
from batchlens.trials.runner import Gateway, Order
from batchlens.trials.trial import solo_pass
from simulation import PROMPTS, hidden_fault, investigating

LAUNCH_PRICE = 8  # in bursts
FIRST_SEED = 10_000  # tuning used the seeds below 1,000


def isolate(world):
    with investigating(world) as case, patch.object(Gateway, "run", autospec=True, side_effect=Gateway.run) as rounds:
        conclusion = case.isolate()
    return conclusion.causes if conclusion.complete else None, rounds.call_count


def fixed_sample(session, bursts, stops_early):
    if not session.borrowed:
        solo_pass(session)
    outputs = []
    for _ in range(bursts):
        if stops_early and session.corrupt:
            break
        if stops_early:
            session.burst(Load(PROMPTS))
        else:
            with patch.object(session, "judge"):
                outputs += session.burst(Load(PROMPTS))
    session.judge()
    session.look_closer(outputs)
    return session.capture(clean=True)


def baseline(method, bursts, stops_early, world):
    """The kit's judge and one shared solo pass, with the same number of bursts in every trial."""
    with investigating(world) as case:

        @cache
        def fails(on):
            off = [option for option in world.options if option not in on]
            loop = partial(fixed_sample, bursts=bursts, stops_early=stops_early)
            return case._gateway.run([Order(off, "toggle" if off else "sweep", loop)])[0].outcome == "corrupt"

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


def measure(name, method, seeds, count=None, weights=None, workers=1):
    with ProcessPoolExecutor(2) as pool:
        results = list(pool.map(partial(one, method, count, weights, workers), seeds))
    outcomes, launches, rounds, decoding, safe_launched, _ = zip(*results, strict=True)
    with_safe = fmean(launches) + 1 - fmean(safe_launched)
    figures = [f"{outcomes.count('exact') / len(seeds):.1%}", outcomes.count("wrong"), outcomes.count("inconclusive")]
    means = [
        fmean(launches),
        with_safe,
        fmean(rounds),
        fmean(decoding),
        fmean(decoding) + LAUNCH_PRICE * fmean(launches),
    ]
    print("|", " | ".join([name, *map(str, figures), *(f"{mean:.1f}" for mean in means)]), "|", flush=True)
    return results


def main(arguments=()):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", type=int, default=400)
    parser.add_argument("--bursts", type=int, default=5, help="the baselines' sample")
    options = parser.parse_args(arguments)
    seeds = range(FIRST_SEED, FIRST_SEED + options.cases)
    print("| Method | Exact | Wrong | Inconclusive | Launches | With both ends | Rounds | Decoding | Time |")
    print("|---" * 9 + "|")
    measure("`isolate`", isolate, seeds)
    for name, method, bursts, stops_early in [
        ("Single toggles", single_toggles, options.bursts, False),
        ("ddmin, repeated", partial(repeated, ddmin), options.bursts, False),
        ("QuickXplain, repeated", partial(repeated, quickxplain), options.bursts, False),
        ("QuickXplain, one burst fewer", partial(repeated, quickxplain), options.bursts - 1, False),
        ("QuickXplain, stopping at a hit", partial(repeated, quickxplain), options.bursts, True),
    ]:
        measure(name, partial(baseline, method, bursts, stops_early), seeds)
    measure("`isolate`, four workers", isolate, seeds, workers=4)
    measure("`isolate`, 16 options", isolate, seeds, 16)
    weights = [suspect.weight for suspect in named_engine("sglang").current_suspects][::-1][:16]
    measure("`isolate`, 16 options, SGLang's priors", isolate, seeds, 16, weights)
