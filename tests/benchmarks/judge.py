"""The judge beside three baselines, on the captures in data/captures."""

import gzip
import json
import zlib
from collections import Counter

import batchlens as bl
from batchlens.judge.margins import SoloTokens
from batchlens.judge.reference import first_difference
from support import ROOT

CAPTURES = sorted((ROOT / "data" / "captures").glob("*.jsonl.gz"))


def exact_match(pair):
    return pair.output.text != pair.solo.text


def outside_top_five(pair):
    """vLLM's test rule, from the solo side: at the first difference the new token must be in the top five."""
    if not exact_match(pair) or not pair.solo.logprobs:
        return exact_match(pair)
    tokens = SoloTokens(pair.solo)
    tokens.tops = [top[:5] for top in tokens.tops]
    flip = tokens.flip(pair.output.text, first_difference(pair.output.text, pair.solo.text))
    return bool(flip) and not flip.exact


def compresses_well(pair):
    """Whisper's threshold for degenerate text."""
    text = pair.output.text.encode()
    return len(text) / len(zlib.compress(text)) > 2.4


METHODS = {
    "batchlens": lambda pair: pair.label.kind == "corrupt",
    "Exact match": exact_match,
    "Top-5 rule": outside_top_five,
    "Compression ratio": compresses_well,
}


def score(path):
    """The verdict, the truth's counts, and each method's false alarms and misses."""
    run, counts = bl.judge(path), Counter()
    for pair, line in zip(run.pairs, gzip.decompress(path.read_bytes()).splitlines(), strict=True):
        if pair.solo:
            # A float32 server does not drift, so on one with a fault every difference is damage.
            truth = json.loads(line).get("truth", "corrupt" in path.name and exact_match(pair))
            counts.update(outputs=1, damaged=truth, differ=exact_match(pair))
            for name, flags in METHODS.items():
                counts[name, "false"] += flags(pair) and not truth
                counts[name, "missed"] += truth and not flags(pair)
    return run.verdict, counts


def main(arguments=()):
    print("| Capture | Verdict | Outputs | Differ | Damaged |", " | ".join(METHODS), "|")
    print("|---" * (5 + len(METHODS)) + "|")

    def row(name, verdict, counts):
        errors = [f"{counts[method, 'false']} + {counts[method, 'missed']}" for method in METHODS]
        print(
            "|",
            " | ".join(map(str, [name, verdict, counts["outputs"], counts["differ"], counts["damaged"], *errors])),
            "|",
        )

    for use in ("tune", "held"):
        total = Counter()
        for path in (path for path in CAPTURES if path.name.startswith(use)):
            verdict, counts = score(path)
            row(path.name.removesuffix(".jsonl.gz"), verdict, counts)
            total.update(counts)
        row(f"**all {use}**", "", total)
