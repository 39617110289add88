import json
from pathlib import Path

import batchlens as bl
import pytest
from support import SLIPPING_VLLM, TRANSFORMERS, VLLM, cli

pytestmark = pytest.mark.engine


@pytest.fixture(scope="module")
def vllm():
    with bl.launch(VLLM) as server:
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


def test_investigate_names_the_option_behind_a_planted_slip():
    case = {"failing": SLIPPING_VLLM, "concurrency": [1, 2, 8], "workload": {"prompts": 8, "max_tokens": 32}}
    suspects = ["--enable-prefix-caching", "--async-scheduling", "--enable-chunked-prefill", "VLLM_USE_DEEP_GEMM"]
    Path("case.json").write_text(json.dumps(case | {"rule_out": 0.1, "suspects": suspects}))
    summary = json.loads(cli("investigate", "case.json", "--json").stdout)
    assert (summary["causes"], summary["search"]) == ([["--enable-prefix-caching"]], "complete")
    assert (summary["threshold"], summary["symptoms"]) == (8, ["wrong tokens"])
