"""Send times and hang-ups, against a real process. Only lower bounds on time hold on a busy machine."""

import threading
import time

import batchlens as bl
import pytest
from batchlens.records import Request
from batchlens.servers.batch_size import most_at_once
from batchlens.servers.client import Client
from batchlens.setups.table import Engine
from support import MOCK, eventually, journal

ENDLESS = 5000  # tokens, which take the mock 50 seconds


@pytest.fixture(scope="module")
def noted(tmp_path_factory):
    return tmp_path_factory.mktemp("sending") / "journal.jsonl"


@pytest.fixture(scope="module")
def client(noted):
    with bl.launch(f"{MOCK} --pace 0.01 --journal {noted}") as server:
        yield Client(server, Engine())


def asking(prompt="Hi", tokens=4, **timing):
    return Request(prompt=prompt, max_tokens=tokens, fields={"stream": True}, **timing)


def test_requests_leave_in_order_on_time_and_never_above_the_concurrency(client):
    requests = [asking(), asking(send_at=0.3), asking(), asking(send_at=0.1), asking()]
    began = time.time()
    outputs = client.send(requests, 2, 30).outputs
    starts = [output.started for output in outputs]
    assert starts == sorted(starts) and starts[1] - began > 0.29
    assert most_at_once([(output.started, output.ended) for output in outputs]) == 2
    assert [output.finish_reason for output in outputs] == ["length"] * 5


def test_a_request_joins_at_anothers_token_or_when_no_other_is_left(client):
    requests = [asking(tokens=ENDLESS, cancel_after_tokens=200), asking(send_at_token=20), asking(send_at_token=999)]
    first, joining, last = client.send(requests, 4, 30).outputs
    assert first.started + 0.19 < joining.started < first.ended <= last.started


@pytest.mark.parametrize("timing", [{"cancel_after": 0.5}, {"cancel_after_tokens": 3}])
def test_a_hang_up_reaches_the_server_and_is_no_error(client, noted, timing):
    prompt = str(timing)
    [cut] = client.send([asking(prompt, ENDLESS, **timing)], 2, 30).outputs
    assert (cut.cancelled, cut.error, cut.failure) == (True, None, None)
    assert len(cut.text.split()) >= timing.get("cancel_after_tokens", 0)
    eventually(lambda: {"hung_up": prompt} in journal(noted, "hung_up"))


def test_a_hang_up_before_any_answer(client):
    [cut] = client.send([asking(cancel_after=0)], 2, 30).outputs
    assert (cut.cancelled, cut.text, cut.error) == (True, "", None)


def test_a_request_that_ends_first_is_an_ordinary_output(client):
    [output] = client.send([asking(cancel_after=30, cancel_after_tokens=5)], 2, 30).outputs
    assert (output.finish_reason, output.counted_tokens) == ("length", 4)


def test_a_solo_run_is_sent_at_once_and_heard_out(client):
    [output] = client.send([asking(send_at=3000, cancel_after=0, cancel_after_tokens=1)], 1, 30).outputs
    assert (output.finish_reason, output.counted_tokens) == ("length", 4)


def test_waiting_for_a_send_time_is_no_hang(client):
    client.send([asking()], 2, 30)  # the first request is allowed longer
    outputs = client.send([asking(), asking(send_at=2.5)], 2, patience=2).outputs
    assert [output.error for output in outputs] == [None, None]


@pytest.mark.parametrize("concurrency", [1, 2])
def test_progress_is_told_on_the_callers_thread_however_short_the_requests(client, concurrency):
    ticks = []
    requests = [asking(tokens=10)] * 12 * concurrency
    client.send(requests, concurrency, 30, tick=lambda *counts: ticks.append((*counts, threading.get_ident())))
    assert ticks == sorted(ticks) and ticks[-1][1] >= 10 * ticks[-1][0] > 0
    assert {thread for _, _, thread in ticks} == {threading.get_ident()}


@pytest.mark.parametrize(
    ("trigger", "timing"), [("cancelled", {"cancel_after_tokens": 2}), ("staggered", {"send_at_token": 4})]
)
def test_the_mocks_paced_triggers(trigger, timing):
    with bl.launch(f"{MOCK} --causes always --window 1 9 --rate 1 --pace 0.01 --trigger {trigger}") as server:
        client = Client(server, Engine())
        [alone] = client.send([asking(tokens=9)], 2, 30).outputs
        outputs = client.send([asking("One", 200), asking("Two", 20, **timing)], 2, 30).outputs
    assert "!!!!" not in alone.text and sum("!!!!" in output.text for output in outputs) == 1
