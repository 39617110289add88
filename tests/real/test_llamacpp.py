import batchlens as bl
import pytest
from batchlens.case import read_case
from batchlens.setups.written import CAUTIOUS_WEIGHT, WEIGHT
from captures import LONG, Q8, Recipe
from support import ENGINES

pytestmark = pytest.mark.engine
LLAMA = f"{ENGINES}/llama/bin/llama-server -m {ENGINES}/smol-q8_0.gguf"
LONG_PROMPTS = (bl.DATA / LONG).read_text().splitlines()


def test_a_full_cache_gives_errors_not_damage():
    with bl.launch(f"{LLAMA} -np 8 -kvu -c 512") as server:
        run = bl.sweep(server.url, [1, 8], prompts=8)
    assert run.verdict == "inconclusive" and "Context size has been exceeded" in run.reason
    assert not run.outputs.corrupt.any() and not run.outputs.query("concurrency == 1").error.any()


def test_a_drifting_server_is_healthy():
    with bl.launch(f"{LLAMA} -np 16 -ctk q4_0 -ctv q4_0") as server:
        run = bl.sweep(server.url, [16], max_tokens=24, shapes=["plain"])
    assert run.verdict == "healthy" and (run.outputs.label == "drift").mean() > 0.3


def test_the_crash_is_found_and_the_reproducer_shows_it():
    case = bl.example("llamacpp-crash", live=True)
    assert case.sweep().symptoms == ["crash"] and "in 1 of 1 run" in case.reproducer().record
    assert case.only("-c", "--spec-type").outcomes[-1] == "corrupt"


@pytest.mark.parametrize(
    ("command", "untried"),
    [
        (f"{LLAMA} -c 4096 -ctk q8_0 -ctv q8_0 --cache-reuse 8 --spec-type ngram-simple -b 512 -ub 256", 4),
        (
            f"{ENGINES}/transformers-5.12.1/bin/transformers serve HuggingFaceTB/SmolLM2-135M-Instruct --device cpu "
            "--dtype float32 --continuous-batching --cb-block-size 16 --cb-num-blocks 24 --cb-max-batch-tokens 64 "
            "--cb-max-memory-percent 0.5 --attn-implementation sdpa --compile",
            2,
        ),
    ],
    ids=["llama.cpp", "transformers"],
)
def test_every_toggle_that_applies_on_a_cpu_launches_and_answers(command, untried):
    bare = read_case({"failing": command}).switchboard()
    usual = [option.name for option in bare.options if option.weight not in (WEIGHT, CAUTIOUS_WEIGHT)]
    board = read_case({"failing": command, "suspects": usual}).switchboard()
    assert len(board.options) == len(board.engine.suspects) - untried  # the rest need a GPU, or are not written
    for option in board.options:
        setup = board.setup(board.with_dependents([option.name]))
        with bl.launch({"command": list(setup.command), "env": dict(setup.env)}) as server:
            assert bl.grid("2:16,2", url=server.url).rows[0]["failure"] is None, option.name


def test_a_wrong_stretch_of_context_late_in_a_long_output_is_found():
    proxy = Recipe(Q8, LONG, 160, onset=112).command("planted.jsonl")
    with bl.launch(proxy) as server:
        run = bl.sweep(server.url, [8], shapes=["plain"], prompts=LONG_PROMPTS[:8], max_tokens=160)
    assert (run.verdict, run.capture.trial.way) == ("corrupt", "resuming")
    assert abs(run.outputs.query("corrupt").onset.median() - 112) <= 8
