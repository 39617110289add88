import json
import random
from dataclasses import replace
from pathlib import Path

import batchlens as bl
import pytest
from batchlens.case import read_case
from batchlens.records import TIMING, Load, Request
from batchlens.traffic.prompt_files import read_prompts
from batchlens.traffic.rows import row_of, rows_of


def saved(rows):
    Path("trace.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    return Path("trace.jsonl")


def timed(path):
    return [(prompt.text, prompt.timing) for prompt in read_prompts(path)]


@pytest.mark.parametrize(
    "row",
    [
        {"prompt": "a"},
        {"instruction": "a"},
        {"messages": [{"role": "user", "content": "a"}]},
        {"conversations": [{"from": "human", "value": "a"}]},
        {"url": "/v1/completions", "body": {"prompt": "a"}},
    ],
)
def test_every_kind_of_row_may_have_times_which_are_not_sent(row):
    timing = {"send_at": 0.5, "send_at_token": 3, "cancel_after": 2, "cancel_after_tokens": 9}
    [prompt] = read_prompts(saved([row | timing]))
    assert (prompt.timing, prompt.fields) == (timing, {})


@pytest.mark.parametrize(
    ("earlier", "later"),
    [
        (1740821400, 1740821401.25),
        (1740821400000, "1740821401250"),
        (1740821400000000000, 1740821401250000000),
        ("2025-03-01T09:30:00Z", "2025-03-01T10:30:01.25+01:00"),
        ("2025-03-01 09:30:00 UTC", "2025-03-01 09:30:01,250"),
    ],
)
def test_timestamps_count_from_the_earliest(earlier, later):
    path = saved([{"prompt": "b", "timestamp": later}, {"prompt": "a", "timestamp": earlier}])
    assert timed(path) == [("a", {"send_at": 0}), ("b", {"send_at": 1.25})]


def test_rows_are_ordered_by_time_and_otherwise_stay_as_written():
    Path("t.csv").write_text("Prompt,Send At,cancel_after_tokens\nc,2,\nd,,4.0\nb,0.5,\na,0.5,\n")
    half = {"send_at": 0.5}
    assert timed(Path("t.csv")) == [("b", half), ("a", half), ("c", {"send_at": 2}), ("d", {"cancel_after_tokens": 4})]


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        ({"send_at": -1}, "send_at must be from 0 to 3600 seconds, not -1"),
        ({"send_at": 1740821400}, "goes under `timestamp`"),
        ({"cancel_after": True}, "cancel_after must be from 0"),
        ({"cancel_after": "inf"}, "cancel_after must be from 0"),
        ({"cancel_after_tokens": 1.5}, "cancel_after_tokens must be a whole number"),
        ({"send_at_token": [1]}, "send_at_token must be a whole number"),
        ({"timestamp": "01/02/2025 09:30"}, "timestamp must be like"),
        ({"timestamp": 1500}, "seconds from the start go under `send_at`"),
        ({"timestamp": 20250301093000}, "timestamp must be like"),
        ({"timestamp": "2025-04-01T09:30:00Z"}, "over an hour after the earliest"),
    ],
)
def test_a_bad_time_is_refused_with_its_line(cells, message):
    path = saved([{"prompt": "a", "timestamp": "2025-03-01T09:30:00Z"}, {"prompt": "b", **cells}])
    with pytest.raises(bl.InputError, match=f"line 2: .*{message}"):
        read_prompts(path)


def any_request(draw, endpoint, number):
    def some(**choices):
        return {name: draw.choice(values) for name, values in choices.items() if draw.random() < 0.5}

    text = draw.choice([f" {number}\n", f"{number} 的\u2028", "Again" if endpoint == "chat" else str(number)])
    fields = some(
        temperature=[0, 0.7], stream=[True, False], stream_options=[{}], stop=["", ["\n"]], vendor=[{"a": None}]
    )
    if endpoint == "chat":
        fields |= some(messages=[[{"role": "user", "content": [{"type": "text", "text": text}]}] * 2])
    timing = some(send_at=[0, 0.1, 7], send_at_token=[0, 5], cancel_after=[0, 0.25], cancel_after_tokens=[0, 8])
    limit = draw.randint(1, 300)
    return Request(prompt=text, endpoint=endpoint, fields=fields, max_tokens=limit, **timing, **some(answer=["4"]))


def as_sent(request):
    return request.endpoint, request.payload(), request.answer, [getattr(request, name) for name in TIMING]


@pytest.mark.parametrize("endpoint", ["chat", "completions"])
def test_saved_requests_are_sent_again_as_they_were(endpoint):
    draw = random.Random(0)
    for _ in range(60):
        requests = [any_request(draw, endpoint, number) for number in range(draw.randint(1, 6))]
        case = read_case({"url": "http://127.0.0.1:1", "workload": {"prompts": saved(rows_of(requests))}})
        again = case.workload.requests(Load(2), 0)
        for index, request in enumerate(requests):
            leaves = max(earlier.send_at or 0 for earlier in requests[: index + 1]) - (requests[0].send_at or 0)
            assert as_sent(again[index]) == as_sent(replace(request, send_at=leaves))
            assert row_of(request)["send_at"] == (request.send_at or 0)
