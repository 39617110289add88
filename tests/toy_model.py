"""A toy language model with near ties, batch noise and faults. The mock server and the benchmarks share it."""

import random
import zlib
from functools import lru_cache

COMMON = "the of and a to in is that it for with as was on by".split()
RARE = [a + b + c for a in "bdfgklmnprstv" for b in ("a", "e", "i", "o", "ou") for c in ("n", "ld", "st", "rk", "mp")]
SYMPTOMS = ("wrong tokens", "early stop", "loop", "flood", "special tokens", "mixed scripts")
TOP = 10


def seeded(*parts):
    return random.Random(zlib.crc32(repr(parts).encode()))


@lru_cache(20_000)
def passage(seed, length):
    """For each position, the ten best tokens and how far each is below the best, in nats."""
    draw, rows = seeded(seed), []
    for _ in range(length):
        words = draw.sample(RARE, TOP)
        if draw.random() < 0.4:
            words[0] = draw.choice(COMMON)
        gap = draw.expovariate(1 / 2.0)
        rows.append(([f" {word}" for word in words], [0.0] + [gap + 0.6 * rank for rank in range(TOP - 1)]))
    return rows


def generate(prompt, length, noise=0.0, numerics=None, shift=0.03, draw=random):
    """Rows and chosen tokens. `numerics` moves near ties the same way every time; `noise` moves them afresh."""
    rows, seed, offset = [], prompt, 0
    while len(rows) < length:
        tokens, gaps = passage(seed, max(length, 64))[len(rows) - offset]
        moved = gaps[1] - (seeded(numerics, seed, len(rows)).gauss(0, shift) if numerics and gaps[1] < 5 * shift else 0)
        if moved < 0 or noise and moved < 6 * noise and draw.gauss(0, noise) > moved:
            tokens, seed, offset = [tokens[1], tokens[0], *tokens[2:]], (seed, len(rows)), len(rows) + 1
        rows.append((tokens, [0.0, abs(moved), *gaps[2:]]))
    return rows


def damaged(tokens, symptom, onset, draw):
    """The tokens and the finish reason after a fault strikes at a position."""
    count = len(tokens) - onset
    if count <= 0:
        return tokens, "length"
    if symptom == "early stop":
        return tokens[:onset], "stop"
    tails = {
        "wrong tokens": lambda: [row[0][0] for row in generate(draw.random(), count)],
        "loop": lambda: [f" {draw.choice(RARE)}"] * count,
        "flood": lambda: ["!!!!"] * count,
        "special tokens": lambda: ["<|begin_of_text|>", *tokens[onset + 1 :]],
        "mixed scripts": lambda: [draw.choice(["кот", "的", "قط", "ung", "น้ำ", "고"]) for _ in range(count)],
    }
    return tokens[:onset] + tails[symptom](), "length"


def logprob_entries(rows):
    return [
        {
            "token": tokens[0],
            "logprob": -0.3,
            "top_logprobs": [{"token": token, "logprob": -0.3 - gap} for token, gap in zip(tokens, gaps, strict=True)],
        }
        for tokens, gaps in rows
    ]
