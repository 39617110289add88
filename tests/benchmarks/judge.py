"""The judge beside the released one and three baselines, on the captures in data/captures."""

import gzip
import json
import os
import subprocess
import sys
import tempfile
import zlib
from collections import Counter
from pathlib import Path

import batchlens as bl
from batchlens.judge.continuation import Continuation, encoded, shared_length
from batchlens.records import Output
from captures import RECIPES
from support import ROOT

CAPTURES = sorted((ROOT / "data" / "captures").glob("*.jsonl.gz"))
RELEASED = "07b2877"


def exact_match(line, solo):
    return (
        not solo["text"].startswith(line["text"].rstrip("\ufffd"))
        if line["finish_reason"] == "length"
        else line["text"] != solo["text"]
    )


def outside_top_five(line, solo):
    """vLLM's test rule, from the solo side: at the first difference the new token must be in the top five."""
    if not exact_match(line, solo) or not solo.get("logprobs"):
        return exact_match(line, solo)
    entries = [entry | {"top_logprobs": entry["top_logprobs"][:5]} for entry in solo["logprobs"]]
    written, text = Continuation(Output(text=solo["text"], logprobs=entries)), encoded(line["text"])
    flip = written.flip(text, shared_length(text, written.text))
    return bool(flip) and flip.token is None


def compresses_well(line, solo):
    """Whisper's threshold for degenerate text."""
    text = line["text"].encode()
    return len(text) / len(zlib.compress(text)) > 2.4


BASELINES = {"Exact match": exact_match, "Top-5 rule": outside_top_five, "Compression ratio": compresses_well}


class Capture:
    def __init__(self, path):
        self.name = path.name.removesuffix(".jsonl.gz")
        lines = [json.loads(line) for line in gzip.decompress(path.read_bytes()).splitlines()]
        self.own = [line for line in lines if not line.get("for_baselines")]
        self.solos = {line["prompt"]: line for line in reversed(lines) if line["concurrency"] == 1}
        self.loaded = [line for line in lines if line["concurrency"] > 1]
        recipe = RECIPES.get(self.name.removesuffix("-no-logprobs"))
        self.long = bool(recipe) and recipe.max_tokens >= 256
        self.has_truth = self.long or "healthy" in self.name or "kv8" not in self.name

    def is_damaged(self, line):
        if self.long or "healthy" in self.name:
            return "planted_at" in line
        # A float32 server does not drift, so on one with a fault every difference is damage.
        return exact_match(line, self.solos[line["prompt"]])

    def by_batchlens(self):
        run = bl.judge(self.own)
        return run.verdict, [pair.label for pair in run.pairs if not pair.output.solo]

    def unread(self):
        """The verdict with no readings and no logprobs."""
        return bl.judge(
            [line | {"logprobs": None, "reading": None} for line in (*self.solos.values(), *self.loaded)]
        ).verdict

    def by_the_released_judge(self, checkout):
        file = Path(checkout, "capture.jsonl")
        file.write_text("".join(json.dumps(line) + "\n" for line in (*self.solos.values(), *self.loaded)))
        command = [sys.executable, "-m", "batchlens", "judge", file, "--json"]
        result = subprocess.run(command, capture_output=True, env=os.environ | {"PYTHONPATH": f"{checkout}/kit"})
        summary = json.loads(result.stdout)
        return summary["verdict"], [output["corrupt"] for output in summary["outputs"][len(self.solos) :]]

    def errors(self, flags):
        """False alarms and misses."""
        pairs = list(zip(flags, map(self.is_damaged, self.loaded), strict=True))
        return Counter(false=pairs.count((True, False)), missed=pairs.count((False, True)))


def table(captures, checkout):
    methods = ["batchlens", RELEASED, *BASELINES]
    print(f"| Capture | Verdict | At {RELEASED} | Outputs | Damaged |", " | ".join(methods), "|")
    print("|---" * (5 + len(methods)) + "|")
    totals, sizes = {method: Counter() for method in methods}, Counter()
    for capture in captures:
        (verdict, labels), (released, released_flags) = capture.by_batchlens(), capture.by_the_released_judge(checkout)
        flags = {"batchlens": [label.kind == "corrupt" for label in labels], RELEASED: released_flags}
        for name, flagged in BASELINES.items():
            flags[name] = [flagged(line, capture.solos[line["prompt"]]) for line in capture.loaded]
        errors = {method: capture.errors(flags[method]) for method in methods}
        size = Counter(outputs=len(capture.loaded), damaged=sum(map(capture.is_damaged, capture.loaded)))
        row(capture.name, [verdict, released], size, errors)
        sizes.update(size)
        for method in methods:
            totals[method].update(errors[method])
    row("**All**", ["", ""], sizes, totals)


def row(name, verdicts, size, errors):
    cells = [f"{counts['false']} + {counts['missed']}" for counts in errors.values()]
    print("|", " | ".join([name, *verdicts, str(size["outputs"]), str(size["damaged"]), *cells]), "|")


def onsets(captures):
    """How many tokens after the planted place each flagged output's onset lies."""
    late = sorted(
        (label.at - line["planted_at"]) * line["usage"]["completion_tokens"] / len(line["text"])
        for capture in captures
        for line, label in zip(capture.loaded, capture.by_batchlens()[1], strict=True)
        if label.kind == "corrupt" and "planted_at" in line
    )
    near = sum(abs(tokens) <= 8 for tokens in late)
    print(f"\nOnsets: {near} of {len(late)} within 8 tokens of the planted place; median {late[len(late) // 2]:+.0f}.")


def main(arguments=()):
    captures = [capture for capture in map(Capture, CAPTURES) if capture.has_truth]
    long = [capture for capture in captures if capture.long and "no-logprobs" not in capture.name]
    groups = {
        "Long outputs": long,
        "The same, read without logprobs": [capture for capture in captures if "no-logprobs" in capture.name],
        "Outputs of 48 tokens": [capture for capture in captures if not capture.long],
    }
    with tempfile.TemporaryDirectory() as checkout:
        subprocess.run(f"git archive {RELEASED} kit | tar -x -C {checkout}", shell=True, check=True, cwd=ROOT)
        for title, group in groups.items():
            print(f"\n{title}\n")
            table(group, checkout)
    onsets(long)
