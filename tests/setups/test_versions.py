"""What differs between an engine's versions, backends and machines."""

import threading
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import mock_server
import pytest
from batchlens.case import read_case
from batchlens.inputs import InputError
from batchlens.records import Request
from batchlens.servers.address import Server
from batchlens.servers.client import Client
from batchlens.servers.traits import read_traits
from batchlens.setups.options import switchboard
from batchlens.setups.table import named_engine

FRACTION = "trtllm-serve m --kv_cache_free_gpu_memory_fraction 0.6"
REUSE = "kv_cache_config.enable_block_reuse"


def board(command, version=None, config=None, **keys):
    return read_case({"failing": {"command": command, "config": config}, "version": version, **keys}).switchboard()


def names(switches):
    return {option.name for option in switches.options}


@contextmanager
def client_of(engine, handler):
    with mock_server.Server(mock_server.parse(["--port", "0"]), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            yield Client(Server(f"http://127.0.0.1:{server.server_port}"), named_engine(engine))
        finally:
            server.shutdown()


@pytest.mark.parametrize(
    ("command", "version", "pytorch"),
    [
        ("trtllm-serve m", "0.19.0", False),
        ("trtllm-serve m", "1.0.0rc4", False),
        ("trtllm-serve m --backend pytorch", "0.19.0", True),
        ("trtllm-serve m", "1.0.0", True),
        ("trtllm-serve m --backend trt", "1.0.0", False),
        ("trtllm-serve m --backend=tensorrt", "1.2.0", False),
        ("./serve.sh {port}", "0.21.0", True),
    ],
)
def test_only_the_pytorch_backend_gets_its_keys(command, version, pytorch):
    options = names(board(command, version, engine="tensorrt-llm"))
    assert REUSE in options
    assert any(word in name for name in options for word in ("overlap", "graph", "autotuner")) == pytorch


def test_a_new_block_takes_the_flag_that_it_voids():
    assert board(FRACTION, "1.1.0").setup([REUSE]).config["kv_cache_config"]["free_gpu_memory_fraction"] == 0.6
    assert board(FRACTION, "1.2.0").setup([REUSE]).config == {"kv_cache_config": {"enable_block_reuse": False}}


def test_a_flag_that_a_block_voided_stays_void():
    switches = board(FRACTION, "1.0.0", {"kv_cache_config": {"dtype": "fp8"}})
    assert "fraction" not in str(switches.setup(["kv_cache_config.dtype"]))
    assert "fraction" not in switches.setup([REUSE]).config_text()


def test_each_assignment_is_an_option_and_the_others_stay_as_written():
    command = "trtllm-serve m --set speculative_config.decoding_type=MTP --set=stream_interval=4"
    switches = board(command)
    assert {"speculative_config", "stream_interval"} <= names(switches) and "--set" not in names(switches)
    assert str(switches.setup([])).startswith(command)
    assert str(switches.setup(["speculative_config"])).startswith("trtllm-serve m --set=stream_interval=4")


def test_an_assignment_that_switches_a_suspect_off_leaves_nothing_that_needs_it():
    assert "kv_cache_config.enable_partial_reuse" not in names(board(f"trtllm-serve m --set {REUSE}=false"))


def test_assignments_are_compared_with_the_working_setup_one_by_one():
    switches = board("trtllm-serve m --set a=1 --set b.c=2", working="trtllm-serve m --set a=1 --set b.c=3")
    assert names(switches) == {"b.c"} and switches.setup(["b.c"]).config == {"b": {"c": 3}}


@pytest.mark.parametrize(
    ("version", "expected"),
    [
        ("0.4.6.post5", {"SGL_ENABLE_JIT_DEEPGEMM"}),
        ("0.5.9", {"SGLANG_ENABLE_JIT_DEEPGEMM"}),
        ("0.5.10", {"SGLANG_ENABLE_JIT_DEEPGEMM", "--disable-piecewise-cuda-graph"}),
        ("0.5.14", {"SGLANG_ENABLE_JIT_DEEPGEMM", "--disable-prefill-cuda-graph"}),
    ],
)
def test_sglangs_names_by_version(version, expected):
    options = names(board("sglang serve --model-path m", version))
    assert {name for name in options if "JIT" in name or "piecewise" in name or "prefill-cuda" in name} == expected


def test_sglangs_old_variable_overwrites_the_new():
    options = names(board("SGL_ENABLE_JIT_DEEPGEMM=0 sglang serve --model-path m", "0.5.9"))
    assert {name for name in options if "JIT" in name} == {"SGL_ENABLE_JIT_DEEPGEMM"}


@pytest.mark.parametrize("path", ["/server_info", "/get_server_info"])
def test_sglang_is_read_at_either_path(path):
    class Handler(mock_server.Handler):
        def do_GET(self):
            info = {"version": "0.5.4", "disable_radix_cache": False, "max_total_num_tokens": 4096}
            return self.reply(200, info) if self.path == path else super().do_GET()

    with client_of("sglang", Handler) as client:
        assert (client.launch().version, client.traits().cache) == ("0.5.4", 4096)
        assert "disable_radix_cache" in client.launch().effective_config


@pytest.mark.parametrize(
    ("command", "has_gpu", "cuda"),
    [
        ("llama-server -m m.gguf", True, True),
        ("llama-server -m m.gguf -ngl 99", False, False),
        ("llama-server -m m.gguf -dev none", True, False),
        ("CUDA_VISIBLE_DEVICES= llama-server -m m.gguf", True, False),
    ],
)
def test_llamacpp_gets_the_cuda_suspects_unless_it_has_no_gpu(command, has_gpu, cuda):
    case = read_case({"failing": command})
    options = names(switchboard(case.failing, replace(case.engine, has_gpu=has_gpu)))
    assert ("GGML_CUDA_DISABLE_GRAPHS" in options) == cuda


def test_llamacpps_solo_runs_stay_out_of_the_prompt_cache_and_its_bursts_use_it():
    sent = []

    class Handler(mock_server.Handler):
        def refusal(self, body):
            sent.append(body.get("cache_prompt"))

    request = Request(prompt="Say something.", max_tokens=4)
    with client_of("llama.cpp", Handler) as client:
        client.send([request], 1, patience=60)
        client.send([request, request], 2, patience=60, apart=True)
    assert sent == [False, None, None]


def test_a_misspelt_inactive_suspect_is_refused():
    Path("mine.yaml").write_text("name: x\nsuspects: [{name: --graphs}]\ninactive: [{suspects: [--graph]}]")
    with pytest.raises(InputError, match="did you mean --graphs"):
        named_engine("mine.yaml")


def test_ollama_is_placed_by_its_variable_and_capped_by_another():
    case = read_case({"failing": "OLLAMA_HOST=0.0.0.0 OLLAMA_NUM_PARALLEL=4 OLLAMA_CONTEXT_LENGTH=1024 ollama serve"})
    assert (case.failing.command, case.failing.env["OLLAMA_HOST"]) == (("ollama", "serve"), "127.0.0.1:{port}")
    assert "cap" in case.switchboard().fixed["OLLAMA_NUM_PARALLEL"]
    assert read_traits(Server("127.0.0.1:1"), case.engine, [], str(case.failing)).context == 1024
