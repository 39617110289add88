"""Scoring and resuming, on a model that can cut one text into tokens in several ways."""

import random
import re
from dataclasses import replace

import pytest
from batchlens.judge.continuation import Token
from batchlens.records import Output
from batchlens.servers.resuming import Resumer
from batchlens.servers.scoring import Rated, Scorer
from batchlens.words import Extent, Way

END = "<|end|>"


class Scripted:
    """It writes a script, and is lost once its own tokens are replaced by others, even for the same text."""

    def __init__(self, *script):
        self.script = [*script, END]

    def best(self, tokens):
        on_script = tokens == self.script[: len(tokens)] and len(tokens) < len(self.script)
        return self.script[len(tokens)] if on_script else " lost"

    def prompt_ids(self, output):
        return ["prompt"]

    def ids_of(self, output, text):
        return re.findall(r"\n+| ?[^ \n]+", text)

    def rate(self, output, prompt, answer):
        rated = []
        for index, token in enumerate([*answer, None]):
            best = Token(self.best(list(answer[:index])).encode(), 0, self.best(list(answer[:index])))
            own = best if token in (None, best.id) else Token(token.encode(), -6, token)
            rated.append(Rated(own, [Token(b" other", -5)] if own is best else [best]))
        return rated


def test_a_text_is_scored_in_the_models_own_tokens():
    server = Scripted("One.", "\n", "\n", "Two", " more.")
    reading = Scorer(server).read(Output(text="One.\n\nTwo more.", finish_reason="stop"), Extent.WHOLE)
    assert reading.margins == [0] * 6


def test_an_early_stop_shows_as_a_margin_at_the_end():
    output = Output(text="One two", finish_reason="stop", prompt_token_ids=["prompt"], token_ids=["One", " two"])
    assert Scorer(Scripted("One", " two", " three.")).read(output, Extent.WHOLE).expected == {7: " three."}


def test_sound_ids_do_not_vouch_for_a_damaged_text():
    ids = ["One", " two", " three.", END]
    output = Output(text="One two three.", finish_reason="stop", prompt_token_ids=["prompt"], token_ids=ids)
    scorer = Scorer(Scripted(*ids[:-1]))
    assert not scorer.read(output, Extent.WHOLE).expected
    assert scorer.read(replace(output, text="One two two three."), Extent.WHOLE).expected


def test_a_near_tie_between_a_word_and_its_start_is_one_small_margin():
    def resume(output, pieces, count, logprobs):
        ahead = {"": [" and", " the"], " and": [" stars", " the"], " and they": [" ran"]}.get(
            "".join(p.text for p in pieces)
        )
        best, *rivals = ahead or [" lost"]
        listed = [{"token": t, "logprob": -0.1 * rank} for rank, t in enumerate([best, *rivals, " they"])]
        listed.append({"token": "?", "logprob": -9})
        return Output(text=best, finish_reason="length", logprobs=[listed[0] | {"top_logprobs": listed}])

    reading = Resumer(Way.RESUME, resume).read(Output(text=" and they ran", finish_reason="length"), Extent.WHOLE)
    assert reading.margins == [0, 0.1, 0]


@pytest.mark.parametrize("way", [Way.RESUME, Way.RESUME_TEXT])
def test_any_text_gets_a_reading_that_lies_inside_it_whatever_the_server_writes(way):
    draw, alphabet = random.Random(0), ["a", " a", " ", "\n", "的", "。", "🙂", "\ufffd", ".", "<|x|>", "\ud83d"]

    def resume(output, pieces, count, logprobs):
        so_far = "".join(piece.text for piece in pieces)
        assert output.text.replace("\ud83d", "?").startswith(so_far)
        tokens = [*output.text[len(so_far) :][: draw.randrange(count)], *draw.choices(alphabet, k=draw.randrange(2))]
        tops = [
            [{"token": t, "logprob": -rank} for rank, t in enumerate([token, draw.choice(alphabet)])]
            for token in tokens
        ]
        entries = [top[0] | {"top_logprobs": top} for top in tops]
        return Output(text="".join(tokens), finish_reason=draw.choice(["length", "stop"]), logprobs=entries)

    for _ in range(400):
        text = "".join(draw.choices(alphabet, k=draw.choice([0, 3, 30, 300])))
        output = Output(text=text, finish_reason=draw.choice(["length", "stop"]))
        reading = Resumer(way, resume).read(output, draw.choice([Extent.WHOLE, Extent.WINDOWS]), draw.randrange(9))
        assert 0 <= reading.share <= 1 and len(reading.starts) == len(reading.leads)
        assert list(reading.starts) == sorted(reading.starts) and max(reading.starts, default=0) <= len(text)


