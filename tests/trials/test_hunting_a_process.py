"""The hunt from end to end, over HTTP."""

import json
import subprocess
import sys
from pathlib import Path

import batchlens as bl
import pytest
from support import MOCK, cli, mock_case

CANCELLED = "--trigger cancelled --pace 0.005 --window 2 99 --rate 1 --reads score"


@pytest.mark.slow
def test_a_fault_that_needs_a_hang_up_is_found_shrunk_and_replayed():
    case = mock_case(f"--causes b {CANCELLED}", workload={"max_tokens": 24})
    Path("case.json").write_text(json.dumps(case))
    summary = json.loads(cli("investigate", "case.json", "--out", "run", "--shrink", "--json").stdout)
    assert (summary["trigger"], summary["causes"]) == (["cancelled"], [["--b"]])
    assert "a cancelled request" in Path("run/report.html").read_text()
    assert len(Path("run/traffic.jsonl").read_text().splitlines()) <= 8
    with bl.launch(f"{MOCK} --causes always {CANCELLED}") as server:
        assert cli("check", server.url, "--prompts", "run/traffic.jsonl", "--concurrency", "8").returncode == 1
        assert subprocess.run([sys.executable, "-I", "run/reproduce.py", server.url], check=False).returncode == 1


@pytest.mark.slow
def test_check_hunts_only_when_asked():
    with bl.launch(f"{MOCK} --causes always {CANCELLED}") as server:
        words = ["check", server.url, "--concurrency", "8", "--max-tokens", "24", "--rule-out", "0.1", "--json"]
        gentle, hunted = (json.loads(cli(*words, *more).stdout) for more in ([], ["--hunt"]))
    assert gentle["verdict"] == "healthy" and "cancelled, which nothing asked for" in gentle["reason"]
    assert (hunted["verdict"], hunted["trigger"]) == ("corrupt", ["cancelled"])


@pytest.mark.slow
def test_a_long_step_tells_its_progress(capsys):
    with bl.launch(f"{MOCK} --pace 0.2 --symptom crash --causes always --rate 1") as server:
        bl.sweep(server, [4], max_tokens=64, prompts=1)
    assert "solo run 1 of 1: " in capsys.readouterr().err
