import json
import sys
from pathlib import Path

import batchlens as bl
import pytest
import yaml
from support import MOCK, TESTS, journal

THREADS = bl.DATA / "threads"
CASE = yaml.safe_load((bl.DATA / "cases" / "trtllm-4037.yaml").read_text())
REPORTED = CASE["failing"]["config"]
REST = {key: value for key, value in REPORTED.items() if key != "pytorch_backend_config"}
FLAT = {"disable_overlap_scheduler": False, "use_cuda_graph": True, "cuda_graph_padding_enabled": True}
GROUPED = (
    REST | {"cuda_graph_config": {"enable_padding": True}},
    ["disable_overlap_scheduler", "cuda_graph_config", "cuda_graph_config.enable_padding"],
)
# Each dialect's config, and its names for overlap, graphs and padding.
DIALECTS = {
    "0.19.0": (REPORTED, [f"pytorch_backend_config.{k}" for k in ("enable_overlap_scheduler", *list(FLAT)[1:])]),
    "0.20.0": (REST | {"pytorch_backend_config": FLAT}, [f"pytorch_backend_config.{key}" for key in FLAT]),
    "0.21.0": (REST | FLAT, list(FLAT)),
    "1.1.0": GROUPED,
    "1.3.0rc3": GROUPED,
}


def stand_in_case(
    version, config=None, flags="--extra_llm_api_options options.yaml", backend="pytorch", keys=None, **env
):
    program = Path("trtllm-serve").absolute()
    # In the case's own `env`, the stand-in's variables would be options.
    env |= {"STAND_IN_VERSION": version}
    prelude = f"import os, sys\nos.environ.update({env})\nsys.path += {[str(TESTS), str(TESTS / 'setups')]}"
    program.write_text(f"#!{sys.executable}\n{prelude}\nimport trtllm_stand_in\ntrtllm_stand_in.main()")
    program.chmod(0o755)
    Path("options.yaml").write_text("# mine\n" + yaml.safe_dump(config or DIALECTS[version][0]))
    command = f"nice -n 1 {program.parent}/{CASE['failing']['command'].strip()} {flags}"
    command = command.replace("--backend pytorch", f"--backend {backend}" if backend else "")
    return bl.Investigation({"failing": command, "concurrency": [16], "rule_out": 0.1, **(keys or {})}, "run")


@pytest.mark.parametrize("version", DIALECTS)
def test_every_toggle_of_the_reported_setup_is_valid_in_each_dialect(version):
    case, (overlap, graphs, padding) = stand_in_case(version), DIALECTS[version][1]
    table = case.toggle_each()
    assert {overlap, graphs, padding, "speculative_config", "kv_cache_config.enable_block_reuse"} <= set(table.names)
    assert "unresolved" not in table.outcomes
    assert [trial.off for trial in table.trials if trial.outcome == "clean"] == [
        [overlap],
        [graphs, padding],
        [padding],
    ]
    assert Path("options.yaml").read_text().startswith("# mine")


def test_an_investigation_finds_both_causes_and_never_asks_mtp_for_logprobs():
    conclusion = stand_in_case("0.19.0", REPORTED | {"enable_chunked_prefill": True}).isolate()
    overlap, _, padding = DIALECTS["0.19.0"][1]
    assert conclusion.causes == [["enable_chunked_prefill"], [overlap, padding]]


@pytest.mark.parametrize("method", ["Eagle", "NGram", None])
def test_logprobs_are_asked_for_only_without_speculation(method, log):
    config = {"speculative_config": {"decoding_type": method} if method else None}
    assert stand_in_case("1.3.0rc3", config, STAND_IN_JOURNAL=str(log)).sweep().verdict == "healthy"
    assert any("logprobs" in request["fields"] for request in journal(log, "fields")) == (method is None)


