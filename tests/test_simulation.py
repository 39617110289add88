"""The simulated server keeps the time and the costs that the benchmarks rely on."""

import json

import pytest
from batchlens.records import Request
from batchlens.servers.protocol import DiedReading
from batchlens.words import Extent, Symptom
from simulation import SimulatedServer, World


def request(prompt="a", tokens=0, max_tokens=48, **keys):
    return Request(prompt=prompt + "." * (tokens * 9 // 2), max_tokens=max_tokens, **keys)


def serving(**keys):
    return SimulatedServer(World([], [[]] if "symptom" in keys else [], rates=[1], **keys), frozenset())


def moments(*bursts, concurrency=2, noted=lambda moment: moment):
    seen = []
    server = serving(symptom="flood", window=(1, 99), when=lambda moment: seen.append(noted(moment)))
    for burst in bursts:
        server.send(burst, concurrency, 0)
    return seen


def test_a_free_client_sends_the_next_request_and_all_prefill_is_paid_for():
    server = serving(tokens=100)
    requests = [request(tokens=600, max_tokens=100), request(max_tokens=10), request(max_tokens=10)]
    long, short, third = server.send(requests, 2, 0).outputs
    assert third.started == short.ended < long.ended
    assert long.ended - long.started == pytest.approx(102 * 0.02)
    assert server.world.decoding == pytest.approx(1.02)


def test_requests_arrive_and_hang_up_when_they_are_told_to():
    late = request("b", tokens=3000, send_at_token=20, cancel_after=0.05)
    requests = [request(), late, request("c", send_at=5, cancel_after_tokens=3)]
    first, second, third = serving().send(requests, 3, 0).outputs
    assert (second.started - first.started, third.started - first.started) == pytest.approx((0.4, 5))
    assert (second.cancelled, second.text, third.cancelled, len(third.text.split())) == (True, "", True, 3)
    first, second, third = moments(requests, concurrency=3)
    assert first.neighbour_joined and first.neighbour_cancelled_in_prefill and second.joined
    assert (first.tokens_in_flight, third.batch) == (3020, 1)


def test_no_request_overtakes_one_that_is_not_due():
    late, next_one = serving().send([request(send_at=2), request()], 2, 0).outputs
    assert late.started == next_one.started


def test_requests_beyond_the_servers_slots_stand_in_line():
    answers = serving(slots=2).send([request(), request(), request(), request(cancel_after=0.1)], 4, 0)
    first, _, third, fourth = answers.outputs
    assert answers.batched == 2 and first.started == third.started and third.first_token > first.ended
    assert (fourth.cancelled, fourth.text) == (True, "")


def test_an_opening_is_shared_only_within_one_salt():
    opening = "x" * 450
    salted = request(opening + "c", fields={"cache_salt": "s"})
    bursts = [request(opening + "a")], [request(opening + "b")], [salted], [request(opening + "a")]
    seen = moments(*bursts, noted=lambda moment: (moment.shared, moment.new))
    assert seen == [(0, True), (100, True), (0, True), (100, False)]


def test_a_crash_fails_all_that_was_not_over_and_all_that_follows():
    server = serving(symptom="crash", reads="score", when=lambda moment: moment.served == 2)
    outputs = server.send([request()] * 6, 2, 0).outputs
    assert [output.failure for output in outputs] == [None] * 2 + [Symptom.CRASH] * 4
    with pytest.raises(DiedReading):
        server.readers()[0].read(outputs[0], Extent.WHOLE)


@pytest.mark.parametrize("reads", ["score", "resume"])
def test_sticky_damage_reaches_solo_runs_and_rereads(reads):
    server = serving(symptom="flood", sticky=True, reads=reads)
    [before] = server.send([request()], 1, 0).outputs
    assert not server.readers()[0].read(before, Extent.WHOLE).expected
    server.send([request()] * 2, 2, 0)
    assert server.send([request()], 1, 0).outputs[0].text.startswith("!!!!")
    assert server.readers()[0].read(before, Extent.WHOLE).expected


def test_the_answer_follows_the_body():
    def answer(**fields):
        return serving(accepts={"json"}).send([request(fields=fields)], 1, 0).outputs[0]

    plain = answer().text
    assert answer(presence_penalty=0.005).text == plain
    assert plain not in (answer(presence_penalty=1).text, answer(temperature=1).text, answer(model="other").text)
    assert answer(stop=[plain[20:30]]).text == plain[:20]
    schema = {"type": "object", "properties": {"city": {"enum": ["Oslo"]}}}
    formatted = answer(response_format={"type": "json_schema", "json_schema": {"schema": schema}})
    assert json.loads(formatted.text) == {"city": "Oslo"}
    assert answer(tools=[{"function": {"name": "look"}}]).error.startswith("HTTP 400")
