import json
import random

import pytest
from batchlens.judge.evidence import WEAK
from batchlens.judge.signs import signs
from batchlens.records import Output

HEALTHY = [
    "| a | b | c |\n|---|---|---|\n" + "| yes | yes | yes |\n" * 6 + "Done.",
    json.dumps([[0] * 12] * 6) + " is the matrix.",
    "[null, null, null, null, null, null, null, null] has eight.",
    "```python\ndef f():\n" + " " * 32 + "return '!' * 40\n# " + "-" * 70 + "\n```",
    "Title\n" + "=" * 60 + "\nChapter one" + "." * 40 + "12",
    "使用Python编写一个API，然后用Docker部署到AWS上。日本語ではiPhoneを使います。한국어로는 Python을 씁니다.",
    "English: hello. Russian: привет. Arabic: مرحبا. Chinese: 你好. Hindi: नमस्ते. Thai: สวัสดี.",
    "The gap is 5 μm, and Δt is small. Hahahahaha! The motif is ATGATGATGATGATGATGATG.",
    "The token `<|im_end|>` ends a turn, and <s>this</s> is struck out.",
    "A whole answer.<|im_end|>",
    "**Name:** **Ada**, **Born:** **1815**, **Field:** **maths**, **Known for:** **notes**\n### Next",
    "แม่น้ำ ไหลผ่าน เมืองเก่า และแบ่ง เมืองออก เป็นสองส่วน",
    "A cut character at the end 你\ufffd",
]
DAMAGED = [
    ("the<｜begin▁of▁sentence｜># How", "special tokens"),
    ("The sea is " + "!" * 20, "flood"),
    ("\n" * 48, "flood"),
    ("It was very good good good good good good.", "loop"),
    ("Это было хорошо хорошо хорошо хорошо хорошо", "loop"),
    ("这个问题的答案是答案是答案是答案是答案是答案是", "loop"),
    ("The bees котик的قطung的кот고น้ำ", "soup"),
    ("Some \ufffd\ufffd text \ufffd here", "soup"),
    ('{"name": "Tom", "age": }', "broken JSON"),
    ("", "early stop"),
    ("蜜蜂住在蜂巢里。它们每天飞到", "unfinished sentence"),
    ("It is <|fim_prefix|> so.", "special tokens"),
]


@pytest.mark.parametrize("text", HEALTHY)
def test_tables_code_and_mixed_languages_are_healthy(text):
    assert signs(Output(text=text, finish_reason="stop")) == []


@pytest.mark.parametrize(("text", "symptom"), DAMAGED)
def test_each_symptom_is_named(text, symptom):
    assert symptom in [sign.symptom for sign in signs(Output(text=text, finish_reason="stop")) if sign.chance < WEAK]


def test_a_sign_says_where():
    assert signs(Output(text="Fine so far <|pad|> and on"))[0].at == len("Fine so far ")


def test_a_broken_tool_call_counts_unless_the_limit_cut_it():
    call = [{"name": "f", "arguments": '{"x": 1, 1'}]
    assert signs(Output(tool_calls=call, finish_reason="tool_calls"))[0].symptom == "broken tool call"
    assert signs(Output(tool_calls=call, finish_reason="length")) == []


def test_text_past_the_end_token_is_not_judged_under_ignore_eos():
    assert signs(Output(text="All done.<|im_end|><|im_start|>" + "!" * 50, ignore_eos=True)) == []


def test_any_text_gets_signs_that_lie_inside_it():
    draw = random.Random(0)
    alphabet = ["a", " ", "\n", "`", "\0", "\ud83d", "的", "я", "<|x|>", "{", '"', "ab ", "#", "**", "!"]
    for _ in range(1500):
        text = "".join(draw.choice(alphabet) * draw.choice([1, 1, 2, 20]) for _ in range(draw.randrange(20)))
        assert all(0 <= sign.at <= len(text) for sign in signs(Output(text=text, finish_reason="stop")))


def test_tokens_that_were_counted_and_hidden():
    usage = {"completion_tokens": 48}
    assert signs(Output(text="21", usage=usage, finish_reason="length"))[0].symptom == "special tokens"
    usage["completion_tokens_details"] = {"reasoning_tokens": 46}
    assert signs(Output(text="21", usage=usage, finish_reason="length")) == []


def test_a_limit_that_was_not_reached():
    output = Output(text="So far so good", max_tokens=48, usage={"completion_tokens": 4}, finish_reason="length")
    assert signs(output)[0].symptom == "early stop"


def test_soup_that_the_prompt_holds_may_be_repeated():
    soup = "The bees котик的قطung的кот고น้ำ"
    assert signs(Output(text=soup, prompt=f"Repeat this: {soup}")) == []


def test_json_that_nests_without_end():
    assert "broken JSON" in [sign.symptom for sign in signs(Output(text='{"a": ' * 5000, finish_reason="stop"))]
