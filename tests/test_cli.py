import gzip
import json
import os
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
        ("failing: x --port {port}; y --port {port}", "several servers"),
        ("failing: x --port {port} 'open", "quotation"),
        ("failing: x --port {port}\nconcurrency: [100000]", "from 1 to 4,096"),
        ("failing: x --port {port}\nworkload: {prompts: missing.txt}", "cannot read"),
        ("failing: x --port {port}\nsuspects: [--nope]", "not in the failing setup"),
        ("failing: x --port {port}\nengine: vlm", "did you mean vllm"),
        ("failing: x --port {port}\nbudget: soon", "budget must be"),
        ("failing: x --port {port}\nstart: up", "go together"),
        ("failing: x --port {port}\ntimeout: soon", "timeout in case.yaml must be a number"),
        ("failing: x --port {port}\nworkload: {max_tokens: true}", "max_tokens in workload must be a whole number"),
        ("failing: x --port {port}\nslurm: {time: 4h}", "slurm.time must be like"),
        ("failing: {comand: x}", "did you mean command"),
        ("failing:\n  command: x --port {port}\n  env: {CUDA_VISIBLE_DEVICES: 0,1}", "line 3.*put quotes around"),
        ("failing:\n  command: x --port {port}\n  env: {DEVICES: [0, 1]}", "env.DEVICES in a setup must be text"),
        ("failing: [x, --port, {port}]", "put quotes around"),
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


@pytest.mark.parametrize(
    ("time", "minutes"),
    [("4:00:00", 240), ("04:00:00", 240), ("90", 90), ("30:01", 31), ("1-12", 2160), ("1-0:30", 1470)],
)
def test_slurm_gets_its_values_as_written(time, minutes):
    slurm = f"{{time: {time}, account: 0123, qos: off, gpus_per_node: 8, exclusive: True}}"
    Path("case.yaml").write_text(f"failing: x --port {{port}}\nslurm: {slurm}")
    case = read_case("case.yaml")
    expected = {"time": minutes, "account": "0123", "qos": "off", "gpus_per_node": 8, "exclusive": True}
    assert case.launcher.parameters == expected


def test_a_case_may_name_a_referee():
    keys = {"failing": "x --port {port}"}
    assert read_case(keys).referee is None
    assert read_case(keys | {"referee": "http://127.0.0.1:1"}).referee == "http://127.0.0.1:1"


def test_aliases_and_merges_share_values():
    Path("case.yaml").write_text(
        "failing: &base\n  command: x --port {port} {config}\n  config: {size: &size 010}\n  env: &env {A: 8.10}\n"
        "working: {<<: *base, env: {<<: *env, B: *size}}"
    )
    working = read_case("case.yaml").working
    assert (working.config, working.env) == ({"size": 8}, {"A": "8.10", "B": "010"})


def aliases(repeat):
    return "a0: &a0 {x: 1}\n" + "".join(f"a{n}: &a{n} {repeat(f'*a{n - 1}')}\n" for n in range(1, 200))


def nested(depth):
    return "[" * depth + "]" * depth


ENDLESS = {
    "lists.yaml": aliases(lambda alias: f"[{alias}, {alias}]"),
    "merges.yaml": aliases(lambda alias: f"{{<<: [{alias}, {alias}]}}"),
    "chain.yaml": aliases(lambda alias: f"[{alias}]"),
    "cycle.yaml": "a: &a [*a]",
    "deep.yaml": f"a: {nested(1000)}",
    "deep.json": f'{{"a": {nested(5000)}}}',
    "parsable.json": f'{{"a": {nested(600)}}}',
}


@pytest.mark.timeout(20)
@pytest.mark.parametrize("name", ENDLESS)
def test_a_config_without_end_is_refused(name):
    Path(name).write_text(ENDLESS[name])
    with pytest.raises(bl.InputError, match=f"{name}.*(levels deep|aliases repeat)"):
        bl.Investigation({"failing": {"command": "x --port {port} {config}", "config": name}})


def test_deep_json_is_bad_input_wherever_it_is_read():
    Path("deep.jsonl").write_text(f'{{"text": {nested(5000)}}}')
    with pytest.raises(bl.InputError, match="levels deep"):
        bl.judge("deep.jsonl")
    with pytest.raises(bl.InputError, match="levels deep"):
        bl.Investigation({"failing": "x --port {port}", "workload": {"prompts": "deep.jsonl"}})
    assert len(bl.triage("deep.jsonl")) == 0


def test_the_size_limit_holds_for_what_a_gzip_unpacks_to():
    Path("big.txt.gz").write_bytes(gzip.compress(b"a" * 2**24) * 129)
    with pytest.raises(bl.InputError, match="limit of 2 GiB"):
        bl.judge("big.txt.gz")


def test_help_loads_no_heavy_library():
    imports = cli("--help", env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"}).stderr
    assert "batchlens.cli" in imports and "pydantic" not in imports
