from dataclasses import replace

import pytest
from batchlens.search.hypotheses import Observation
from batchlens.search.planner import Planner
from batchlens.setups.setup import OMIT, Option
from simulation import World, hidden_fault, investigating

OPTIONS = [f"--{letter}" for letter in "abcdefgh"]


def world(causes, **keys):
    return World(OPTIONS, [[f"--{letter}" for letter in cause] for cause in causes], **keys)


def isolated(world, **keys):
    with investigating(world, **keys) as case:
        return case.isolate()


def assert_exact(world):
    conclusion = isolated(world)
    assert conclusion.complete and sorted(conclusion.causes) == world.answer()
    return conclusion


@pytest.mark.parametrize(
    "causes", [["c"], ["bg"], ["a", "h"], ["bd", "f"], ["abc"], ["ab", "ac"], ["a", "b", "c"], ["bcef"]]
)
def test_every_cause_is_found_and_shown_to_fail_alone(causes):
    hidden = world(causes)
    conclusion = assert_exact(hidden)
    assert all(frozenset(cause) in hidden.launched for cause in hidden.causes)
    assert frozenset(OPTIONS) - set(conclusion.fix) in hidden.launched


@pytest.mark.parametrize("seed", range(12))
def test_seeded_hidden_faults(seed):
    assert_exact(hidden_fault(seed))


@pytest.mark.parametrize("launch", [2, 3, 4])
@pytest.mark.parametrize("shows", [True, False])
def test_one_wrong_trial_is_survived(launch, shows):
    assert_exact(world(["c"], lies={launch: shows}))


@pytest.mark.parametrize("seed", [20, 95, 391])
def test_a_rare_cause_beside_a_common_one_gets_no_partner(seed):
    hidden = hidden_fault(seed)
    assert max(hidden.rates) > 7 * min(hidden.rates)
    assert_exact(hidden)


def test_a_setup_that_ran_without_a_verdict_is_not_taken_to_need_its_partner():
    options = [Option(name, ((("flag", name), OMIT),)) for name in "ab"]
    unclear = Observation(0b01, None, ran=True)
    assert not Planner(options, [Observation(0b11, True), unclear]).refused
    assert Planner(options, [Observation(0b11, True), replace(unclear, ran=False)]).refused == {0b01}


def test_bursts_that_fail_whole_or_not_at_all():
    for seed in range(4):
        assert_exact(world(["bg"], struck=0.35, rates=[0.9], seed=seed))


@pytest.mark.parametrize("seed", range(4))
def test_a_late_fluent_fault_is_not_hidden_by_options_that_shift_the_numerics(seed):
    late = {"symptom": "wrong tokens", "earliest_onset": 35, "rates": [0.1]}
    assert_exact(world(["b"], shifting=("--c", "--f"), shift=0.5, seed=seed, **late))


@pytest.mark.parametrize("causes", [["c"], ["d"], ["cf"], ["h"]])
def test_options_that_need_each_other_without_saying_so(causes):
    assert_exact(world(causes, needs={"--c": "--d"}))


def test_a_fault_that_needs_no_option():
    conclusion = isolated(world([""]))
    assert conclusion.causes == [] and "fails too" in repr(conclusion)


def test_a_healthy_server_costs_one_launch():
    hidden = world([], noise=0.05, reads="score")
    assert isolated(hidden, shapes=["plain"]).verdict == "healthy" and hidden.launches == 1


def test_a_budget_gives_a_partial_answer_and_a_larger_one_goes_on():
    hidden = world(["bd", "f"])
    with investigating(hidden, budget=4) as case:
        partial = case.isolate()
        assert hidden.launches == 4 and not partial.complete and "Next, try" in repr(partial)
        assert all(cause in hidden.causes for cause in partial.causes)
        assert sorted(case.isolate(budget=40).causes) == hidden.answer()


def test_single_toggles_are_blind_to_either_of_two_in_one_direction():
    with investigating(world(["a", "h"])) as case:
        assert set(case.toggle_each().outcomes) == {"corrupt"}
        assert case.toggle_each("on").outcomes[1:] == ["corrupt", *["clean"] * 6, "corrupt"]


def test_following_the_suggestions_by_hand_ends_in_the_answer():
    hidden = world(["bg"])
    with investigating(hidden) as case:
        conclusion = case.enter("corrupt")
        for _ in range(20):
            if conclusion.complete:
                break
            off = conclusion.next
            conclusion = case.enter("clean" if {"--b", "--g"} & set(off) else "corrupt", off=off)
    assert conclusion.complete and conclusion.causes == hidden.answer() and not hidden.launches


def test_four_workers_need_fewer_rounds():
    assert_exact(world(["bd", "f"], workers=4))


def test_a_rare_sign_convicts_a_steady_server_although_no_answer_names_its_club():
    assert_exact(hidden_fault(10034))


def test_a_trial_that_stops_at_its_first_hit_does_not_make_the_fault_look_rare():
    with investigating(world(["c"], rates=[0.6], latest_onset=4, reads="resume")) as case:
        bursts = [trial.bursts[0] for trial in case.isolate().trials.trials[1:] if trial.outcome == "corrupt"]
    assert sum(burst.damaged for burst in bursts) > 0.4 * sum(burst.exposed for burst in bursts)
