"""Run under .ci/slurm, which starts a real single-node Slurm."""

import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import batchlens as bl
import pytest
from batchlens.case import read_case
from support import eventually, journal, mock_case, survivors

pytestmark = pytest.mark.system


def jobs():
    return subprocess.run(
        ["squeue", "--noheader", "--format=%i"], capture_output=True, text=True, check=True
    ).stdout.split()


def job_environment(**slurm):
    case = read_case(mock_case("", slurm=slurm))
    return case.launcher.run(case.failing, lambda _: dict(os.environ), threading.Event())


@pytest.mark.parametrize(
    ("asked", "cpus"), [({}, "5"), ({"partition": "generous"}, "12"), ({"cpus_per_task": 2}, "2")], ids=str
)
def test_gpus_come_with_cpus(asked, cpus):
    environment = job_environment(gpus_per_node=2, **asked)
    assert (environment["SLURM_CPUS_ON_NODE"], environment["SLURM_STEP_NUM_TASKS"]) == (cpus, "1")


def test_a_job_started_from_inside_a_job_is_not_shaped_by_it(monkeypatch):
    enclosing = job_environment(gpus_per_node=2, cpus_per_task=8)
    for name, value in enclosing.items():
        monkeypatch.setenv(name, value)
    assert not {"SLURM_GPUS_PER_NODE", "SLURM_CPUS_PER_TASK"} & job_environment().keys()


def test_trials_run_side_by_side(log):
    case = bl.Investigation(
        mock_case(f"--causes a+d --gather 0.1 --journal {log}", "--a --b --c --d --e --f", slurm={"workers": 4}), "run"
    )
    with ThreadPoolExecutor() as thread:
        search = thread.submit(case.isolate)
        eventually(lambda: len(survivors(log)) >= 2, 90)
    assert search.result().causes == [["--a", "--d"]] and not survivors(log)
    assert not list(Path.home().glob(".batchlens-job-*"))


def test_a_lost_job_is_tried_again_and_is_no_crash(log):
    case = bl.Investigation(mock_case(f"--journal {log} --gather 0.1", slurm={}, shapes=["plain"]), "run")
    with ThreadPoolExecutor() as thread:
        sweep = thread.submit(case.sweep)
        eventually(lambda: len(journal(log, "batch")) > 20, 60)
        subprocess.run(["scancel", *jobs()], check=True)
    assert sweep.result().verdict == "healthy" and len(journal(log, "launch")) == 2


def test_killing_the_kit_cancels_its_jobs(log):
    case = mock_case(f"--journal {log} --gather 1", slurm={})
    with subprocess.Popen(
        [sys.executable, "-c", f"import batchlens; batchlens.Investigation({case!r}, 'run').sweep()"]
    ) as kit:
        eventually(lambda: survivors(log), 60)
        kit.kill()
    eventually(lambda: not survivors(log), 10)
    eventually(lambda: not jobs())