@pytest.mark.parametrize(
    ("version", "backend", "method", "accepted"),
    [
        ("0.19.0", "pytorch", None, set()),
        ("1.0.0", "pytorch", None, set()),
        ("1.1.0", "pytorch", None, {"top_logprobs", "cache_salt"}),
        ("1.1.0", "pytorch", "MTP", {"cache_salt"}),
        ("1.1.0", "trt", None, {"cache_salt"}),
    ],
)
def test_solo_runs_keep_whatever_a_version_accepts(version, backend, method, accepted, log):
    config = {"speculative_config": {"decoding_type": method} if method else None}
    case = stand_in_case(version, config, backend=backend, keys={"shapes": ["plain"]}, STAND_IN_JOURNAL=str(log))
    assert case.sweep().verdict == "healthy"
    fields = {field for request in journal(log, "fields") for field in request["fields"]}
    assert fields & {"top_logprobs", "cache_salt"} == accepted


def test_switching_block_reuse_off_keeps_the_memory_fraction():
    flags = "--kv_cache_free_gpu_memory_fraction 0.6 --extra_llm_api_options options.yaml"
    case = stand_in_case("0.21.0", FLAT, flags, STAND_IN_MEMORY="0.7")
    assert case.toggle("enable_block_reuse").outcomes == ["corrupt", "corrupt"]


def test_a_toggle_is_not_overridden_by_set():
    flags = "--set disable_overlap_scheduler=false --set cuda_graph_config.enable_padding=true"
    case = stand_in_case("1.4.0", {"print_iter_log": False}, flags)
    assert case.sweep().verdict == "corrupt"
    for name in ("disable_overlap_scheduler", "cuda_graph_config"):
        assert case.toggle(name).trials[-1].outcome == "clean"


def test_a_pytorch_key_on_the_tensorrt_backend_gets_its_own_remedy():
    run = stand_in_case("1.0.0rc4", {"disable_overlap_scheduler": True}, backend=None).sweep()
    assert "TensorRT backend" in repr(run) and "--backend pytorch" in repr(run)


def test_a_command_without_a_config_file_is_given_one_to_toggle_with():
    table = stand_in_case("1.3.0rc3", flags="--enable_chunked_prefill").toggle_each()
    assert "disable_overlap_scheduler" in table.names and "unresolved" not in table.outcomes
    assert [trial.off for trial in table.trials if trial.outcome == "clean"] == [["--enable_chunked_prefill"]]


def test_a_config_that_only_the_working_setup_has_reaches_the_server():
    working = {"command": "trtllm-serve m", "config": {"disable_overlap_scheduler": True}}
    case = bl.Investigation({"failing": "trtllm-serve m", "working": working})
    assert case.setup("disable_overlap_scheduler").count("--extra_llm_api_options {config}") == 1


@pytest.mark.parametrize("name", ["server.log", "pasted.txt"])
def test_a_log_whose_lines_start_like_keys_is_no_config(name):
    Path(name).write_text("ggml_cuda_init: found 1 CUDA devices:\nalloc_buffer: device 0: cudaMalloc failed: no memory")
    assert [finding.cause for finding in bl.triage(name)] == ["The GPU ran out of memory."]


@pytest.mark.parametrize("version", ["0.20.0", "1.1.0", "1.3.0rc3"])
def test_an_ignored_toggle_is_unresolved(version):
    trial = stand_in_case(version, STAND_IN_IGNORES_OVERLAP="1").toggle("disable_overlap_scheduler").trials[-1]
    assert trial.outcome == "unresolved" and "stayed on" in trial.verdict.detail


def test_padding_off_pins_the_captured_sizes():
    assert "batch_sizes" in stand_in_case("1.3.0rc3").setup("enable_padding")


def test_the_first_yaml_of_4037():
    command, options = THREADS / "4037-first-command.txt", THREADS / "4037-first-options.yaml"
    [broken] = bl.triage(command, options)
    assert "line 5" in broken.cause and "indentation" in broken.cause
    for indent in ("", "  "):
        Path("mended.yaml").write_text(options.read_text().replace("    enable_chunked", f"{indent}enable_chunked"))
        found = repr(bl.triage(command, "mended.yaml", version="0.19.0"))
        assert "Write it as kv_cache_config.enable_block_reuse" in found and "MLA" in found
        assert ("Write it as enable_chunked_prefill" in found) == bool(indent)


