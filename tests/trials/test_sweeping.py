"""Sweeps of a real process that misbehaves to order."""

import json
import signal
import subprocess
import sys
from pathlib import Path

import batchlens as bl
import pytest
from batchlens.records import Load
from batchlens.servers.client import Client
from batchlens.setups.table import Engine
from batchlens.traffic.keys import workload_from
from support import MOCK, cli, eventually, interruptible, journal, mock_case


def swept(flags, concurrency=(2, 4, 8), **keys):
    with bl.launch(f"{MOCK} {flags}") as server:
        return bl.sweep(server.url, concurrency, progress=False, **keys)


def test_a_drifting_server_is_healthy_and_only_solo_runs_ask_for_more(log):
    run = swept(f"--noise 0.1 --reads score --journal {log}")
    assert (run.verdict, run.threshold) == ("healthy", None) and (run.outputs.label == "drift").any()
    assert (run.outputs.concurrency == 8).sum() >= 99
    requests = journal(log, "batch")
    assert max(request["batch"] for request in requests) == 8
    assert all(request["batch"] == 1 for request in requests if "logprobs" in request["fields"])


@pytest.mark.parametrize("keys", [{}, {"endpoint": "completions"}, {"request": {"stream": False}}])
def test_the_threshold(keys):
    run = swept("--causes always --symptom 'wrong tokens' --noise 0.02", **keys)
    assert (run.verdict, run.threshold, run.symptoms[0]) == ("corrupt", 4, "wrong tokens")


def test_a_window_of_batch_sizes_is_found_although_larger_ones_pass():
    assert swept("--causes always --window 3 4 --rate 0.9", (2, 4, 16)).threshold == 4


@pytest.mark.parametrize("symptom", ["'wrong tokens'", "'special tokens'"])
def test_a_fault_that_needs_no_load_has_threshold_one(symptom):
    assert swept(f"--causes always --window 1 99 --rate 1 --trigger thirds --symptom {symptom}").threshold == 1
    assert swept(f"--causes always --window 2 99 --rate 1 --trigger thirds --symptom {symptom}").threshold == 2


def test_a_server_that_stays_damaged_keeps_its_threshold():
    run = swept("--causes always --sticky")
    assert run.threshold == 4 and "even alone" in run.reason


@pytest.mark.parametrize("cache", ["salted", "shared"])
def test_damage_left_in_a_prefix_cache_does_not_lower_the_threshold(cache):
    run = swept(f"--causes always --cache {cache} --rate 0.2 --window 5 8 --symptom 'wrong tokens'", (2, 8))
    assert run.threshold == 8


@pytest.mark.parametrize(
    ("trigger", "shape"), [("unseen", "fresh"), ("long", "mixed"), ("prefix", "prefix"), ("uptime", "soak")]
)
def test_each_traffic_shape_finds_what_plain_bursts_miss(trigger, shape):
    run = swept(f"--causes always --trigger {trigger}", [8], shapes=["plain", shape])
    assert run.verdict == "corrupt" and run.trigger == [shape] and f"({shape})" in repr(run)


@pytest.mark.parametrize(
    ("misbehaviour", "verdict", "words"),
    [
        ("hang", "corrupt", "hang"),
        ("crash", "corrupt", "crash"),
        ("endless", "corrupt", "never stops"),
        ("'endless line'", "corrupt", "never stops"),
        ("429", "inconclusive", "HTTP 429"),
        ("500", "corrupt", "errors"),
        ("html", "corrupt", "errors"),
        ("'broken event'", "corrupt", "errors"),
        ("'break' --rate 1", "corrupt", "errors"),
        ("500 --window 1 99 --rate 1", "inconclusive", "HTTP 500"),
    ],
)
def test_a_misbehaving_server_gives_an_outcome_and_no_request_is_retried(misbehaviour, verdict, words, log):
    run = swept(f"--causes always --symptom {misbehaviour} --journal {log}", [8], timeout=2)
    assert run.verdict == verdict and words in run.reason
    assert sum(request["batch"] > 1 for request in journal(log, "batch")) <= (run.outputs.concurrency > 1).sum()


def test_a_server_that_never_batches_is_not_called_healthy():
    run = swept("--serial --pace 0.005", [4], prompts=4, max_tokens=12)
    assert run.verdict == "inconclusive" and "never decoded two" in run.reason


def test_256_requests_are_really_in_flight(log):
    requests = workload_from({"max_tokens": 4}, 16).requests(Load(256), 0)
    with bl.launch(f"{MOCK} --gather 1.5 --journal {log}") as server:
        Client(server, Engine()).send(requests, 256, patience=60)
    assert max(request["batch"] for request in journal(log, "batch")) == 256


def test_the_key_comes_from_the_environment_and_is_never_shown(monkeypatch):
    monkeypatch.setenv("BATCHLENS_API_KEY", "wrong-key-123")
    run = swept("--api-key right-key-456")
    assert "set BATCHLENS_API_KEY" in run.reason
    assert "HTTP 401" in run.reason and "wrong-key" not in run.reason + run.outputs.to_csv()
    monkeypatch.setenv("BATCHLENS_API_KEY", "right-key-456")
    assert swept("--api-key right-key-456", [8]).verdict == "healthy"


