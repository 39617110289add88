import random
from pathlib import Path

import batchlens as bl
import pytest
from batchlens.case import read_case
from batchlens.servers.logs import explain_log
from batchlens.setups.table import known_engines
from support import mock_case


def board(failing, working=None, **keys):
    return read_case({"failing": failing, "working": working, **keys}).switchboard()


def names(switchboard):
    return [option.name for option in switchboard.options]


@pytest.mark.parametrize(
    ("failing", "working", "expected"),
    [
        ("vllm serve M -tp 2 --kv_cache_dtype=fp8", "vllm serve M --tensor-parallel-size 2", ["--kv_cache_dtype"]),
        ("vllm serve M --async-scheduling", "vllm serve M --no-async-scheduling", ["--async-scheduling"]),
        ("vllm serve M --max-num-seqs 64", "vllm serve M --max-num-seqs 1 --enforce-eager", ["--enforce-eager"]),
        ("vllm serve M --enable-prefix-caching", "vllm serve M", []),
        ("new/vllm serve M", "old/vllm serve M", ["program version"]),
        ("vllm serve A", "vllm serve B", ["A"]),
        ("PDL=1 mpirun -n 8 trtllm-serve M", "mpirun -n 8 trtllm-serve M", ["PDL"]),
        ("x --port 1 --fast org/model", "x --port 2 org/model", ["--fast"]),
        ("x --port 1 --sizes 1 2 4 --max-batch-size 8", "x --port 1 --sizes 1 --max-batch-size 1", ["--sizes"]),
        ("python new.py --port 1 --seed -1", "python old.py --port 1", ["program version", "--seed"]),
    ],
)
def test_options_are_the_differences_as_the_user_wrote_them(failing, working, expected):
    assert names(board(failing, working)) == expected


def test_all_off_is_the_working_setup_and_each_toggle_changes_one_thing():
    draw = random.Random(0)
    for _ in range(100):
        sides = [
            {
                "command": [
                    "x",
                    "--port",
                    "{port}",
                    *(w for f in "abcd" if draw.random() < 0.6 for w in (f"--{f}", draw.choice("12"))),
                ],
                "config": {
                    "k": 0,
                    "block": {"z": 0} | {key: draw.random() < 0.5 for key in "pq" if draw.random() < 0.7},
                },
                "env": {name: draw.choice("01") for name in "EF" if draw.random() < 0.5},
            }
            for _ in range(2)
        ]
        switches = board(*sides)
        for off in [names(switches), *([name] for name in names(switches))]:
            setup = switches.setup(off)
            toggled = {"command": list(setup.command), "config": dict(setup.config), "env": dict(setup.env)}
            assert sorted(names(board(toggled, sides[1]))) == sorted(set(names(switches)) - set(off))


def test_features_that_are_on_by_default_are_suspects():
    switches = board('vllm serve M --max-num-batched-tokens 512 -cc \'{"custom_ops": ["all"]}\'')
    assert {"--enable-prefix-caching", "--async-scheduling"} <= set(names(switches))
    assert "--max-num-batched-tokens" not in str(switches.setup(["--enable-chunked-prefill"]))
    assert '{"custom_ops": ["all"], "cudagraph_mode": "NONE"}' in switches.setup(["-cc.cudagraph_mode"]).command


def test_a_flag_in_a_config_file_is_toggled_there():
    Path("c.yaml").write_text("kv-cache-dtype: fp8\nenable-prefix-caching: false\nno-async-scheduling: true")
    switches = board("vllm serve M --config c.yaml")
    assert "kv-cache-dtype" not in switches.setup(["kv-cache-dtype"]).config
    assert "--enable-prefix-caching" in names(switches) and "--async-scheduling" not in names(switches)
    assert "no-async-scheduling" not in switches.setup(["no-async-scheduling"]).config
    assert "silently drops" in repr(bl.triage("c.yaml", engine="vllm"))


def test_llamacpp_pins_its_slots_and_takes_dependents_along():
    switches = board("llama-server -m M -ctv q8_0 --host 0.0.0.0 --port 8080")
    assert str(switches.setup(["--kv-unified"])).endswith("--host 127.0.0.1 --port {port} --no-kv-unified --parallel 4")
    assert switches.with_dependents(["--flash-attn"]) == ["--flash-attn", "-ctv"]


