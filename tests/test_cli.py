import json
import socket
from pathlib import Path

import batchlens as bl
import pytest
from batchlens.case import read_case
from support import MOCK, cli


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("failing: x --port {port}\nconcurency: [2]", "did you mean concurrency"),
        ("failing: x --port {port}\nworkload: {max_token: 3}", "did you mean max_tokens"),
        ("failing: x --port {port}\n  working: y", "line 2"),
        ("failing: x --port {port}\nfailing: y", "appears twice"),
        ("working: x", "needs `failing`"),
        ("- a", "must be a mapping"),
        ("failing: x --port {port} | tee log", "shell operator"),
        ("failing: x --port {port} 'open", "quotation"),
        ("failing: x --port {port}\nconcurrency: [100000]", "from 1 to 4,096"),
        ("failing: x --port {port}\nworkload: {prompts: missing.txt}", "cannot read"),
        ("failing: x --port {port}\nsuspects: [--nope]", "not in the failing setup"),
        ("failing: x --port {port}\nengine: vlm", "did you mean vllm"),
        ("failing: x --port {port}\nbudget: soon", "budget must be"),
        ("failing: x --port {port}\nstart: up", "go together"),
    ],
)
def test_a_bad_case_names_the_cause(content, message):
    Path("case.yaml").write_text(content)
    with pytest.raises(bl.InputError, match=message):
        bl.Investigation("case.yaml")
    assert not Path("runs").exists()


@pytest.mark.parametrize(
    "words", [["investigate", "none.yaml"], ["judge", "none"], ["report", "."], ["check", "ftp://x"], ["frob"]]
)
def test_bad_input_exits_2_with_one_line(words):
    result = cli(*words)
    assert result.returncode == 2 and len(result.stderr.splitlines()) == 1 and not result.stdout


def test_a_dead_url_and_a_wrong_command_are_inconclusive():
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        result = cli("check", f"http://127.0.0.1:{closed.getsockname()[1]}", "--json")
    assert result.returncode == 125 and "nothing answers" in json.loads(result.stdout)["reason"]
    Path("case.yaml").write_text("failing: no-such-program --port {port}")
    result = cli("investigate", "case.yaml")
    assert result.returncode == 125 and (result.stdout + result.stderr).count("cannot run no-such-program") == 1


def test_check_saves_what_judge_reads():
    with bl.launch(f"{MOCK} --causes always") as server:
        checked = cli(
            "check", f"{server.url}/v1/", "--concurrency", "1,2,8", "--prompts", 8, "--save", "o.jsonl", "--json"
        )
    judged = json.loads(cli("judge", "o.jsonl", "--json").stdout)
    assert checked.returncode == 1 and json.loads(checked.stdout)["threshold"] == judged["threshold"] == 8
    texts = [json.loads(line)["text"] for line in Path("o.jsonl").read_text().splitlines()]
    assert [output["corrupt"] for output in judged["outputs"]] == ["!!!!" in text for text in texts]


@pytest.mark.parametrize(
    "content",
    [
        "\ufefffailing: |\r\n  $ A=1 vllm serve M \\\r\n    --x 2 \\\r\n    --y\r\nversion: 0.20\r\n",
        "failing: A=1 vllm serve M \\\n  --x 2 \\\n  --y\nversion: '0.20'",
        "failing: >\n  export A=1\n\n  vllm serve M --x\xa02 --y\nversion: 0.20  # old",
    ],
)
def test_case_files_as_people_save_them(content):
    Path("case.yaml").write_bytes(content.encode())
    case = read_case("case.yaml")
    assert (str(case.failing), case.engine.version) == (
        "A=1 vllm serve M --x 2 --y --host 127.0.0.1 --port {port}",
        "0.20",
    )
