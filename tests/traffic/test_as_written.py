"""Whatever a user writes reaches a launched server unchanged. The inputs are random, from fixed seeds."""

import csv
import gzip
import io
import json
import random
import shlex
import subprocess
import sys
from pathlib import Path

import batchlens as bl
import pytest
import yaml
from support import TESTS, journal

SERVER = f"{shlex.join([sys.executable, str(TESTS / 'recording_server.py')])} {{port}} journal.jsonl"
# Each is valid YAML without quotes, and most look like something other than text.
LOOKALIKES = "8.10 OFF on No 010 0x1F 1_000 1e-05 1e5 .5 +1 4:00:00 2024-01-01 True false null .inf 0,1 7 a=b".split()
AWKWARD = ["$HOME", "${HOME}", "~", "~/x", "a b", "it's", '"', "\\", "\\n", " # ", "|", ";", "é\xa0😀", "\n", "\t", ","]
FIELDS = {
    "model": ["base", "3.10"],
    "repetition_penalty": [1.1, 2],
    "min_p": [1e-05],
    "max_tokens": [5, 200],
    "ignore_eos": [False],
    "stop": ["010", ["a", "b,c"]],
    "tools": [[{"type": "function", "function": {"name": "f", "description": "é, 'x'"}}]],
}


def text(draw, words):
    return " ".join(draw.choices(LOOKALIKES + AWKWARD, k=words))


def value(draw, depth=2):
    if depth and draw.random() < 0.4:
        items = [value(draw, depth - 1) for _ in range(3)]
        return draw.choice([items, dict(zip(draw.sample(LOOKALIKES, 3), items, strict=True))])
    return draw.choice([1e-05, 2.5e20, 1e16, 0.9, -3, True, None, text(draw, 1), text(draw, 3)])


def launched(log, case):
    """What the server saw when it started, in a sweep of this case file."""
    Path("case.yaml").write_text(f"{case}\nconcurrency: [2]\nshapes: [plain]\nrule_out: 0.5\n", "utf-8")
    bl.Investigation("case.yaml", progress=False).sweep()
    return journal(log, "words")[0]


def shell_word(draw):
    forms = [
        lambda: shlex.quote(text(draw, 2)),
        lambda: '"' + "".join("\\" * (c in '\\"$') + c for c in text(draw, 2)) + '"',
        lambda: draw.choice(['"$OUTER"', '"${OUTER}"', '"a $OUTER b"', "\\$OUTER", "'$'OUTER", "''"]),
        lambda: draw.choice(LOOKALIKES),
    ]
    return draw.choice(["", "", "", "~/"]) + "".join(draw.choice(forms)() for _ in range(draw.randint(1, 3)))


@pytest.mark.parametrize("seed", range(2))
def test_a_command_gives_the_words_and_variables_that_a_shell_would(seed, log, monkeypatch):
    monkeypatch.setenv("OUTER", "from outside")
    draw = random.Random(seed)
    variables, words = ([shell_word(draw) for _ in range(100)] for _ in range(2))
    assignments = " ".join(f"GIVEN_{index}={word}" for index, word in enumerate(variables))
    show = shlex.join([sys.executable, "-c", "import json, sys; print(json.dumps(sys.argv[1:]))"])
    expected = json.loads(subprocess.check_output(["sh", "-c", " ".join([show, *variables, *words])]))

    seen = launched(log, yaml.safe_dump({"failing": f"{assignments} {SERVER} {' '.join(words)}"}))
    assert seen["words"] == expected[100:]
    assert seen["env"] == {f"GIVEN_{index}": word for index, word in enumerate(expected[:100])}


