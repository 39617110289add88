import json
import shlex
from pathlib import Path

import batchlens as bl
import pytest
from batchlens.masking import Redactor
from support import mock_case

NESTED = json.dumps({"extra": {"password": "hunter2"}}, separators=(",", ":"))


@pytest.mark.parametrize(
    "text",
    [
        f"--kv-transfer-config {shlex.quote(NESTED)}",
        json.dumps(["--kv-transfer-config", NESTED]),
        repr(["--admin-api-key", "hunter2", "--a"]),
        "Namespace(api_key=['hunter2'], port=1)",
        "api_key: hunter2",
        "redis://me:hunter2@host",
    ],
)
def test_a_key_is_masked_however_it_is_printed(text):
    assert Redactor().text(text).replace("me:", "") == text.replace("me:", "").replace("hunter2", "REDACTED")


@pytest.mark.parametrize(
    "words", [["--fusion-pass", "on"], ["--max-prefill-token", "8192"], ["--per_token", "--a"], ["--max-token=8"]]
)
def test_a_setting_whose_name_ends_like_a_secret_is_kept(words):
    assert Redactor(words).value(words) == words and Redactor().text(" ".join(words)) == " ".join(words)


@pytest.mark.parametrize("name", ["--api-key", "--db-pass", "--admin-token", "DB_PASS"])
def test_a_numeric_key_is_still_a_key(name):
    assert Redactor().value({name: "1234"}) == {name: "REDACTED"}
    assert Redactor().text(f"--max-len 8 {name}=1234") == f"--max-len 8 {name}=REDACTED"


def test_a_key_that_holds_a_quote_is_masked_whole():
    assert Redactor().text(json.dumps({"api_key": 'hun"ter2'})) == '{"api_key": "REDACTED"}'


@pytest.mark.parametrize("prefix", ["nvapi-", "ghp_", "github_pat_", "hf_", "sk-", "sk-proj-"])
def test_a_key_is_known_by_its_shape(prefix):
    key = prefix + "aB3dE5fG7h" * 4
    run = bl.judge([{"text": f"Use {key}.", "prompt": f"my key:\n{key}"}, {"error": f"refused ({key})"}])
    said, refused = run.capture.outputs
    assert (said.text, said.prompt, refused.error) == ("Use REDACTED.", "my key:\nREDACTED", "refused (REDACTED)")


@pytest.mark.parametrize("name", ["hf_Meta-Llama-3-8B-Instruct", "task-Qwen3-235B-A22B-Thinking-2507"])
def test_a_models_name_is_no_key(name):
    assert name in bl.Investigation(mock_case(f"--model {name}")).setup()


@pytest.mark.parametrize(
    "line", ["HF_TOKEN_RO=hunter2", "Cookie: id=hunter2; b=hunter2", "Name=a;AccountKey=hunter2;", "CACHE_PASS=hunter2"]
)
def test_other_credentials_are_masked(line):
    assert "hunter2" not in bl.judge([{"error": line}]).capture.outputs[0].error


def test_only_sure_credentials_are_kept_from_toggling():
    flags = "--stop-token 128009 --fusion-pass aggressive --odd-pass hunter2 --admin-token hunter2 --api-key hunter2"
    case = bl.Investigation(mock_case("", flags))
    assert case.trials.names == ["--stop-token", "--fusion-pass", "--odd-pass"]
    assert "--stop-token 128009 --fusion-pass aggressive" in case.setup() and "hunter2" not in case.setup()


def test_a_password_that_is_a_word_leaves_prompts_and_commands_alone(monkeypatch):
    monkeypatch.setenv("POSTGRES_PASSWORD", "postgres")
    workload = {"prompts": [f"Tune postgres, part {n}." for n in range(8)], "request": {"password": "swordfish"}}
    case = bl.Investigation(mock_case("--causes always --store postgres", workload=workload), "run")
    assert "postgres" in case.sweep().capture.outputs[0].prompt and "--store postgres" in case.setup()
    assert "postgres" not in case.sweep().capture.log
    case.report()
    script = Path("run/reproduce.py").read_text()
    assert "Tune postgres, part 3." in script and "swordfish" not in script


@pytest.mark.parametrize(
    "text",
    ["sshpass -p hunter2 ssh box", "curl -s -u me:hunter2 box/start", '{"api_key": ["first-key", "hunter2"], "n": 1}'],
)
def test_keys_in_a_start_line_or_a_list(text):
    assert "hunter2" not in Redactor().text(text)


def test_a_key_that_is_a_name_in_the_config_is_masked_and_no_option():
    key = "sk-madeup0123456789abcdef"
    case = bl.Investigation({"failing": {"command": "vllm serve m", "config": {"tenants": {key: "team-a"}}}}, "run")
    case.enter("corrupt")
    stored = "".join(path.read_text() for path in case.folder.rglob("*.json"))
    assert key not in stored + repr(case.options) + case.setup()
