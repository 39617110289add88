import json
from pathlib import Path

import batchlens as bl
import pytest
from batchlens.case import read_case
from batchlens.records import Load
from batchlens.servers.wire import path_of


def workload(prompts, **keys):
    return read_case({"url": "http://127.0.0.1:1", "workload": {"prompts": prompts, **keys}}).workload


def bodies(prompts, **keys):
    made = workload(prompts, request={"stream": None, "temperature": None}, **keys)
    return [request.payload() for request in made.requests(Load(1), 0)]


def turns(*pairs):
    return [{"role": role, "content": content} for role, content in pairs]


def test_a_burst_loses_no_word_at_any_length():
    texts = [" ".join(map(str, range(length))) for length in range(1, 200)]
    assert [prompt.text for prompt in workload(texts).burst(Load(2), 0)] == texts


@pytest.mark.parametrize(
    ("row", "messages"),
    [
        ({"instruction": "Add.", "input": "1, 2", "output": "3", "text": "..."}, turns(("user", "Add.\n\n1, 2"))),
        ({"instruction": "Greet.", "input": "", "output": "Hi"}, turns(("user", "Greet."))),
        ({"instruction": "Who?", "context": "Ann did.", "response": "Ann"}, turns(("user", "Who?\n\nAnn did."))),
        ({"system_prompt": "Be brief.", "question": "Why?"}, turns(("system", "Be brief."), ("user", "Why?"))),
        (
            {"id": "x", "conversations": [{"from": who, "value": who[0]} for who in ["human", "gpt"] * 2]},
            turns(("user", "h"), ("assistant", "g"), ("user", "h")),
        ),
    ],
)
def test_the_rows_of_common_data_sets(row, messages):
    assert bodies([row]) == [{"messages": messages, "max_tokens": 48}]


@pytest.mark.parametrize(
    ("url", "question"),
    [("/v1/chat/completions", {"messages": turns(("user", "Hi"))}), ("/v1/completions", {"prompt": "Hi "})],
)
def test_an_openai_batch_file_is_sent_whole_to_its_own_endpoint(url, question):
    body = {"model": "m", "max_tokens": 100, "vendor_field": 1, **question}
    Path("batch.jsonl").write_text(json.dumps({"custom_id": "1", "method": "POST", "url": url, "body": body}))
    assert bodies("batch.jsonl") == [body]
    assert path_of(workload("batch.jsonl").requests(Load(1), 0)[0]) == url


def test_a_field_that_the_kit_does_not_know_is_sent_from_a_request_block():
    [body] = bodies([{"prompt": "Hi", "kind": "a", "request": {"dry_multiplier": 0.8}}])
    assert body == {"messages": turns(("user", "Hi")), "max_tokens": 48, "dry_multiplier": 0.8}


def test_a_row_keeps_its_own_length_unless_the_kit_asks_for_less():
    made = workload([{"prompt": "a", "max_tokens": 5}, {"prompt": "b", "max_completion_tokens": 200}, "c"])
    assert [request.max_tokens for request in made.requests(Load(1), 0)] == [5, 200, 48]
    assert [request.max_tokens for request in made.requests(Load(1, max_tokens=20), 0)] == [5, 20, 20]


def test_a_table_as_pandas_and_spreadsheets_give_it():
    rows = [{"Prompt": "a", "Max Tokens": 16.0}, {"Prompt": "b", "Max Tokens": float("nan")}]
    assert json.dumps([body["max_tokens"] for body in bodies(rows)]) == "[16, 48]"


def test_a_cell_is_never_taken_for_the_header():
    Path("p.csv").write_text("prompt_text,kind\nTell a story,task\nWhy?,question\nWho?,fact\n")
    assert [prompt.text for prompt in workload("p.csv").prompts] == ["Tell a story", "Why?", "Who?"]
    Path("p.csv").write_text("ask,kind\nWhy?,question\nWho?,fact\n")
    with pytest.raises(bl.InputError, match="line 1: the header needs a column named prompt, and has ask, kind"):
        workload("p.csv")


@pytest.mark.parametrize(
    ("rows", "endpoint", "message"),
    [
        ([{"prompt": "a", "n": 2}], None, "n in prompt 1 must be 1"),
        ([{"prompt": "a", "max_tokens": "many"}], None, "max_tokens in prompt 1 must be a whole number"),
        ([{"prompt": "a", "system": "b"}], "completions", "prompt 1 needs the chat endpoint"),
        (["a", {"prompt": "a", "model": "b"}], "completions", "prompt 2 repeats a text with other fields"),
        ([{"url": "/v1/embeddings", "body": {"input": "a"}}], None, "not /v1/embeddings"),
        ([{"conversations": [{"from": "gpt", "value": "a"}]}], None, "no turn from a human"),
        ([{"conversations": [{"from": "narrator", "value": "a"}]}], None, "not narrator"),
    ],
)
def test_a_row_that_cannot_be_sent_as_written_is_refused(rows, endpoint, message):
    with pytest.raises(bl.InputError, match=message):
        workload(rows, endpoint=endpoint)
