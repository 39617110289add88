import json
import subprocess
import sys
from pathlib import Path

import batchlens as bl
import pytest
from support import TRANSFORMERS, cli

pytestmark = pytest.mark.engine


@pytest.mark.parametrize(("blocks", "verdict", "status"), [(24, "corrupt", 1), (256, "healthy", 0)])
def test_check(blocks, verdict, status):
    with bl.launch(f"{TRANSFORMERS} {blocks}") as server:
        result = cli("check", server.url, "--concurrency", "1,16", "--shapes", "plain", "--json")
    assert (json.loads(result.stdout)["verdict"], result.returncode) == (verdict, status)


def test_investigate_names_the_cache_options_and_its_reproducer_needs_no_kit():
    roomy = f"{TRANSFORMERS} 256".replace("size 16", "size 128").replace("tokens 64", "tokens 256")
    case = {"failing": f"{TRANSFORMERS} 24", "working": roomy, "concurrency": [16]}
    Path("case.json").write_text(json.dumps(case | {"rule_out": 0.1}))
    result = cli("investigate", "case.json", "--json")
    summary = json.loads(result.stdout)
    assert summary["causes"] == [["--cb-block-size", "--cb-num-blocks"]] and summary["symptoms"] == ["early stop"]
    assert "--cb-max-batch-tokens" in summary["cleared"] and "may only move the threshold" in summary["conclusion"][-1]
    assert "showed the fault in 3 of 3 runs" in result.stderr


@pytest.mark.parametrize(("version", "status", "said"), [("5.12.1", 1, "DAMAGED: it stops early"), ("5.13.0", 0, "No")])
def test_the_recorded_reproducer_tells_the_releases_apart(version, status, said):
    script = bl.DATA / "recorded" / "transformers-early-stop" / "reproduce.py"
    with bl.launch(f"{TRANSFORMERS.replace('5.12.1', version)} 24") as server:
        result = subprocess.run([sys.executable, "-I", "-S", script, server.url], capture_output=True, text=True)
    assert result.returncode == status and result.stdout.startswith(said)
