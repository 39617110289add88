"""Sweeps and searches of a simulated server that can re-read. There are no processes, and nothing is patched."""

from dataclasses import replace

import batchlens as bl
import pytest
from batchlens.folder.plain import written_lines
from batchlens.trials.history import History
from batchlens.trials.loop import Loop
from batchlens.trials.sweeping import Sweep
from simulation import SimulatedServer, World, investigating, swept

WAYS = {"scoring": ("score", True), "resuming": ("resume", True), "resuming without logprobs": ("resume", False)}


def server(way, symptom=None, onset=(0, 47), **keys):
    reads, logprobs = WAYS[way]
    fault = {"symptom": symptom, "earliest_onset": onset[0], "latest_onset": onset[1]}
    return World([], [[]] if symptom else [], reads=reads, logprobs=logprobs, **{"noise": 0.05} | fault | keys)


@pytest.mark.parametrize("way", WAYS)
def test_a_drifting_server_is_healthy_without_a_solo_pass(way):
    history, trial = swept(server(way), max_tokens=200)
    assert (trial.verdict.kind, trial.way, len(history.solos)) == ("healthy", way, 4)
    assert trial.verdict.share_read == 1 if way == "scoring" else 0.2 < trial.verdict.share_read < 0.6


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("rate", [0.3, 1])
def test_fluent_damage_long_after_the_first_drift_is_found_at_its_onset(way, rate):
    history, trial = swept(server(way, "wrong tokens", onset=(150, 150), rates=[rate]), max_tokens=250)
    assert trial.verdict.symptoms == ["wrong tokens"] and trial.fluent
    slack = 12 if way == "resuming without logprobs" else 1
    assert sum(abs(onset - 150) <= slack for onset in trial.onsets) >= 0.9 * len(trial.onsets)


@pytest.mark.parametrize("way", WAYS)
def test_slight_damage_to_every_output_is_not_taken_for_noise(way):
    _, trial = swept(server(way, "slightly wrong", onset=(0, 0), rates=[1]), max_tokens=100)
    assert trial.verdict.kind != "healthy"


@pytest.mark.parametrize("way", ["scoring", "resuming"])
def test_one_wrong_token_in_a_long_output(way):
    _, trial = swept(server(way, "one wrong token", onset=(20, 180), rates=[0.2], noise=0), max_tokens=200)
    assert trial.verdict.kind == "corrupt"


@pytest.mark.parametrize("way", WAYS)
def test_a_flood_of_hidden_tokens_after_a_good_start(way):
    _, trial = swept(server(way, "hidden tokens", onset=(20, 24), noise=0))
    assert trial.verdict.kind == "corrupt"


@pytest.mark.parametrize("way", WAYS)
def test_an_answer_that_stops_early_is_not_checked_to_its_end(way):
    assert "early stop" in swept(server(way, "early stop", onset=(3, 40)))[1].verdict.symptoms


def test_without_logprobs_a_rare_early_stop_is_no_drift_even_if_its_prompt_never_ran_alone():
    history, _ = swept(server("resuming without logprobs", "early stop", onset=(20, 40), rates=[0.1]), prompts=64)
    short = [output for output in history.outputs if output.finish_reason == "stop"]
    assert short and not any(history.label(output).checked for output in short)


NOISES = {
    "from batch 8": lambda batch, draw: 0.1 * (batch >= 8),
    "in one of two replicas": lambda batch, draw: draw.choice([0, 0.1]),
}


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("noise", NOISES)
def test_uneven_noise_is_healthy(way, noise):
    for seed in range(2):
        _, trial = swept(server(way, noise_by=NOISES[noise], seed=seed), (2, 8, 16), rule_out=0.1, max_tokens=300)
        assert trial.verdict.kind == "healthy"


def test_noise_is_fitted_for_each_concurrency():
    wide = server("scoring", noise_by=lambda batch, draw: 0.5 * (batch >= 16))
    history, trial = swept(wide, (2, 4, 8, 16), rule_out=0.5, max_tokens=200)
    assert trial.verdict.kind == "inconclusive" and not history.damaged


def test_no_option_is_blamed_for_noise():
    noisy = World(["--a", "--b"], [], reads="score", noise_by=NOISES["from batch 8"])
    with investigating(noisy, concurrency=[2, 4, 8], shapes=["plain"], workload={"max_tokens": 500}) as case:
        assert (case.isolate().verdict, noisy.launches) == ("healthy", 1)


