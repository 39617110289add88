import json
from pathlib import Path

import batchlens as bl
import pytest
from support import PRACTICE, cli

pytestmark = pytest.mark.engine


def test_the_demo_finds_both_planted_causes():
    result = cli("demo", "--json")
    summary = json.loads(result.stdout)
    assert summary["causes"] == [["--chunked-prefill"], ["--overlap-scheduler", "--graph-padding"]]
    assert summary["threshold"] == 4 and Path(summary["report"]).exists() and "PLANTED" in result.stderr


def test_the_quantised_cache_only_drifts():
    with bl.launch(f"{PRACTICE} --kv-cache-dtype int8") as server:
        run = bl.sweep(server.url, [16], max_tokens=24, shapes=["plain"])
    assert run.verdict == "healthy" and (run.outputs.label == "drift").any()