@pytest.mark.parametrize(
    ("flags", "keys", "way"),
    [
        ("--reads score", {}, "scoring"),
        ("--reads sglang", {}, "scoring"),
        ("--reads resume", {}, "resuming"),
        ("--reads resume", {"endpoint": "completions"}, "resuming"),
        ("--reads resume --no-logprobs", {}, "resuming without logprobs"),
    ],
)
def test_the_best_way_that_works_finds_late_damage_behind_drift(flags, keys, way):
    fault = "--causes always --symptom 'wrong tokens' --onset 60 60 --noise 0.2 --gather 0.01"
    run = swept(f"{flags} {fault}", [8], prompts=8, max_tokens=90, **keys)
    assert (run.verdict, run.capture.trial.way) == ("corrupt", way)
    tolerance = 12 if way == "resuming without logprobs" else 2  # by text alone, a near tie can pass for the onset
    assert abs(run.outputs.query("corrupt").onset.median() - 60) <= tolerance


def test_a_server_that_starts_its_answer_again_is_not_trusted_to_resume():
    run = swept("--noise 0.1", [8], shapes=["plain"], rule_out=0.1)
    assert (run.verdict, run.capture.trial.way) == ("inconclusive", "solo run") and "referee" in run.reason


@pytest.mark.parametrize(("flags", "request_fields"), [("--penalised", {}), ("", {"repetition_penalty": 1.2})])
def test_penalties_make_margins_meaningless_so_solo_runs_decide(flags, request_fields):
    run = swept(f"--reads score {flags}", [8], shapes=["plain"], rule_out=0.1, request=request_fields)
    assert (run.verdict, run.capture.trial.way) == ("healthy", "solo run")


@pytest.mark.slow
def test_a_referee_reads_for_a_server_that_cannot_and_gets_no_key_of_its(log, monkeypatch):
    monkeypatch.setenv("BATCHLENS_API_KEY", "the-servers-key")
    fault = "--causes always --symptom 'wrong tokens' --onset 30 40 --noise 0.1 --no-logprobs"
    with bl.launch(f"{MOCK} --reads score --api-key the-servers-key") as locked:
        assert swept(fault, [8], referee=locked.url).capture.trial.verdict.referee_failed
    with bl.launch(f"{MOCK} --reads score") as referee:
        assert swept(fault, [8], shapes=["plain"], save="unread.jsonl").verdict == "inconclusive"
        assert swept(fault, [8], referee=referee.url).symptoms == ["wrong tokens"]
        assert swept("--noise 0.1 --no-logprobs", [8], shapes=["plain"], referee=referee.url).verdict == "healthy"
        assert cli("judge", "unread.jsonl", "--referee", referee.url).returncode == 1
        case = mock_case(fault.replace("always", "b"), referee=referee.url)
        assert bl.Investigation(case, "run", progress=False).isolate().causes == [["--b"]]


def test_a_referee_that_is_not_the_same_model_is_not_used():
    with bl.launch(f"{MOCK} --reads score") as referee:
        run = swept("--penalised --no-logprobs", [8], shapes=["plain"], referee=referee.url, save="saved.jsonl")
        assert run.verdict == "healthy" and "referee could not reproduce" in run.reason
        with pytest.raises(bl.InputError, match="same model"):
            bl.judge("saved.jsonl", referee=referee.url)
        with pytest.raises(bl.InputError, match="calibrated on solo runs"):
            bl.judge([{"prompt": "a", "text": "b"}], referee=referee.url)
    with pytest.raises(bl.InputError, match="referee does not answer"):
        bl.judge("saved.jsonl", referee=referee.url)


def test_a_server_that_dies_of_being_re_read_is_not_convicted():
    run = swept("--reads score --dies-scoring", [8])
    assert run.verdict == "inconclusive" and "while it re-read" in run.reason


def test_a_server_that_turns_into_another_model_does_not_vouch_for_itself():
    run = swept("--reads resume --no-logprobs --changes --gather 0.01", [8], shapes=["plain"], rule_out=0.2, prompts=8)
    assert run.verdict != "healthy"


@pytest.mark.slow
def test_a_long_queue_that_moves_is_no_hang():
    requests = workload_from({}, 16).requests(Load(40), 0)
    with bl.launch(f"{MOCK} --serial --pace 0.004") as server:
        outputs = Client(server, Engine()).send(requests, 40, patience=0.25).outputs
    assert not any(output.error for output in outputs) and max(o.ended - o.started for o in outputs) > 30 * 0.25


def test_an_interrupted_check_saves_what_it_has(log):
    with bl.launch(f"{MOCK} --journal {log}") as server:
        command = [sys.executable, "-m", "batchlens", "check", server.url, "--rule-out", "0.0001", "--save", "o.jsonl"]
        with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, preexec_fn=interruptible) as check:
            eventually(lambda: len(journal(log, "batch")) > 60)
            check.send_signal(signal.SIGINT)
            assert "are in o.jsonl" in check.stderr.read() and check.wait() == 130
    assert len([json.loads(line) for line in Path("o.jsonl").read_text().splitlines()]) >= 32


def test_a_crash_on_the_kits_own_first_request_for_logprobs_is_no_verdict():
    run = swept("--causes always --symptom crash --window 1 1 --rate 1")
    assert run.verdict == "inconclusive" and "logprobs: false" in run.reason
    assert swept("--causes always --symptom crash --window 1 1 --rate 1", logprobs=False).threshold == 1
