"""Policies are functions of the history, so their steps can be read without any server."""

from batchlens.records import Load, Output
from batchlens.traffic.keys import workload_from
from batchlens.trials.examining import Scrutiny, until_verdict
from batchlens.trials.history import History
from batchlens.trials.loop import Loop
from batchlens.trials.steps import SelfTest, Send, Solo
from batchlens.trials.sweeping import Sweep
from simulation import SimulatedServer, World


def test_a_sweep_tests_itself_first_and_stops_if_no_solo_run_is_answered():
    history = History(workload_from({}, 16), 0.03)
    steps = Sweep([2, 16], ["plain"]).steps(history)
    solo = next(steps)
    assert isinstance(solo, Solo) and len(solo.requests) == 3
    history.add([Output(id=id, concurrency=1, error="HTTP 401") for id in (1, 2, 3)])
    assert isinstance(test := next(steps), SelfTest)
    history.probes = test.solos
    assert not list(steps)


def test_a_burst_sends_every_prompt():
    history = History(workload_from({"prompts": 20}, 16), 0.03)
    send = next(step for step in until_verdict(history, Load(16), Scrutiny()) if isinstance(step, Send))
    assert len({request.prompt for request in send.requests}) == 20


class Counting(History):
    """Counts the outputs that the judge goes through."""

    work, last = 0, None

    @property
    def judgement(self):
        if (judgement := super().judgement) is not self.last:
            self.work, self.last = self.work + len(self.outputs), judgement
        return judgement


def test_the_work_of_judging_grows_in_step_with_the_outputs():
    def work_an_output(prompts, rule_out):
        history = Counting(workload_from({"prompts": prompts, "max_tokens": 8}, 16), rule_out)
        Loop(SimulatedServer(World([], []), frozenset()), history, lambda line: None).run(Sweep([16], ["plain"]))
        return history.work / len(history.outputs)

    assert work_an_output(320, 0.03) < 1.2 * work_an_output(16, 0.03)
    assert work_an_output(16, 0.001) < 1.5 * work_an_output(16, 0.005)
