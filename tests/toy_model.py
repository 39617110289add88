"""A toy language model with near ties, batch noise and faults. The mock server and the simulation share it.

Like a real model it is a function of the prompt and of the answer so far, so it can go on from any place, and score.
"""

import math
import random
import re
import zlib
from functools import cache, lru_cache

COMMON = "the of and a to in is that it for with as was on by".split()
RARE = [a + b + c for a in "bdfgklmnprstv" for b in ("a", "e", "i", "o", "ou") for c in ("n", "ld", "st", "rk", "mp")]
SYMPTOMS = ("wrong tokens", "early stop", "loop", "flood", "special tokens", "mixed scripts")
HIDDEN = "<|reserved_0|>"  # a server leaves it out of the text
END = "<|end|>"
TOP, UNLISTED = 10, 12.0
_ROWS = 2**14


def seeded(*parts):
    return random.Random(zlib.crc32(repr(parts).encode()))


def cut(text):
    return re.findall(r" ?[^ ]+| ", text)


def state_after(prompt, tokens=()):
    return zlib.crc32("".join([repr(prompt), *tokens]).encode())


@cache
def _row(index):
    draw = random.Random(index)
    words = draw.sample(RARE, TOP)
    if draw.random() < 0.4:
        words[0] = draw.choice(COMMON)
    gap = draw.expovariate(1 / 2.0)
    return [f" {word}" for word in words], [0.0] + [gap + 0.6 * rank for rank in range(TOP - 1)]


@lru_cache(2**16)
def row_at(state, numerics=None, shift=0.03):
    """The ten best tokens, and how far each is below the best. `numerics` moves near ties, the same way every time."""
    tokens, gaps = _row(state * 2654435761 // 2**13 % _ROWS)
    if not numerics or gaps[1] > 5 * shift:
        return tokens, gaps
    moved = gaps[1] - seeded(numerics, state).gauss(0, shift)
    return (tokens if moved >= 0 else _swapped(tokens)), [0.0, abs(moved), *(max(abs(moved), g) for g in gaps[2:])]


def _swapped(tokens):
    return [tokens[1], tokens[0], *tokens[2:]]


def generate(prompt, length, noise=0.0, numerics=None, shift=0.03, draw=random, so_far=()):
    """A row for each place, with the chosen token first. `noise` moves near ties afresh."""
    rows, state = [], state_after(prompt, so_far)
    for _ in range(length):
        tokens, gaps = row_at(state, numerics, shift)
        if noise and gaps[1] < 6 * noise and draw.gauss(0, noise) > gaps[1]:
            tokens = _swapped(tokens)
        rows.append((tokens, gaps))
        state = zlib.crc32(tokens[0].encode(), state)
    return rows


def sample(prompt, length, temperature, draw, so_far=()):
    """Rows as `generate` gives them, where the chosen token need not be the best."""
    rows, state = [], state_after(prompt, so_far)
    for _ in range(length):
        tokens, gaps = row_at(state)
        [pick] = draw.choices(range(TOP), [math.exp(-gap / temperature) for gap in gaps])
        order = [pick, *range(pick), *range(pick + 1, TOP)]
        rows.append(([tokens[rank] for rank in order], [gaps[rank] for rank in order]))
        state = zlib.crc32(tokens[pick].encode(), state)
    return rows


def chosen(rows):
    return [tokens[0] for tokens, _ in rows]


def scored(prompt, tokens, numerics=None, shift=0.03):
    """Each token with its logprob and the best ones, and then the same for the model's own next token."""
    state = state_after(prompt)
    for token in [*tokens, None]:
        best, gaps = row_at(state, numerics, shift)
        listed = {other: -0.3 - gap for other, gap in zip(best, gaps, strict=True)}
        token = token or best[0]
        yield token, listed.get(token, -UNLISTED), listed
        state = zlib.crc32(token.encode(), state)


def scored_by_script(script, tokens):
    """The same, for a model that is sure of a whole answer and of its end."""
    for place, token in enumerate([*tokens, None]):
        best = script[place] if place < len(script) else END
        listed = {best: -0.01, " the": -UNLISTED / 2}
        yield token or best, listed.get(token or best, -UNLISTED), listed


def stopped(tokens, stops):
    """The tokens before the first stop string, and whether there was one."""
    text = "".join(tokens)
    places = [text.index(stop) for stop in stops if stop in text]
    return (cut(text[: min(places)]), True) if places else (tokens, False)


def damaged(tokens, symptom, onset, draw, prompt=None, other=None):
    """The tokens and the finish reason after a fault strikes at a position. `other` is another request's prompt."""
    count = len(tokens) - onset
    if count <= 0:
        return tokens, "length"
    if symptom == "early stop":
        return tokens[:onset], "stop"
    wrong = f" {draw.choice(RARE)}"
    tails = {
        "wrong tokens": lambda: chosen(generate(draw.random(), count)),
        "another request's text": lambda: chosen(generate(other, len(tokens)))[onset:],
        "slightly wrong": lambda: chosen(generate(prompt, count, noise=1.5, draw=draw, so_far=tokens[:onset])),
        "one wrong token": lambda: [wrong, *chosen(generate(prompt, count - 1, so_far=[*tokens[:onset], wrong]))],
        "dropped words": lambda: tokens[onset + 2 :],
        "doubled words": lambda: [tokens[onset - 1], *tokens[onset:-1]],
        "loop": lambda: [wrong] * count,
        "flood": lambda: ["!!!!"] * count,
        "special tokens": lambda: ["<|begin_of_text|>", *tokens[onset + 1 :]],
        "hidden tokens": lambda: [HIDDEN] * count,
        "mixed scripts": lambda: [draw.choice(["кот", "的", "قط", "ung", "น้ำ", "고"]) for _ in range(count)],
    }
    return tokens[:onset] + tails[symptom](), "length"


def text_of(tokens):
    return "".join(token for token in tokens if token != HIDDEN)


def logprob_entries(rows):
    return [
        {
            "token": tokens[0],
            "logprob": -0.3 - gaps[0],
            "top_logprobs": [{"token": token, "logprob": -0.3 - gap} for token, gap in zip(tokens, gaps, strict=True)],
        }
        for tokens, gaps in rows
    ]
