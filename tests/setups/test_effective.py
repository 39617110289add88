"""What the engine says that it really runs. As in vLLM, speculation rules out async scheduling."""

import sys
from pathlib import Path

import batchlens as bl
import pytest
from support import TESTS

SERVER = """
import json, os, sys
import mock_server

flags = sys.argv[3:]
speculates = "--speculative-config" in flags
is_async = not speculates and ("--no-async-scheduling" not in flags or "DEAF" in os.environ)
shown = {"async_scheduling": is_async, "speculative_config": {} if speculates else None, "hf_token": "s3cret-012345"}


class Handler(mock_server.Handler):
    def log_message(self, form, *values):
        print(form % values, flush=True)

    def do_GET(self):
        if self.path == "/server_info?config_format=json" and os.environ["VLLM_SERVER_DEV_MODE"] == "1":
            return self.reply(200, {"vllm_config": shown})
        return self.reply(200, "vllm:num_requests_running 8") if self.path == "/metrics" else super().do_GET()


mock_server.serve(mock_server.parse([*flags, "--causes", "speculative-config", "--gather", "0.01"]), Handler)
"""


def investigation(before="", **keys):
    Path("vllm").write_text(f"#!{sys.executable}\nimport sys\nsys.path.append({str(TESTS)!r})\n{SERVER}")
    Path("vllm").chmod(0o755)
    case = {"failing": f"{before} ./vllm serve m --speculative-config '{{}}'", "concurrency": [8], "rule_out": 0.2}
    return bl.Investigation(case | {"suspects": ["--speculative-config", "--async-scheduling"]} | keys, "run")


def test_an_option_that_was_never_on_is_kept_off_and_not_cleared():
    case = investigation()
    found = case.isolate()
    assert (found.causes, found.cleared) == ([["--speculative-config"]], [])
    assert "reports it as off" in case.options.fixed["--async-scheduling"]
    assert "+  --no-async-scheduling" in found.findings.fix_diff() and "kept it so" in repr(found)
    assert bl.Investigation("run").conclusion().causes == found.causes
    with pytest.raises(bl.InputError, match="reports it as off"):
        case.toggle("async-scheduling")


def test_an_option_that_comes_on_makes_the_trial_unresolved(monkeypatch):
    monkeypatch.setenv("DEAF", "1")
    [*_, row] = investigation().toggle("speculative-config").rows
    assert row["outcome"] == "unresolved" and "--async-scheduling came on" in row["reason"]


def test_the_config_is_kept_without_keys_and_the_log_without_the_kits_polls():
    capture = investigation().sweep().capture
    assert '"async_scheduling": false' in capture.effective_config and "s3cret" not in capture.effective_config
    assert "POST /v1/chat" in capture.log and "GET /metrics" not in capture.log and "GET /health" not in capture.log


def test_a_refused_cache_reset_is_told_once(capsys):
    investigation("VLLM_SERVER_DEV_MODE=0", concurrency=[2, 4, 8]).sweep()
    assert capsys.readouterr().err.count("/reset_prefix_cache answered 404") == 1


@pytest.mark.parametrize(("gpus", "is_option"), [("none found", False), ("8 x H100", True)])
def test_gpu_suspects_go_once_the_machine_has_shown_none(monkeypatch, gpus, is_option):
    monkeypatch.setattr("batchlens.servers.launch.this_machine", lambda: {"GPUs": gpus})
    case = investigation(suspects=None)
    case.sweep()
    assert ("VLLM_USE_DEEP_GEMM" in [option.name for option in case.board.options]) == is_option
