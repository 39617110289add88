"""False alarms of whole sweeps, on healthy simulated servers whose noise is uneven."""

import argparse
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from functools import partial

from simulation import World, swept

FIRST_SEED = 10_000
NOISES = {
    "0.1 nats, from batch 8": lambda batch, draw: 0.1 * (batch >= 8),
    "0.1 nats, in one of two replicas": lambda batch, draw: draw.choice([0, 0.1]),
    "0.05 in one replica, 0.2 in the other": lambda batch, draw: draw.choice([0.05, 0.2]),
}
WAYS = [("score", True), ("resume", True), ("resume", False), (None, True)]


def verdict(noise, seed):
    reads, logprobs = WAYS[seed % len(WAYS)]
    world = World([], [], reads=reads, logprobs=logprobs, noise_by=NOISES[noise], seed=seed)
    return swept(world, (2, 4, 8, 16), max_tokens=500)[1].verdict.kind, reads is not None


def main(arguments=()):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", type=int, default=100)
    seeds = range(FIRST_SEED, FIRST_SEED + parser.parse_args(arguments).cases)
    print("| Noise | Sweeps | Corrupt | Healthy, of those that can re-read |\n|---|---|---|---|")
    for noise in NOISES:
        with ProcessPoolExecutor() as pool:
            kinds = Counter(pool.map(partial(verdict, noise), seeds))
        corrupt, readable = (
            kinds["corrupt", True] + kinds["corrupt", False],
            sum(n for (_, reads), n in kinds.items() if reads),
        )
        print(f"| {noise} | {len(seeds)} | {corrupt} | {kinds['healthy', True]} of {readable} |", flush=True)
