"""With neither `working` nor `suspects`, what the user wrote is a suspect."""

import batchlens as bl
import pytest
from batchlens.case import read_case
from batchlens.setups import fixed
from batchlens.setups.written import CAUTIOUS_WEIGHT, WEIGHT
from simulation import World
from support import TRANSFORMERS, VLLM, VLLM_ENV

SPECULATION = """--speculative-config '{"method": "mtp"}'"""


def board(failing, **keys):
    return read_case({"failing": failing, **keys}).switchboard()


def written(switchboard):
    return [option.name for option in switchboard.options if option.weight in (WEIGHT, CAUTIOUS_WEIGHT)]


def all_off(switchboard):
    return switchboard.setup([option.name for option in switchboard.options])


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("VLLM_X=1 vllm serve M -q awq -pp 2 --no-async-scheduling", ["-q", "-pp", "--no-async-scheduling", "VLLM_X"]),
        ("omlx serve --model-dir ~/models --port 8000 --mtp", ["--mtp"]),
        ("some-engine serve org/m --port 1 --tp 2 --reasoning-parser qwen3", ["--tp", "--reasoning-parser"]),
        ("llama-server -hf org/m -ngl 99 -t 4 -np 8 -fa off --jinja --temp 0.6", ["-fa", "--jinja", "--temp"]),
        ("vllm serve M --chat-template my/chat.jinja --cpu-offload-gb 8 --seed 1", ["--chat-template", "--seed"]),
        ("docker run --shm-size 1g -p 8000:80 image --fast", ["--fast"]),
        ("apptainer run --net image.sif serve --port {port} --fast", []),
        ("x --port {port} --fast-path --log-path x.log", ["--fast-path"]),
        (f"{TRANSFORMERS} 256", ["--dtype"]),
    ],
)
def test_what_the_user_wrote_is_an_option(command, expected):
    assert written(board(command)) == expected


@pytest.mark.parametrize(
    ("setting", "reason"),
    [
        ("--model org/m", fixed.MODEL),
        ("--tokenizer org/t", fixed.MODEL),
        ("--served-model-name mine", fixed.MODEL),
        ("--listen lo", fixed.ADDRESS),
        ("--local-only", fixed.ADDRESS),
        ("-H 127.0.0.1", fixed.ADDRESS),
        ("""--server '{"on": "localhost"}'""", fixed.ADDRESS),
        ("GLOO_SOCKET_IFNAME=lo", fixed.ADDRESS),
        ("--api-key $KEY", fixed.KEY),
        ("HF_TOKEN=abc", fixed.KEY),
        ("--require-auth", fixed.KEY),
        ("""--extra '{"api_key": "abc"}'""", fixed.KEY),
        ("--max-num-seqs 8", fixed.CAP),
        ("OLLAMA_NUM_PARALLEL=8", fixed.CAP),
        ("--max-model-len 4096", fixed.SHARE),
        ("-c 4096", fixed.SHARE),
        ("--gpu-memory-utilization 0.3", fixed.SHARE),
        ("--mem-fraction-static 0.3", fixed.SHARE),
        ("--trust-remote-code", fixed.STARTS),
        ("CUDA_VISIBLE_DEVICES=1", fixed.PLACE),
        ("HF_HOME=/data", fixed.PLACE),
        ("PYTHONPATH=src", fixed.PLACE),
        ("--disable-log-requests", fixed.UNSEEN),
        ("--enable-metrics", fixed.UNSEEN),
    ],
)
def test_a_setting_is_held_for_a_reason(setting, reason):
    server = "x --port {port} --fast"
    switches = board(f"{server} {setting}" if setting.startswith("-") else f"{setting} {server}")
    assert switches.fixed == {"--port": fixed.ADDRESS, setting.replace("=", " ").split()[0]: reason}
    assert str(all_off(switches)) == str(switches.failing).replace(" --fast", "")


def test_vllm_stays_small_and_on_loopback():
    switches = board({"command": VLLM, "env": VLLM_ENV})
    assert written(switches) == [
        "--enforce-eager",
        "--dtype",
        "VLLM_ENABLE_V1_MULTIPROCESSING",
        "TORCH_COMPILE_DISABLE",
    ]
    assert "--max-model-len 4096 --host 127.0.0.1 --port {port}" in str(all_off(switches))


@pytest.mark.parametrize("limit", ["--cb-num-blocks 256", "--cb-num-blocks 512", "--cb-max-memory-percent 0.1"])
def test_transformers_keeps_the_limit_on_its_cache(limit):
    safe = str(all_off(board(f"transformers serve M --continuous-batching --cb-max-batch-tokens 256 {limit}")))
    assert f"--continuous-batching --cb-max-batch-tokens 256 {limit}" in safe


