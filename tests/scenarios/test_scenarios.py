"""Each scenario's fault is there for hand-made traffic, and goes with its causes. The kit's trials play no part."""

from dataclasses import replace
from itertools import product

import pytest
from batchlens.case import read_case
from batchlens.servers.launch import LaunchError
from benchmarks.scenarios import outcome_of

from scenarios.held import HELD
from scenarios.tuning import TUNING

NAMED = {scenario.name: scenario for scenario in TUNING}
# A held scenario goes by its number, so that a test run shows nothing of it.
ALL = NAMED | {f"held-{number}": scenario for number, scenario in enumerate(HELD, 1)}


def answers(scenario, setup, rate=1):
    def send(server):
        return server.send(scenario.shown_by, scenario.concurrency or 16, patience=0).outputs

    world = replace(scenario, fault=scenario.fault | {"rate": rate, "noise": 0}).world()
    return [(output.body, output.error) for output in world.run(setup, send, None)]


@pytest.mark.parametrize("name", ALL)
def test_the_fault_can_be_provoked_and_each_part_of_its_cause_is_needed(name):
    scenario = ALL[name]
    culprits = [option for cause in scenario.causes for option in cause]
    board = read_case(scenario.case() | {"suspects": culprits, "version": scenario.engine.get("version")}).switchboard()
    sound = answers(scenario, board.failing, rate=0)
    assert not any(error for _, error in sound)
    assert answers(scenario, board.failing) != sound
    for off in product(*scenario.causes) if scenario.causes else ():
        assert answers(scenario, board.setup(off)) == sound


def test_a_launch_without_the_cards_that_the_model_needs_fails():
    scenario = NAMED["vllm-backport-96"]
    board = read_case(scenario.case() | {"suspects": ["--tensor-parallel-size"]}).switchboard()
    with pytest.raises(LaunchError):
        answers(scenario, board.setup(["--tensor-parallel-size"]))


@pytest.mark.parametrize(
    ("changes", "outcome"),
    [
        ({}, "solved"),
        ({"causes": [["--lora-paths", "--disable-cuda-graph"]]}, "solved"),
        ({"causes": [["--lora-paths"]]}, "wrong cause"),
        ({"causes": [["--disable-cuda-graph", "--tp"]], "search": "inconclusive"}, "wrong cause"),
        ({"causes": []}, "wrong cause"),
        ({"causes": [], "search": "inconclusive"}, "inconclusive"),
        ({"trigger": ["adapters", "long"]}, "other trigger"),
        ({"verdict": "healthy", "causes": [], "search": None}, "healthy"),
    ],
)
def test_only_the_whole_truth_counts_as_solved(changes, outcome):
    truth = {"verdict": "corrupt", "causes": [["--disable-cuda-graph"]], "search": "complete", "trigger": ["adapters"]}
    assert outcome_of(NAMED["sglang-29157"], truth | changes) == outcome
