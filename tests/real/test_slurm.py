"""Run under .ci/slurm, which starts a real single-node Slurm."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import batchlens as bl
import pytest
from support import eventually, journal, mock_case, survivors

pytestmark = pytest.mark.system


def jobs():
    return subprocess.run(
        ["squeue", "--noheader", "--format=%i"], capture_output=True, text=True, check=True
    ).stdout.split()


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