def test_suspects_and_a_table_of_ones_own():
    assert str(board("x --port {port} --a --b 2", suspects={"--b": 1}).setup(["--b"])) == "x --port {port} --a --b 1"
    assert names(board("x --port {port} --a --b 2", suspects=["--a"])) == ["--a"]
    Path("mine.yaml").write_text("name: mine\nprograms: [x]\nsuspects: [{name: --turbo, default: true, safe: false}]")
    assert board("x", engine="mine.yaml").setup(["--turbo"]).command[-1] == "--no-turbo"


def test_safe_values_keep_their_spelling():
    suspects = "{--attn: off, --scale: 8.10, --fast: False, --gone: null, MODE: OFF, cache.share: 0.50}"
    command = "MODE=ON x --port {port} --attn on --scale 1 --fast --gone {config}"
    Path("case.yaml").write_text(f"failing:\n  command: {command}\n  config: {{a: 1}}\nsuspects: {suspects}")
    switches = read_case("case.yaml").switchboard()
    safe = switches.setup(names(switches))
    assert safe.command[3:8] == ("--attn", "off", "--scale", "8.10", "--no-fast")
    assert (safe.env, safe.config["cache"]) == ({"MODE": "OFF"}, {"share": 0.5})


def test_a_setup_is_shown_as_a_line_that_means_the_same():
    line = """A='$HOME' B="$HOME"/x x --port {port} --a '~' --b ~/m --c '|' --d 'a # b'"""
    assert str(read_case({"failing": line}).failing) == line


def test_a_key_in_single_quotes_is_masked_as_the_server_echoes_it():
    case = read_case({"failing": "x --port {port} --api-key 'open$esame42'"})
    assert "esame42" not in case.redactor.text("started with open$esame42")


def test_a_tables_versions_keep_their_last_zero():
    Path("mine.yaml").write_text("name: mine\nsuspects: [{name: --new, since: 0.20}, {name: --old, until: 0.20}]")
    options = board("x --port {port} --new --old", engine="mine.yaml", version="0.3").options
    assert [option.name for option in options if option.weight == 1] == ["--old"]


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ("programs: [x]", "needs `name`"),
        ("name: x\nprogram: [x]", "did you mean programs"),
        ("name: x\nprograms: x", "programs in .*mine.yaml must be a list, not 'x'"),
        ("name: x\nsuspects: [{name: --a, wieght: 2}]", r"suspects\[0\] in .*did you mean weight"),
        ("name: x\nsuspects: [{name: --a, weight: high}]", r"suspects\[0\].weight in .* must be a number"),
        ("name: x\nsuspects: [{name: --a, pointed_to_by: [canceled]}]", "for --a in .*did you mean cancelled"),
        ("name: x\nsuspects: [{name: --a, pointed_to_by: [plain]}]", "unknown trigger 'plain'"),
        ("name: x\nconflicts: [{cause: a}]", "needs `remedy`"),
        ("name: x\nversion_at: {path: /v, kye: v}", "did you mean key"),
    ],
)
def test_a_bad_table_names_the_cause(table, message):
    Path("mine.yaml").write_text(table)
    with pytest.raises(bl.InputError, match=message):
        board("x --port {port}", engine="mine.yaml")


@pytest.mark.parametrize(
    ("command", "trigger", "first"),
    [
        ("vllm serve M", "prefix", "--enable-prefix-caching"),
        ("vllm serve M --enable-lora", "adapters", "--enable-lora"),
        ("sglang serve --model M", "staggered", "--disable-overlap-schedule"),
        ("trtllm-serve M", "padding", "cuda_graph_config"),
        ("llama-server -m M --spec-type ngram-simple", "json", "--spec-type"),
        ("transformers serve M --cb-max-batch-tokens 64", "mixed", "--cb-max-batch-tokens"),
    ],
)
def test_a_trigger_points_to_its_suspect(command, trigger, first):
    assert [option.name for option in board(command).options if trigger in option.pointed_to_by] == [first]


