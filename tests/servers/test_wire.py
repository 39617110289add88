import json
import random

import pytest
from batchlens.records import Request
from batchlens.servers.wire import Parser
from event_streams import in_pieces, respelled
from support import TESTS

BODIES = {path.stem: path.read_bytes() for path in (TESTS / "samples" / "wire").iterdir()}


def read(*pieces):
    parser = Parser()
    for piece in pieces:
        parser.feed(piece)
    return parser.output(Request())


def stream(*deltas):
    return b"".join(f"data: {json.dumps({'choices': [delta]})}\r\n\r\n".encode() for delta in deltas)


def test_real_bodies():
    chat = read(BODIES["chat_nonstream_logprobs"])
    assert (chat.text, chat.finish_reason, chat.usage["completion_tokens"]) == ("The moon. It", "length", 4)
    assert chat.logprobs[1]["top_logprobs"][1] == {"token": " Moon", "logprob": -3.4896, "id": 8872}
    assert read(BODIES["chat_stream_eos"]).finish_reason == "stop"
    assert read(BODIES["completions_stream_multibyte"]).text.startswith("🎉🎉")
    assert "Context size has been exceeded" in read(BODIES["error_midstream_kv_full"]).error


@pytest.mark.parametrize("name", BODIES)
def test_where_a_body_is_cut_into_pieces_does_not_matter(name):
    body, draw = BODIES[name], random.Random(0)
    for _ in range(20):
        cuts = [0, *sorted(draw.sample(range(len(body)), 12)), len(body)]
        assert read(*(body[a:b] for a, b in zip(cuts, cuts[1:], strict=False))) == read(body)


@pytest.mark.parametrize("name", [name for name, body in BODIES.items() if body.startswith(b"data:")])
def test_how_a_stream_is_spelled_does_not_matter(name):
    body, draw = BODIES[name], random.Random(0)
    for _ in range(40):
        assert read(*in_pieces(respelled(body, draw), draw)) == read(body)


@pytest.mark.parametrize("end", [b"\n\n", b"\r\r", b"\r\n\r"])
def test_a_token_counts_as_soon_as_its_event_ends(end):
    parser = Parser()
    parser.feed(b'data: {"choices": [{"text": "a"}]}' + end)
    assert parser.tokens == 1


def test_only_cr_and_lf_end_a_line():
    text = "a\u2028b\x85c\ufeff"
    assert read(f'data: {{"choices": [{{"text": "{text}"}}]}}\n\n'.encode()).text == text


@pytest.mark.parametrize("end", [b"", b"\n", b"\r"])
def test_a_whole_last_event_needs_no_blank_line(end):
    output = read(stream({"text": "a", "finish_reason": "stop"}).rstrip() + end)
    assert (output.text, output.finish_reason, output.error) == ("a", "stop", None)


def test_a_body_that_is_not_streamed_may_have_a_bom_and_many_lines():
    body = BODIES["chat_nonstream_logprobs"]
    assert read(json.dumps(json.loads(body), indent=0).encode("utf-8-sig")) == read(body)


@pytest.mark.parametrize(
    ("body", "error"),
    [
        (b"event: error\ndata: boom\n\ndata: [DONE]\n\n", "error in the stream: boom"),
        (b'data: {"message": "boom"}\revent: error\r\r', "error in the stream: boom"),
        (b"event: error\n\ndata: [DONE]\n\n", "error in the stream: an empty body"),
        (b'error: {"message": "boom"}\n\n', "error in the stream: boom"),
        (b": ping\n\n", "the response broke off"),
        (b'data: {"choices": [', "the response broke off"),
        (b'event: chunk\ndata: {"choices": [\n\n', 'not the OpenAI protocol: {"choices": ['),
        (b"data: hello\n\n", "not the OpenAI protocol: hello"),
        (b"<html>\n\nSign in", "not the OpenAI protocol: <html> Sign in"),
    ],
)
def test_what_went_wrong_is_named(body, error):
    assert read(body).error == error


def test_a_stream_that_ends_early_is_an_error():
    body = BODIES["chat_stream_logprobs"]
    for end in range(0, body.index(b'"finish_reason":"length"'), 37):
        assert read(body[:end]).error


def test_garbled_bodies_never_raise():
    draw = random.Random(0)
    for _ in range(1000):
        body = bytearray(draw.choice(list(BODIES.values())))
        start = draw.randrange(len(body))
        body[start : start + draw.randrange(9)] = draw.choice([b"null", b"[]", b"\xff", b"\n", b"1", b'"'])
        assert isinstance(read(bytes(body)).text, str)


def test_reasoning_tool_calls_and_completions_logprobs():
    output = read(
        b": ping\n\n",
        stream(
            {"delta": {"reasoning_content": "Hm", "content": None}},
            {"delta": {"tool_calls": [{"index": 0, "function": {"name": "f", "arguments": '{"a"'}}]}},
            {"delta": {"tool_calls": [{"index": 0, "function": {"arguments": ": 1}"}}]}},
            {"text": "x", "logprobs": {"tokens": ["x"], "token_logprobs": [-1], "top_logprobs": [{"y": -2}]}},
            {"delta": {}, "finish_reason": "tool_calls"},
        ),
    )
    assert (output.reasoning, output.tool_calls) == ("Hm", [{"name": "f", "arguments": '{"a": 1}'}])
    assert output.logprobs == [{"token": "x", "logprob": -1, "top_logprobs": [{"token": "y", "logprob": -2}]}]


def test_an_error_followed_by_done_is_still_an_error():
    assert "boom" in read(stream({"delta": {"content": "a"}}), b'data: {"error": "boom"}\n\ndata: [DONE]\n\n').error


def test_vllms_token_ids():
    output = read(BODIES["vllm_stream_ids"])
    assert (output.text, output.token_ids, len(output.prompt_token_ids)) == ("Once upon", [6403, 1980], 39)


def test_a_refusal_is_part_of_the_answer():
    output = read(stream({"delta": {"refusal": "I cannot help."}}, {"delta": {}, "finish_reason": "stop"}))
    assert (output.text, output.body) == ("", "I cannot help.")


@pytest.mark.parametrize("names", [["look_up", "look_up"], ["look", "_up"]])
def test_a_function_name_that_is_repeated_or_split(names):
    deltas = [{"tool_calls": [{"function": {"name": n, "arguments": a}}]} for n, a in zip(names, "{}", strict=True)]
    output = read(stream(*({"delta": delta} for delta in deltas), {"finish_reason": "tool_calls"}))
    assert output.tool_calls == [{"name": "look_up", "arguments": "{}"}]


def test_a_hang_up_keeps_the_text_so_far_wherever_it_falls():
    body = BODIES["chat_stream_logprobs"]
    for end in range(0, len(body), 37):
        parser = Parser()
        parser.feed(body[:end])
        parser.hang_up()
        output = parser.output(Request())
        assert not output.error and read(body).text.startswith(output.text)
        assert output.cancelled or (output.text, output.finish_reason) == (read(body).text, "length")


def test_an_answer_that_the_server_cancels_is_an_error():
    output = read(stream({"delta": {"content": "a"}, "finish_reason": "cancelled"}))
    assert output.error and not output.cancelled


def test_chunks_need_no_blank_line_between_them():
    plain = BODIES["chat_stream_logprobs"]
    assert read(plain.replace(b"\n\n", b"\n")) == read(plain)
