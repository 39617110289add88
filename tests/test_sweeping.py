"""Sweeps of a real process that misbehaves to order."""

import batchlens as bl
import pytest
from support import MOCK, journal


def swept(flags, concurrency=(2, 4, 8), **keys):
    with bl.launch(f"{MOCK} {flags}") as server:
        return bl.sweep(server.url, concurrency, progress=False, **keys)


def test_a_drifting_server_is_healthy_and_only_solo_runs_ask_for_more(log):
    run = swept(f"--noise 0.1 --journal {log}")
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
    assert run.verdict == "corrupt" and f"shape is {shape}" in run.reason


@pytest.mark.parametrize(
    ("misbehaviour", "verdict", "words"),
    [
        ("hang", "corrupt", "hang"),
        ("crash", "corrupt", "crash"),
        ("endless", "corrupt", "never stops"),
        ("'endless line'", "corrupt", "never stops"),
        ("429", "inconclusive", "HTTP 429"),
        ("500", "inconclusive", "HTTP 500"),
        ("html", "inconclusive", "not the OpenAI protocol"),
        ("'broken event'", "inconclusive", "not the OpenAI protocol"),
        ("break", "inconclusive", "broke off"),
    ],
)
def test_a_misbehaving_server_gives_an_outcome_and_no_request_is_retried(misbehaviour, verdict, words, log):
    run = swept(f"--causes always --symptom {misbehaviour} --journal {log}", [8], timeout=2)
    assert run.verdict == verdict and words in run.reason
    assert len(journal(log, "batch")) <= len(run.outputs)


def test_a_server_that_never_batches_is_not_called_healthy():
    run = swept("--serial --pace 0.005", [4], prompts=4, max_tokens=12)
    assert run.verdict == "inconclusive" and "never decoded two" in run.reason


def test_256_requests_are_really_in_flight(log):
    swept(f"--gather 1.5 --journal {log} --causes always", [256], prompts=1, max_tokens=16, request={"stream": False})
    assert max(request["batch"] for request in journal(log, "batch")) == 256


def test_the_key_comes_from_the_environment_and_is_never_shown(monkeypatch):
    monkeypatch.setenv("BATCHLENS_API_KEY", "wrong-key-123")
    run = swept("--api-key right-key-456")
    assert "set BATCHLENS_API_KEY" in run.reason
    assert "HTTP 401" in run.reason and "wrong-key" not in run.reason + run.outputs.to_csv()
    monkeypatch.setenv("BATCHLENS_API_KEY", "right-key-456")
    assert swept("--api-key right-key-456", [8]).verdict == "healthy"