@pytest.mark.parametrize("reads", ["score", "resume", None])
@pytest.mark.parametrize("symptom", ["wrong tokens", "loop"])
def test_each_trial_is_judged_the_same_from_its_own_folder(reads, symptom):
    hidden = World(["--a", "--b", "--c", "--d"], [["--b"]], symptom=symptom, noise=0.03, reads=reads)
    with investigating(hidden) as case:
        for trial in case.isolate().trials.trials:
            again = bl.judge(case.folder / "trials" / trial.id)
            assert (again.verdict == "corrupt") == (trial.outcome == "corrupt")
        assert case.conclusion().causes == [["--b"]]


def test_a_fix_that_could_not_be_read_ends_the_search_but_is_not_called_healthy():
    with investigating(World(["--a", "--b"], [["--b"]], noise=0.05, logprobs=False)) as case:
        conclusion = case.isolate()
        fix = case.run_of(conclusion.findings.fix)
        assert conclusion.complete and fix.verdict == "inconclusive" and "is absent from" in fix.reason


def test_a_second_cause_that_is_fluent_is_found_behind_a_visible_one():
    class TwoKinds(World):
        def run(self, setup, work, stop):
            self.symptom = "flood" if "--a" in setup.command else "wrong tokens"
            return super().run(setup, work, stop)

    hidden = TwoKinds([f"--{letter}" for letter in "abcdef"], [["--a"], ["--e"]], noise=0.03, reads="resume")
    with investigating(hidden) as case:
        assert sorted(case.isolate().causes) == hidden.answer()


def test_each_output_keeps_its_margins(tmp_path):
    history, _ = swept(server("scoring", "wrong tokens", onset=(30, 30)))
    (tmp_path / "saved.jsonl").write_text("".join(written_lines(history.outputs, history.readings)))
    damaged = bl.judge(tmp_path / "saved.jsonl").outputs.query("corrupt").dropna(subset="margins")
    assert len(damaged) and all(
        len(margins) == 48 and max(margins[:30]) < 0.3 < max(margins[30:]) for margins in damaged.margins
    )


HABITS = {
    "another word for stop": lambda o: replace(o, finish_reason=o.finish_reason.replace("stop", "eos_token")),
    "length, and no count": lambda o: replace(o, finish_reason="length", usage=None, token_ids=None),
    "a stop string, and no ids": lambda o: replace(o, fields={"stop": ["\n"]}, token_ids=None),
}


@pytest.mark.parametrize("way", ["scoring", "resuming"])
@pytest.mark.parametrize("habit", HABITS)
def test_an_early_stop_is_found_however_the_server_reports_it(way, habit):
    _, trial = swept(server(way, "early stop", onset=(8, 20), reported=HABITS[habit]))
    assert trial.verdict.kind == "corrupt"


def test_a_level_below_the_top_gets_the_bursts_that_its_suspects_need():
    def failing_at_4(output):
        return replace(output, error="HTTP 500: oops") if output.concurrency == 4 else output

    _, trial = swept(server("scoring", reported=failing_at_4), (4, 16), prompts=1)
    assert (trial.verdict.symptoms, trial.verdict.threshold) == (["errors"], 4)


def test_one_token_answers_are_scored():
    assert swept(server("scoring"), max_tokens=1)[1].way == "scoring"


def test_errors_in_a_trial_are_another_failure_than_the_garbage_being_chased():
    class Breaking(World):
        def run(self, setup, work, stop):
            breaks = "--a" not in setup.command
            self.reported = lambda o: replace(o, error="the response broke off") if breaks and not o.solo else o
            return super().run(setup, work, stop)

    with investigating(Breaking(["--a"], [["--a"]])) as case:
        trial = case.toggle("--a").trials[-1]
        assert trial.outcome == "unresolved" and "another failure" in case.run_of(trial).reason


@pytest.mark.parametrize("way", ["scoring", "resuming"])
def test_a_sign_that_the_idle_server_would_have_written_is_the_models_own(way):
    """Here the check fails any text that has drifted from its solo run, on prompts that have one and on others."""
    alone = swept(server(way, noise=0))[0]
    history = History(replace(alone.workload, check=lambda _, text: text in {o.text for o in alone.outputs}), 0.1)
    trial = Loop(SimulatedServer(server(way, noise=0.1), frozenset()), history, print).run(Sweep([16], ["plain"]))
    assert trial.verdict.kind == "healthy" and not history.damaged
    assert any(
        output.failed_check and output.key == probe.key for output in history.outputs for probe in history.probes
    )


def test_a_level_that_is_all_damage_does_not_stand_for_the_noise():
    world = server("scoring", "wrong tokens", onset=(0, 0), rates=[1], window=(16, 16))
    assert swept(world, (2, 16), prompts=32)[1].verdict.margin_limit < 0.5
