"""The Slurm launcher against stand-ins for Slurm's commands. tests/real/test_slurm.py has the real ones."""

import os
import pickle
import re
from pathlib import Path

import pytest
from batchlens.case import read_case
from batchlens.servers.launch import Lost, Stopped
from support import mock_case

COMMANDS = {
    "sbatch": 'cp "$1" submitted; env > environment; echo Submitted batch job 1',
    "srun": "",
    "squeue": "touch left-the-queue",
    "scancel": "",
}


@pytest.fixture(autouse=True)
def cluster(tmp_path, monkeypatch):
    for name, script in COMMANDS.items():
        Path(name).write_text(f"#!/bin/sh\n{script}\n")
        Path(name).chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.delenv("SLURM_JOB_ID", raising=False)


class Clock:
    """Takes the stop event's place, so that waiting costs no time. It counts from when the job left the queue."""

    def __init__(self, result_at=0, stop_at=float("inf")):
        self.now, self.result_at, self.stop_at = 0, result_at, stop_at

    def wait(self, seconds):
        if Path("left-the-queue").exists():
            self.now += seconds
        if self.now >= self.result_at:
            [scratch] = Path().glob(".batchlens-job-*")
            (scratch / "1_0_result.pkl").write_bytes(pickle.dumps(("success", "the result")))
        return self.now >= self.stop_at


def run(clock=None, **slurm):
    case = read_case(mock_case("", slurm=slurm))
    return case.launcher.run(case.failing, repr, clock or Clock())


def submitted_environment():
    return set(re.findall(r"(?m)^(\w+)=", Path("environment").read_text()))


def test_a_result_that_the_file_system_shows_late_is_not_lost():
    assert run(Clock(result_at=14)) == "the result"


def test_a_job_without_a_result_is_lost_in_the_end():
    with pytest.raises(Lost, match="without a result"):
        run(Clock(result_at=16))


def test_a_stop_ends_the_wait_for_a_late_result():
    with pytest.raises(Stopped):
        run(Clock(result_at=14, stop_at=1))


def test_a_job_inherits_the_users_settings_but_not_an_enclosing_jobs(monkeypatch):
    enclosing = {"SLURM_JOB_ID", "SLURM_CPU_BIND", "SLURM_MEM_PER_CPU", "SRUN_DEBUG", "PMIX_RANK", "WORLD_SIZE"}
    users = {"SLURM_CONF", "SBATCH_ACCOUNT", "HF_HOME"}
    for name in enclosing | users:
        monkeypatch.setenv(name, "1")
    run()
    assert submitted_environment() & (enclosing | users) == users


def test_outside_a_job_slurms_variables_are_the_users(monkeypatch):
    monkeypatch.setenv("SLURM_MPI_TYPE", "none")
    run()
    assert "SLURM_MPI_TYPE" in submitted_environment()


@pytest.mark.parametrize(
    ("slurm", "floor"),
    [
        ({"gpus_per_node": 8}, ["11"]),
        ({"gpus_per_node": "h100:2"}, ["5"]),
        ({"gres": "gpu:h100:4,nvme:100"}, ["7"]),
        ({"gres": "gpu"}, ["4"]),
        ({"additional_parameters": {"gpus": 2}}, ["5"]),
        ({}, []),
        ({"gpus_per_node": 0}, []),
        ({"gpus_per_node": 8, "cpus_per_task": 2}, []),
        ({"gpus_per_node": 8, "exclusive": True}, []),
        ({"gpus_per_node": 8, "additional_parameters": {"cpus-per-gpu": 2}}, []),
    ],
    ids=str,
)
def test_gpus_come_with_cpus_unless_the_case_chooses_them(slurm, floor):
    run(**slurm)
    assert re.findall(r"#SBATCH --mincpus=(\d+)", Path("submitted").read_text()) == floor
