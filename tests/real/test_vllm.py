import json
from pathlib import Path

import batchlens as bl
import pytest
from batchlens.case import read_case
from support import TRANSFORMERS, VLLM, VLLM_ENV, VLLM_SERVE, cli

pytestmark = pytest.mark.engine


@pytest.fixture(scope="module")
def vllm():
    with bl.launch({"command": VLLM, "env": VLLM_ENV}) as server:
        yield server


def test_check_reads_every_token_of_a_healthy_server(vllm):
    result = cli("check", vllm.url, "--concurrency", "1,16", "--shapes", "plain", "--json")
    assert result.returncode == 0 and "100% of the tokens were read, by scoring" in json.loads(result.stdout)["reason"]


def test_it_referees_transformers(vllm):
    with bl.launch(f"{TRANSFORMERS} 24") as server:
        run = bl.sweep(server.url, [16], shapes=["plain"], referee=vllm.url)
    assert (run.capture.trial.way, run.symptoms) == ("scoring", ["early stop"])
    assert (run.outputs.query("not corrupt").margin.fillna(0) < 0.1).mean() > 0.8


def test_text_that_is_cut_into_tokens_afresh_has_no_false_margins(vllm):
    prompts = ["Write a list of five fruits, with emoji.", "Write a short Python function that adds two numbers."]
    bl.sweep(vllm.url, [2], prompts=prompts, shapes=["plain"], rule_out=0.5, max_tokens=24, save="saved.jsonl")
    run = bl.judge("saved.jsonl", referee=vllm.url)
    assert len(run.capture.readings) > 12 and not any(reading.expected for reading in run.capture.readings.values())


@pytest.fixture
def in_the_shell(monkeypatch):
    """In a case these variables would be options, and some of their toggles take minutes on a CPU."""
    for name, value in VLLM_ENV.items():
        monkeypatch.setenv(name, value)


def test_a_slip_behind_a_flag_that_no_table_lists_is_named(in_the_shell, monkeypatch):
    monkeypatch.setenv("PLANTED_SLIP", "1")
    case = {"failing": f"{VLLM} --scheduling-policy priority", "concurrency": [1, 2, 8], "rule_out": 0.1}
    Path("case.json").write_text(json.dumps(case | {"workload": {"prompts": 8, "max_tokens": 32}}))
    result = cli("investigate", "case.json", "--json")
    summary = json.loads(result.stdout)
    assert (summary["causes"], summary["search"]) == ([["--scheduling-policy"]], "complete")
    assert (summary["threshold"], summary["symptoms"]) == (8, ["wrong tokens"])
    # vLLM has no async scheduling on a CPU.
    assert "--async-scheduling" not in summary["cleared"] and "--enable-prefix-caching" in summary["cleared"]
    assert (
        "not emptied" not in result.stderr
        and "GET /metrics" not in Path("runs/case/trials/0001/server.log").read_text()
    )


def test_toggles_start_from_a_config_file(in_the_shell):
    config = {"max-model-len": 4096, "max-num-batched-tokens": 512, "enforce-eager": True, "dtype": "float32"}
    config |= {"enable-prefix-caching": True, "block-size": 64, "enable-auto-tool-choice": True}
    config |= {"tool-call-parser": "hermes", "speculative-config": {"method": "ngram", "num_speculative_tokens": 2}}
    board = read_case({"failing": {"command": VLLM_SERVE, "config": config}}).switchboard()
    setup = board.setup([option.name for option in board.options if option.weight >= 1 and option.name != "dtype"])
    with bl.launch({"command": list(setup.command), "config": dict(setup.config)}) as server:
        shown = server.call("/server_info?config_format=json", timeout=60).json()["vllm_config"]
    assert not shown["scheduler_config"]["enable_chunked_prefill"] and not shown["speculative_config"]
    assert not shown["cache_config"]["enable_prefix_caching"] and shown["cache_config"]["block_size"] != 64