def test_after_a_near_tie_reading_goes_on_from_where_a_token_surely_ends():
    text, starts = "x = y\n            print(z).\n\nDone now", []

    def resume(output, pieces, count, logprobs):
        starts.append("".join(piece.text for piece in pieces))
        tokens = ["x", " =", " y", "\n    "] if len(starts) == 1 else [text[len(starts[-1]) :]]
        rival = {"token": "\n           ", "logprob": -0.1}
        entries = [
            {"token": t, "logprob": 0, "top_logprobs": [{"token": t, "logprob": 0}, rival]} for t in [*tokens, "if"]
        ]
        return Output(text="".join(tokens) + "if", finish_reason="length", logprobs=entries)

    reading = Resumer(Way.RESUME, resume).read(Output(text=text, finish_reason="length"), Extent.WHOLE)
    assert starts == ["", "x = y\n            print"] and max(reading.margins) == 0.1


def by_ids(ids, **answer):
    output = Output(finish_reason="stop", prompt_token_ids=["prompt"], token_ids=[*ids, END], **answer)
    return Scorer(Scripted(*ids)).read(output, Extent.WHOLE)


def test_ids_vouch_for_reasoning_and_tool_calls_only_if_they_spell_them():
    thinking = ["<think>", " Hm", "</think>", " The", " answer is a long one, with forty characters and more."]
    assert by_ids(thinking, reasoning=" Hm", text="".join(thinking[3:])).to_end
    assert by_ids(thinking, reasoning=" Hm", text=" The") is None
    calling = ["<tool_call>", '{"name": "look_up",', ' "arguments": {"city": "Oslo"}}', "</tool_call>"]
    assert by_ids(calling, tool_calls=[{"name": "look_up", "arguments": '{"city":"Oslo"}'}]).to_end
    assert by_ids(calling, tool_calls=[{"name": "look_up", "arguments": '{"city":"Rome"}'}]) is None
    assert by_ids(["Да"], text="Да нет").expected


@pytest.mark.parametrize(("text", "sound"), [("One two.", True), ("One", False)])
@pytest.mark.parametrize("script", [["One", " two.", "\n", "More"], ["One", " two.\n", "More"]])
def test_a_stop_string_explains_an_end_only_where_it_would_come(script, text, sound):
    output = Output(text=text, finish_reason="stop", fields={"stop": "\n"})
    assert (not Scorer(Scripted(*script)).read(output, Extent.WHOLE).expected) == sound


def test_a_speculated_token_has_no_rivals_so_the_server_is_asked_again_from_there():
    def resume(output, pieces, count, logprobs):
        tokens = [" a", " b", " c"][len(pieces) :]
        top = [{"token": tokens[0], "logprob": 0}, {"token": " x", "logprob": -0.2}]
        entries = [top[0] | {"top_logprobs": top}, *({"token": token, "logprob": 0} for token in tokens[1:])]
        return Output(text="".join(tokens), finish_reason="length", logprobs=entries)

    reading = Resumer(Way.RESUME, resume).read(Output(text=" a x", finish_reason="length"), Extent.WHOLE)
    assert reading.margins == [0, 0.2]


def test_a_request_with_tools_is_not_resumed():
    """llama.cpp 7423 forces `"tool_call"` by a grammar, and without that the model prefers `"tool_response"`."""
    output = Output(prompt="File it.", text='{"tool_call": {', fields={"tools": [{}]}, finish_reason="length")
    ungrammatical = Resumer(Way.RESUME_TEXT, lambda *_: Output(text='{"tool_response": {', finish_reason="length"))
    assert ungrammatical.read(output, Extent.WHOLE) is None
