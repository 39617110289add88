"""Hunts, triggers, controls and shrinking, on a simulated server."""

import json
import re
from dataclasses import replace

import batchlens as bl
import pytest
import yaml
from simulation import World, investigating, swept

OPTIONS = ["--a", "--b", "--c"]
TOKENS = 16


def world(when=None, causes=(["--b"],), **keys):
    keys = {"reads": "score", "rates": [0.5], "tokens": TOKENS, "context": 1024, "when": when} | keys
    return World(OPTIONS, list(causes), **keys)


def hunting(hidden, **keys):
    return investigating(hidden, **{"shapes": None, "concurrency": [2, 4, 8], "rule_out": 0.1} | keys)


def beside_a_cancelled_one(moment):
    return moment.neighbour_cancelled_in_prefill or moment.neighbour_cancelled_in_decoding


def test_a_healthy_server_is_told_what_was_tried_and_what_was_not():
    hidden = world(causes=[], accepts=frozenset({"json"}), noise=0.03)
    with hunting(hidden) as case:
        conclusion = case.isolate()
        outputs = case.run_of(1).outputs
    reason = conclusion.summary["reason"]
    assert (conclusion.verdict, conclusion.trigger, hidden.launches) == ("healthy", None, 1)
    assert len(outputs) >= 600 and outputs.concurrency.max() == 8 and not outputs.error.any()
    assert "Not tried: tools and images, which the server refused or ignored; adapters, which cannot" in reason
    assert "staggered and cancelled traffic" in reason and "hunt: 30 minutes" in reason


@pytest.mark.parametrize(("keys", "launch"), [({"hunt": "40 seconds"}, 1), ({"hunt": True}, 40)])
def test_a_hunt_lasts_as_long_as_asked_or_as_the_launch_took(keys, launch):
    with hunting(world(causes=[], launch_seconds=launch), shapes=["plain", "fresh"], **keys) as case:
        outputs = case.sweep().outputs
    assert 40 <= outputs.ended.max() - outputs.started.min() < 50


def test_the_trigger_is_named_in_the_launch_that_found_it_and_trials_replay_it():
    with hunting(world(beside_a_cancelled_one, window=(3, 99), rates=[0.9])) as case:
        conclusion = case.isolate()
        page = case.report().with_suffix(".md").read_text()
    assert (conclusion.trigger, conclusion.causes) == (["cancelled"], [["--b"]])
    assert "it needs a cancelled request (cancelled) and 3 or more requests in flight" in page
    later = conclusion.trials.trials[1:]
    assert all(trial.off and burst.load.shape == "cancelled" for trial in later for burst in trial.bursts)


@pytest.mark.slow
def test_a_trigger_of_two_shapes():
    fault = world(lambda moment: moment.joined and moment.shared >= 64, rates=[1])
    with hunting(fault, shapes=["plain", "prefix", "staggered", "turns", "images"], hunt=True) as case:
        assert case.sweep().trigger == ["prefix", "staggered"]


@pytest.mark.parametrize(("shape", "slots"), [("cancelled", 8), ("tools", 8), ("tools", 2)])
def test_the_lightest_shape_that_does_it_is_named(shape, slots):
    with hunting(world(lambda moment: moment.joined, rates=[0.9], slots=slots), shapes=["plain", shape]) as case:
        assert case.sweep().trigger == ["staggered"]


@pytest.mark.slow
@pytest.mark.parametrize("lasting", [{"sticky": True}, {"symptom": "crash"}])
def test_damage_that_lasts_is_narrowed_in_new_launches(lasting):
    with hunting(world(beside_a_cancelled_one, **lasting)) as case:
        conclusion = case.isolate()
    assert (conclusion.trigger, conclusion.causes) == (["cancelled"], [["--b"]])
    assert conclusion.trials.by("trigger").trials


@pytest.mark.slow
@pytest.mark.parametrize("sticky", [False, True])
def test_trials_outlast_a_fault_that_comes_late(sticky):
    with hunting(world(lambda moment: moment.served >= 250, sticky=sticky)) as case:
        conclusion = case.isolate()
    assert (conclusion.trigger, conclusion.causes) == (["soak"], [["--b"]])
    assert 220 <= int(re.search(r"only after about (\d+) requests", repr(conclusion))[1]) <= 280
    assert len(conclusion.trials.by("trigger").trials) <= 1


