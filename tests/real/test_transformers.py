import json
import subprocess
import sys

import batchlens as bl
import pytest
from support import TRANSFORMERS, cli

pytestmark = pytest.mark.engine


@pytest.mark.parametrize(("blocks", "verdict", "status"), [(24, "corrupt", 1), (256, "healthy", 0)])
def test_check(blocks, verdict, status):
    with bl.launch(f"{TRANSFORMERS} {blocks}") as server:
        result = cli("check", server.url, "--concurrency", "1,16", "--shapes", "plain", "--json")
    assert (json.loads(result.stdout)["verdict"], result.returncode) == (verdict, status)


def test_the_recorded_reproducer_shows_the_bug_without_the_kit():
    script = bl.DATA / "recorded" / "transformers-early-stop" / "reproduce.py"
    with bl.launch(f"{TRANSFORMERS} 24") as server:
        result = subprocess.run([sys.executable, "-I", "-S", script, server.url], capture_output=True, text=True)
    assert result.returncode == 1 and "DAMAGED: it stops early" in result.stdout


def test_investigate_names_the_cache_options():
    summary = json.loads(cli("investigate", bl.DATA / "cases" / "transformers-early-stop.yaml", "--json").stdout)
    assert summary["causes"] == [["--cb-block-size", "--cb-num-blocks"]] and summary["symptoms"] == ["early stop"]
    assert "--cb-max-batch-tokens" in summary["cleared"]
