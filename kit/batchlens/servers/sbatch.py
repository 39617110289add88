"""What sbatch is asked for, and in which environment. This module needs the `slurm` extra."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import submitit

_DEFAULT_MINUTES = 240
_CPUS_BESIDE_THE_GPUS = 3  # for the server's front end, its scheduler and the kit's client
_CPU_FLAGS = {"cpus_per_task", "cpus_per_gpu", "mincpus", "exclusive"}
_OF_THE_ENCLOSING_JOB = re.compile(
    r"(SLURMD?|SRUN|SUBMITIT|PMIX?)_.*|MASTER_(ADDR|PORT)|(LOCAL_)?(RANK|WORLD_SIZE)",
)
_OF_THE_CLUSTER = {"SLURM_CONF", "SLURM_CONF_SERVER", "SLURM_CLUSTERS", "SLURM_JWT"}


class _Executor(submitit.SlurmExecutor):
    def _make_submission_command(self, submission_file_path: Path) -> list[str]:
        # Not submitit's clean_env, which drops SLURM_CONF and changes os.environ under the other workers' threads.
        unset = [word for name in _inherited_variables() for word in ("-u", name)]
        return ["env", *unset, *super()._make_submission_command(submission_file_path)]


def executor(folder: Path, parameters: Mapping[str, Any]) -> submitit.SlurmExecutor:
    """Its job is named after the folder."""
    extra = dict(parameters.get("additional_parameters") or {})
    flags = {name.replace("-", "_"): value for name, value in {**parameters, **extra}.items() if value is not None}
    if (gpus := _gpus(flags)) and not _CPU_FLAGS & flags.keys():
        # Slurm's own default is one CPU. Unlike cpus_per_task, a floor leaves a cluster's DefCpuPerGPU in force.
        extra["mincpus"] = gpus + _CPUS_BESIDE_THE_GPUS
    made = _Executor(folder, max_num_timeout=0)
    made.update_parameters(
        **{"time": _DEFAULT_MINUTES, **parameters, "job_name": folder.name, "additional_parameters": extra}
    )
    return made


def _gpus(flags: Mapping[str, Any]) -> int:
    """How many the job asks for. Slurm takes lists of `8`, `h100:8` or, in gres, `gpu`, `gpu:h100:8`."""
    asked = [entry for entry in str(flags.get("gres", "")).split(",") if entry.partition(":")[0] == "gpu"]
    for name in flags.keys() & {"gpus", "gpus_per_node", "gpus_per_task"}:
        asked += str(flags[name]).split(",")
    counts = [entry.rpartition(":")[2] for entry in asked]
    return sum(int(count) if count.isdecimal() else 1 for count in counts)


def _inherited_variables() -> list[str]:
    """Those by which a job that the kit runs in would impose its CPUs, memory and ranks on a new one."""
    if "SLURM_JOB_ID" not in os.environ:
        return []
    return [name for name in list(os.environ) if _OF_THE_ENCLOSING_JOB.fullmatch(name) and name not in _OF_THE_CLUSTER]