def test_old_keys_on_a_new_version():
    Path("options.yaml").write_text(yaml.safe_dump(REPORTED))
    found = repr(bl.triage("options.yaml", version="1.2.0"))
    assert "disable_overlap_scheduler, with the opposite value" in found and "cuda_graph_config.enable_padding" in found


def test_a_sweep_beyond_the_engines_limits():
    findings = bl.Investigation(CASE | {"concurrency": [256], "workload": {"input_tokens": 12000}}).preflight()
    assert all(limit in repr(findings) for limit in ("--max_batch_size 128", "--max_seq_len 11000", "--max_num_tokens"))


def test_1072_from_the_log_alone():
    [finding] = bl.triage(THREADS / "1072-errors.log")
    assert "Batch size 64" in finding.cause and "--max_batch_size" in finding.remedy
    assert "2309" not in finding.cause + finding.remedy


def test_1072_before_running():
    batch, output = bl.triage(THREADS / "1072-build.txt", version="0.7.1")
    assert "--max_batch_size 64" in batch.cause and "v0.7.1's default of 8" in batch.cause
    assert "--max_output_len 2048" in output.cause and "default of 512" in output.cause
    Path("build.txt").write_text(batch.remedy.removeprefix("Rebuild with: "))
    assert bl.triage("build.txt", version="0.7.1", grid="64:128,128 64:2048,2048") == []


@pytest.mark.parametrize("layout", ["builder_config", "build_config"])
def test_a_grid_against_a_built_engine(layout):
    Path("config.json").write_text(
        json.dumps({layout: {"max_batch_size": 64, "max_input_len": 1024, "max_seq_len": None}})
    )
    [finding] = bl.triage("config.json", grid="64:128,128 64:2048,128")
    assert "--max_input_len 2048" in finding.remedy and "64:128,128" not in finding.cause


@pytest.mark.parametrize(
    ("version", "flags", "limits"),
    [("0.10.0", "", True), ("0.11.0", "", False), (None, "", False), (None, "--context_fmha disable", True)],
)
def test_max_input_len_limits_only_old_or_unpacked_builds(version, flags, limits):
    Path("build.txt").write_text(f"trtllm-build --checkpoint_dir c --max_input_len 512 {flags}")
    plugins = {"remove_input_padding": True, "context_fmha": not flags}
    built = {"version": version, "build_config": {"max_batch_size": 8, "max_input_len": 512, "plugin_config": plugins}}
    Path("config.json").write_text(json.dumps(built))
    for name in ("build.txt", "config.json"):
        assert ("--max_input_len 2048" in repr(bl.triage(name, version=version, grid="1:2048,8"))) == limits


def test_a_grid_runs_with_a_benchmark_command_and_on_a_server():
    Path("bench.sh").write_text(
        f'[ "$2" -gt 8 ] && cat {THREADS}/1072-errors.log && exit 1\n'
        '[ "$2" -gt 4 ] && echo "[BENCHMARK] latency(ms) N/A tokensPerSec N/A" && exit\n'
        'echo "[BENCHMARK] batch_size $2 latency(ms) 12.5 tokensPerSec 80.0"'
    )
    fits, memory, profile = bl.grid("1:8,8 8:8,8 64:128,128", command="sh bench.sh").rows
    assert (fits["latency_ms"], fits["tokens_per_second"], memory["failure"]) == (12.5, 80, "out of memory")
    assert "Batch size 64" in profile["failure"]
    with bl.launch(f"{MOCK} --causes always --symptom 500 --rate 1") as server:
        small, large = bl.grid("2:64,8 8:64,8", url=server.url).rows
    assert small["tokens_per_second"] > 0 and "HTTP 500" in large["failure"]