def test_unquoted_yaml_values_keep_their_spelling(log):
    variables = {f"GIVEN_{index}": word for index, word in enumerate(LOOKALIKES)}
    lines = ["failing:", "  env:", *(f"    {name}: {word}" for name, word in variables.items()), "  command:"]
    lines += [f"    - {word}" for word in [*map(json.dumps, shlex.split(SERVER)), *LOOKALIKES]]
    prompts = [word for word in LOOKALIKES if word != "null"]
    lines += ["workload:", "  request: {min_p: 1e-05, model: 3.10, stop: [no, 010], ignore_eos: no}", "  prompts:"]
    lines += [f"    - {word}" for word in prompts]

    seen = launched(log, "\n".join(lines))
    assert (seen["words"], seen["env"]) == (LOOKALIKES, variables)
    bodies = [entry["body"] for entry in journal(log, "body")]
    assert {body["messages"][0]["content"] for body in bodies} == set(prompts)
    request = {"min_p": 1e-05, "model": "3.10", "stop": ["no", "010"], "ignore_eos": False}
    assert all(body == body | request for body in bodies)


@pytest.mark.parametrize(
    ("name", "write", "read"),
    [
        ("c.json", lambda config: json.dumps(config, indent="\t"), json.loads),
        ("c.yaml", yaml.safe_dump, yaml.safe_load),
    ],
)
def test_a_config_file_keeps_its_values(name, write, read, log):
    draw = random.Random(name)
    config = {f"key{index}": value(draw) for index in range(100)}
    if name == "c.yaml":  # written bare, this text is a number to every other reader of YAML
        config = json.loads(json.dumps(config).replace('"1e-05"', '"1e-5x"'))
    Path(name).write_text(write(config | {"port": "{port}", "url": "http://127.0.0.1:{port}"}))

    seen = read(
        launched(log, yaml.safe_dump({"failing": {"command": f"{SERVER} {{config}}", "config": name}}))["config"]
    )
    assert {key: seen[key] for key in config} == config
    assert isinstance(seen["port"], int) and seen["url"] == f"http://127.0.0.1:{seen['port']}"


def as_json_lines(rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


def as_csv(rows):
    file = io.StringIO()
    writer = csv.DictWriter(file, list(dict.fromkeys(name for row in rows for name in row)), quoting=csv.QUOTE_ALL)
    writer.writeheader()
    writer.writerows({k: v if isinstance(v, str) else json.dumps(v) for k, v in row.items()} for row in rows)
    return file.getvalue()


@pytest.mark.parametrize(
    ("name", "write"), [("p.jsonl", as_json_lines), ("p.json.gz", json.dumps), ("p.csv", as_csv), ("p.csv.gz", as_csv)]
)
def test_every_row_is_sent_with_its_own_fields_alone_and_under_load(name, write, log):
    draw, rows, expected = random.Random(name), [], []
    for words in range(20, 40):
        prompt = f"{draw.choice(['', ' '])}Row {text(draw, words)}"
        fields = {field: draw.choice(values) for field, values in FIELDS.items() if draw.random() < 0.4}
        system = {"system": f"Be {text(draw, 2)}"} if draw.random() < 0.3 else {}
        rows.append({"id": words, "category": "question", "prompt": prompt, "output": "x", **system, **fields})
        messages = [{"role": role, "content": content} for role, content in (system | {"user": prompt}).items()]
        expected.append({"messages": messages, "temperature": 0, "max_tokens": 48, "min_p": 0.5} | fields)
    content = write(rows).encode()
    Path(name).write_bytes(gzip.compress(content) if name.endswith(".gz") else content)

    workload = {"prompts": name, "request": {"min_p": 0.5}}
    launched(log, yaml.safe_dump({"failing": SERVER, "workload": workload, "logprobs": False}))
    bodies = [entry["body"] for entry in journal(log, "body")]
    bodies = [body for body in bodies if body["messages"][-1]["role"] != "assistant"]  # those are the self-test
    sent = [
        {key: body[key] for key in body if key not in ("stream", "stream_options", "cache_salt")} for body in bodies
    ]
    assert [body for body in sent if body not in expected] == []
    assert all(sent.count(body) >= 2 for body in expected)


def test_one_text_for_two_models_is_judged_by_the_solo_run_of_each():
    rows = [{"prompt": f"Question {number}", "model": model} for number in range(4) for model in ("base", "adapter")]
    with bl.launch(SERVER) as server:
        run = bl.sweep(server, [2], prompts=rows, shapes=["plain"], rule_out=0.5, progress=False)
    assert len(set(run.outputs.text)) == 8
    assert set(run.outputs.label) == {"same"}