def test_a_control_shows_that_trials_were_too_gentle():
    """This fault needs the small batches that the sweep began with, and trials leave those out."""

    def after_a_pair(moment):
        return moment.batch == 8 and any(flight.request.concurrency == 2 for flight in moment.earlier)

    with hunting(world(after_a_pair, salts=False, resets=False), shapes=["plain"]) as case:
        conclusion = case.isolate()
    assert conclusion.trials.by("control").outcomes == ["clean", "corrupt"]
    assert conclusion.complete and conclusion.causes == [["--b"]]


def test_a_fault_that_never_comes_back_gets_no_cause():
    with hunting(world(causes=[], lies={1: True}), shapes=["plain"]) as case:
        conclusion = case.isolate()
    assert not conclusion.causes and not conclusion.complete and "did not fail again" in repr(conclusion)


def test_a_cause_of_every_option_needs_its_control():
    with hunting(world(causes=[OPTIONS]), shapes=["plain"]) as case:
        conclusion = case.isolate()
    assert conclusion.causes == [OPTIONS] and conclusion.trials.by("control").outcomes == ["corrupt"]


def test_a_trigger_points_to_its_suspect_and_a_larger_cache_is_no_sure_fix(tmp_path):
    options = [f"--{letter}" for letter in "abcdefghijkl"]

    def isolated(**entry):
        suspects = [{"name": name, **(entry if name == "--h" else {})} for name in options]
        (tmp_path / "table.yaml").write_text(yaml.safe_dump({"name": "simulated", "suspects": suspects}))
        hidden = replace(world(beside_a_cancelled_one, causes=[["--h"]]), options=options)
        with hunting(hidden, engine=str(tmp_path / "table.yaml"), shapes=["plain", "cancelled"]) as case:
            return case.isolate()

    blind, pointed = isolated(), isolated(pointed_to_by=["cancelled"], sizes_cache=True)
    assert blind.causes == pointed.causes == [["--h"]]
    assert pointed.summary["launches"] < blind.summary["launches"]
    assert "only move the threshold" in repr(pointed) and "threshold" not in repr(blind)


def test_a_fault_that_spares_powers_of_two():
    with hunting(
        world(lambda moment: moment.batch.bit_count() > 1, rates=[0.9]), shapes=["plain", "fresh"], hunt=True
    ) as case:
        findings = case.isolate().findings
    assert findings.trigger.spares_powers_of_two and findings.causes == [["--b"]]


def test_a_request_that_kills_the_server_alone_is_no_verdict_on_the_load():
    fatal = world(lambda moment: "images" in moment.features, symptom="crash", window=(1, 99), rates=[1])
    with hunting(fatal) as case:
        run = case.sweep()
    assert run.verdict == "inconclusive" and "one images request alone" in run.reason


@pytest.mark.parametrize("reads", ["score", "resume", None])
@pytest.mark.parametrize("symptom", ["loop", "flood", "wrong tokens", "early stop", "mixed scripts"])
def test_one_prompt_repeated_can_convict(symptom, reads):
    hidden = World([], [[]], symptom=symptom, reads=reads, earliest_onset=10, latest_onset=10, noise=0.01)
    assert swept(hidden, prompts=1)[1].verdict.kind == "corrupt"


def test_a_second_cause_that_needs_the_whole_prompt_is_found_behind_one_that_does_not():
    class TwoNeeds(World):
        def run(self, setup, work, stop):
            self.when = None if "--a" in setup.command else lambda moment: moment.prompt_tokens > 800
            return super().run(setup, work, stop)

    hidden = TwoNeeds(OPTIONS, [["--a"], ["--c"]], reads="score", tokens=TOKENS, input_tokens=1000)
    with investigating(hidden) as case:
        conclusion = case.isolate()
    assert conclusion.findings.sweep.load.prompt_share < 1 and sorted(conclusion.causes) == hidden.answer()