def test_config_keys_are_options_and_a_false_is_never_made_true():
    config = {"fast": True, "share": False, "cache": {"bits": 4, "dir": "x"}, "auth": {"on": True}, "port": "{port}"}
    switches = board({"command": "x --settings {config}", "config": config})
    assert written(switches) == ["fast", "share", "cache.bits"]
    assert all_off(switches).config == {"fast": False, "cache": {"dir": "x"}, "auth": {"on": True}, "port": "{port}"}
    assert switches.fixed["--settings"] == fixed.CONFIG


@pytest.mark.parametrize(
    ("command", "config", "name", "owner"),
    [
        ("vllm serve M --max-num-batched-tokens 512", None, "--max-num-batched-tokens", "--enable-chunked-prefill"),
        ("vllm serve M", {"max-num-batched-tokens": 512}, "max-num-batched-tokens", "--enable-chunked-prefill"),
        ("""vllm serve M -cc '{"custom_ops": []}'""", None, "-cc", "-cc.cudagraph_mode"),
        ("vllm serve M --spec-method mtp", None, "--spec-method", "--spec-method"),
        ("trtllm-serve M", {"speculative_config": {"depth": 3}}, "speculative_config.depth", "speculative_config"),
        (
            "trtllm-serve M",
            {"cuda_graph_config": {"enable_padding": True, "batch_sizes": [1, 2]}},
            "cuda_graph_config.batch_sizes",
            "cuda_graph_config",
        ),
    ],
)
def test_a_setting_has_one_option(command, config, name, owner):
    switches = board({"command": command, "config": config})
    assert written(switches) == []
    assert str(switches.setup([owner])) != str(switches.failing)
    assert name == owner or switches.fixed[name] == f"it changes only with {owner}"


def test_a_pin_removes_a_setting_from_the_config_file_too():
    switches = board({"command": "vllm serve M", "config": {"max-num-batched-tokens": 512, "seed": 1}})
    assert switches.setup(["--enable-chunked-prefill"]).config == {"seed": 1}


def test_a_default_value_costs_no_launch():
    switches = board("vllm serve M --kv-cache-dtype auto")
    assert written(switches) == [] and "default" in switches.fixed["--kv-cache-dtype"]


@pytest.mark.parametrize("suspects", [None, ["--no-enable-prefix-caching"]])
def test_a_flag_that_switches_a_suspect_off_is_removed_and_nothing_points_to_it(suspects):
    switches = board("vllm serve M --no-enable-prefix-caching", suspects=suspects)
    option = switches.options[-1]
    assert (option.undoing(), option.pointed_to_by, option.shown_on) == ("remove --no-enable-prefix-caching", (), None)


def test_an_unknown_engine_borrows_what_the_tables_know_of_a_name():
    caching, blocks = board("x --port {port} --enable-prefix-caching --block-size 16").options
    assert "prefix" in caching.pointed_to_by and blocks.sizes_cache and not caching.sizes_cache


@pytest.mark.parametrize("flag", ["--mtp", "--tp 2"])
def test_a_model_that_comes_last_stays(flag):
    assert str(all_off(board(f"x serve --port {{port}} {flag} org/model"))) == "x serve --port {port} org/model"


def test_settings_beyond_the_limit_are_held():
    switches = board("x --port {port} " + " ".join(f"--f{number}" for number in range(61)))
    assert len(switches.options) == 60 and "at most 60" in switches.fixed["--f60"]


def test_options_and_preflight_show_what_is_held_without_its_value():
    case = bl.Investigation({"failing": "x --port {port} --fast --api-key hunter2hunter2"})
    assert [row["option"] for row in case.options.rows] == ["--fast"] and not case.preflight()
    for view in (case.options, case.preflight()):
        for shown in (repr(view), view._repr_html_()):
            assert "--api-key" in shown and fixed.KEY in shown and "hunter2" not in shown


def investigated(command, causes, needed=None):
    """The conclusion, and the world that gave it. The server refuses a setup that lacks the flag `needed`."""
    flags = ["vllm", *(word for word in command.split() if word.startswith("--"))]
    world = World(flags, causes, rates=[0.6], latest_onset=4, needs={"vllm": needed} if needed else {})
    case = {"failing": command, "concurrency": [1, 8], "workload": {"prompts": 8, "max_tokens": 16}, "rule_out": 0.1}
    conclusion = bl.Investigation(case, "run", progress=False, host=world).isolate()
    return conclusion, world


def test_a_cause_that_needs_a_parallel_size_and_a_negated_flag():
    cause = ["--speculative-config", "--pipeline-parallel-size", "--no-async-scheduling"]
    command = f"vllm serve M {SPECULATION} --pipeline-parallel-size 2 --no-async-scheduling"
    assert investigated(command, [cause])[0].causes == [cause]


def test_a_parallel_size_that_the_server_cannot_start_without_costs_few_launches():
    size = "--tensor-parallel-size"
    conclusion, world = investigated(f"vllm serve M {SPECULATION} {size} 8", [["--speculative-config"]], size)
    assert conclusion.causes == [["--speculative-config"]]
    assert sum(size not in on for on in world.launched) <= 3