@pytest.mark.parametrize("working", [None, "vllm serve M"])
def test_options_that_size_the_cache_are_marked(working):
    options = board("vllm serve M --kv-cache-dtype fp8 --block-size 32 --enable-dbo", working).options
    assert [option.name for option in options if option.sizes_cache] == ["--kv-cache-dtype", "--block-size"]


def test_every_adapter_goes_with_lora():
    switches = board("""vllm serve --enable-lora --lora-modules a=x/a b=x/b '{"name": "c"}' org/m --max-loras 3""")
    off = switches.with_dependents(["--enable-lora"])
    assert str(switches.setup(off)) == "vllm serve org/m --host 127.0.0.1 --port {port}"


def test_every_need_names_a_suspect():
    for engine in known_engines().values():
        assert {s.needs for s in engine.suspects} - {None} <= {s.name for s in engine.suspects}


@pytest.mark.parametrize(
    ("line", "remedy"),
    [
        (
            "ValueError: The sum of prompt length (9351.0), query length (0) should not exceed max_num_tokens (8192)",
            "Raise max_num_tokens",
        ),
        ("ValueError: LLM got invalid argument: pytorch_backend_config", "key names"),
        (
            "Assertion failed: When KV cache block reuse is set, model has to be built with paged context FMHA support",
            "paged_context_fmha",
        ),
        (
            "RuntimeError: CUDA out of memory occurred when warming up sampler with 256 dummy requests.",
            "Lower max_num_seqs",
        ),
        ("Value error, max_num_batched_tokens (2048) is smaller than max_model_len (40960).", "Raise max_num_batched"),
        ("RuntimeError: NCCL error: unhandled system error", "NCCL_DEBUG"),
        ("Sequence group 127 is preempted by PreemptionMode.RECOMPUTE mode", "Raise gpu_memory"),
        ("RuntimeError: Not enough memory. Please try to increase --mem-fraction-static.", "Raise --mem-fraction"),
        ("Not enough memory to handle 4096 prefill tokens.", "Lower --max-batch-prefill"),
        ("panic: failed to decode batch: could not find a kv cache slot (length: 6656)", "OLLAMA_NUM_PARALLEL"),
        ("KeyError: 'something new'", "Start from this line"),
    ],
)
def test_the_first_real_error_among_ranks_frames_and_echoes(line, remedy):
    ranks = "".join(
        f'[rank{n}]: Traceback (most recent call last):\n[rank{n}]:   File "a.py", line 3\n[rank{n}]: {line}\n'
        for n in range(8)
    )
    [finding] = explain_log(f"INFO no errors so far\n{ranks}")
    assert remedy in finding.remedy and line[:30] in finding.cause + finding.evidence


def test_a_clean_log_has_no_findings():
    assert explain_log("INFO loading\nWARNING: ImportError ignored\nINFO ready") == []


@pytest.mark.parametrize(
    ("failing", "working", "undoing"),
    [
        (
            "x --port {port} --fusion-pass on",
            "x --port {port} --fusion-pass off",
            "use --fusion-pass off in place of on",
        ),
        ("x --port {port} --per_token", "x --port {port}", "remove --per_token"),
        ("x --port {port} modelB", "x --port {port} modelA", "use modelA"),
        ("vllm serve --trust-remote-code org/b", "vllm serve --trust-remote-code org/a", "use serve org/a"),
    ],
)
def test_no_difference_is_lost_or_blamed_on_its_neighbour(failing, working, undoing):
    case = bl.Investigation({"failing": failing, "working": working})
    assert [row["to switch it off"] for row in case.options.rows] == [undoing]
    assert case.setup(case.board.options[0].name).startswith(working.replace("serve --trust-remote-code org/a", ""))


def test_differences_that_are_never_toggled_are_named_when_no_option_explains_the_fault():
    keys = mock_case("--causes always", "--a --max-num-seqs 64 --admin-token hunter2")
    bl.Investigation(keys, "run").isolate()
    assert "also differs in --max-num-seqs, --admin-token" in repr(bl.Investigation("run").conclusion())