@pytest.mark.slow
def test_a_shape_that_spoils_the_server_for_all_later_traffic_is_not_taken_for_uptime():
    def after_a_cancellation(moment):
        return beside_a_cancelled_one(moment) or any(flight.cancelled for flight in moment.earlier)

    with hunting(world(after_a_cancellation, resets=False)) as case:
        conclusion = case.isolate()
    assert (conclusion.trigger, conclusion.causes) == (["cancelled"], [["--b"]])


def test_a_setup_that_refuses_the_trigger_is_not_clean():
    class ShortWithoutC(World):
        def run(self, setup, work, stop):
            self.context = 1024 if "--c" in setup.command else 300
            return super().run(setup, work, stop)

    beside_a_long_one = world(lambda moment: any(other.prompt_tokens > 400 for other in moment.neighbours))
    with hunting(ShortWithoutC(**vars(beside_a_long_one)), shapes=["plain", "mixed"]) as case:
        assert case.isolate().causes == [["--b"]]


def test_every_kind_of_request_is_sent_even_at_a_low_concurrency():
    penalised = world(lambda moment: moment.body.get("repetition_penalty") == 1.2, rates=[1])
    with hunting(penalised, concurrency=[2], hunt="1 requests") as case:
        assert case.sweep().trigger == ["sampling"]


def test_a_first_shape_that_cannot_be_made_is_not_passed_off_as_tried():
    with hunting(world(causes=[]), shapes=["adapters"]) as case:
        assert "adapters, which cannot be made" in case.sweep().reason


def test_a_check_gets_the_prompts_as_they_were_written(tmp_path):
    prompts, seen = ["Name a colour.", "Name a tree."], set()
    keys = {"failing": "simulated --port {port}", "workload": {"prompts": prompts, "max_tokens": TOKENS}}
    keys |= {"concurrency": [4], "rule_out": 0.3, "hunt": "1 requests", "shapes": ["plain", "prefix", "long", "json"]}
    case = bl.Investigation(keys, tmp_path, check=lambda prompt, _: seen.add(prompt), host=world(causes=[]))
    assert case.sweep().verdict == "healthy" and seen == set(prompts)


def test_an_option_that_the_server_cannot_run_without_is_no_cause():
    hidden = world(causes=[[]], needs=dict.fromkeys(["--a", "--b"], "--c"))

    class NeedsC(World):
        def options_on(self, setup):
            return super().options_on(setup) if "--c" in setup.command else frozenset(["--a"])

    with hunting(NeedsC(**vars(hidden)), shapes=["plain"]) as case:
        conclusion = case.isolate()
    assert conclusion.complete and "every option off but --c" in repr(conclusion)


def replayed(folder, hidden):
    with investigating(hidden, workload={"prompts": str(folder / "traffic.jsonl")}) as case:
        return case.sweep().verdict


@pytest.mark.parametrize("sticky", [False, True])
def test_shrinking_leaves_a_few_requests_that_can_be_replayed(sticky):
    hidden = world(beside_a_cancelled_one, window=(3, 99), rates=[0.9], sticky=sticky)
    with hunting(hidden, shapes=["plain", "cancelled"]) as case:
        case.shrink()
        assert len((case.folder / "traffic.jsonl").read_text().splitlines()) <= 5
        assert replayed(case.folder, hidden) == "corrupt"
        assert replayed(case.folder, replace(hidden, causes=[])) == "healthy"


def test_a_trace_shrinks_to_the_rows_that_matter():
    rows = [{"prompt": f"Tell me about the number {row}.", "send_at": row / 20} for row in range(24)]
    rows[17] |= {"cancel_after_tokens": 10}
    with investigating(world(beside_a_cancelled_one, rates=[1]), workload={"prompts": rows}) as case:
        case.shrink()
        left = [json.loads(line) for line in (case.folder / "traffic.jsonl").read_text().splitlines()]
    assert len(left) == 2 and any(row.get("cancel_after_tokens") for row in left)


def test_a_hunt_is_judged_the_same_from_its_folder():
    with hunting(world(beside_a_cancelled_one)) as case:
        told = repr(case.isolate())
        assert bl.judge(case.folder / "trials" / "0001").verdict == "corrupt"
        assert repr(bl.Investigation(case.folder).conclusion()) == told
