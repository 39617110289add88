import json
from pathlib import Path

import batchlens as bl
import pytest
import toy_model
from batchlens.folder.saved import read_saved
from batchlens.traffic.prompt_files import read_prompts
from batchlens.traffic.prompts import built_in
from support import TESTS

SAMPLES = TESTS / "samples"


def saved(name, content):
    Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return Path(name)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("p.txt", "\ufeffOne, two\r\n\r\nThree; é\r\n"),
        ("p.jsonl", '\ufeff{"Prompt": "One, two"}\r\n\r\n"Three; é"\r\n'),
        ("p.json", '[\n {"prompt": "One, two"},\n {"prompt": "Three; é"}\n]'),
        ("p.csv", '\ufeffMy prompts\r\n\r\nID; PROMPT \r\n1;One, two\r\n;\r\n2;"Three; é"\r\n'),
        ("p.csv", 'id,prompt\n1,"One, two"\n\n2,Three; é'),
        ("p.csv", "prompt\nOne, two\nThree; é\n"),
        ("p.tsv", "prompt\tid\nOne, two\t1\nThree; é\t2\n"),
    ],
)
def test_prompt_files_as_people_save_them(name, content):
    assert [prompt.text for prompt in read_prompts(saved(name, content))] == ["One, two", "Three; é"]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("p.txt", "é".encode("cp1252"), "not UTF-8"),
        ("p.txt", "hello".encode("utf-16"), "UTF-8"),
        ("p.txt", "\n\n", "no prompts"),
        ("p.csv", "a,b\n1,2", "column named prompt"),
        ("p.csv", "id,prompt\n1,One, two", "line 2: more cells"),
        ("p.csv", "prompt,prompt\na,b", "two columns are named prompt"),
        ("p.csv", "prompt;temperature\na;0,7", "line 2: temperature must be JSON"),
        ("p.json", '["a", {}]', "item 2: no `prompt`"),
        ("p.jsonl", '"a"\n\n{"prompt": }', "line 3: not JSON"),
        ("p.jsonl", '"a"\n{"other": 1}', "line 2: no `prompt`"),
    ],
)
def test_bad_prompt_files_name_the_cause(name, content, message):
    with pytest.raises(bl.InputError, match=message):
        read_prompts(saved(name, content))


def test_built_in_prompts_are_seeded_distinct_and_sized():
    prompts = built_in(32, 5000, seed=1)
    assert prompts == built_in(32, 5000, seed=1) != built_in(32, 5000, seed=2)
    assert len({prompt.marker for prompt in prompts}) == 32
    assert all(3800 < len(prompt.text.split()) < 5000 for prompt in prompts)


@pytest.mark.parametrize(
    "names",
    [
        ["baseten_stream.txt"],
        ["baseten_plain.txt"],
        ["vllm_bench_c1.json", "vllm_bench_c4.json"],
        ["sglang_bench.jsonl"],
    ],
)
def test_the_real_tools_files(names):
    run = bl.judge([SAMPLES / name for name in names])
    assert list(run.outputs.concurrency) == [1] * 6 + [4] * 6
    assert all(text and "choices" not in text and "-----" not in text for text in run.outputs.text)
    assert run.verdict == "inconclusive" and not run.outputs.corrupt.any()


def test_pasted_lines_keep_their_line_breaks():
    pasted = saved("o.txt", "Generated Text: one\n\ntwo\nGenerated Text: None\nGenerated Text: three\n")
    assert [(o.text, bool(o.error)) for o in read_saved(pasted)[0]] == [
        ("one\n\ntwo", False),
        ("", True),
        ("three", False),
    ]


def test_unpaired_groups_expose_answers_that_are_far_too_short():
    healthy = [f"Generated Text: {prompt.text}\n" for prompt in built_in(32, 120, 0)]
    loaded = saved("high.txt", "Generated Text: Okay\n" * 12 + "".join(healthy[:4]))
    run = bl.judge(loaded, solo=saved("low.txt", "".join(healthy[16:])))
    assert run.verdict == "corrupt" and list(run.outputs.corrupt) == [True] * 12 + [False] * 4


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "no outputs"),
        ('{"txt": "a"}', "line 1: `text` is missing"),
        ('{"text": 3}', "`text` cannot be"),
        ('{"text": "a", "logprobs": [1]}', "OpenAI's shape"),
        ('{"max_concurrency": 4}', "--save-detailed"),
    ],
)
def test_bad_saved_files_name_the_cause(content, message):
    with pytest.raises(bl.InputError, match=message):
        read_saved(saved("o.jsonl", content))


def bench_file(concurrency, texts):
    run = {"max_concurrency": concurrency, "generated_texts": texts, "input_lens": [128] * len(texts)}
    return saved(f"c{concurrency}.json", json.dumps(run))


def test_two_benchmark_runs_of_one_seed_are_paired_by_index():
    texts = ["".join(toy_model.chosen(toy_model.generate(index, 60))) for index in range(80)]
    alone, swapped = texts[:40], [texts[index ^ 2 if index % 2 else index] for index in range(40)]
    assert bl.judge([bench_file(1, alone), bench_file(16, alone)]).verdict == "healthy"
    assert bl.judge([bench_file(1, alone), bench_file(16, texts[40:])]).verdict == "inconclusive"  # another seed
    run = bl.judge([bench_file(1, alone), bench_file(16, swapped)])
    assert run.symptoms == ["another request's text"]
    assert list(run.outputs.source.dropna()) == [1 + (index ^ 2) for index in range(1, 40, 2)]
