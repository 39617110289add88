"""Trials as Slurm jobs. The client runs in the job beside its server, which so stays on loopback."""

import shutil
import signal
import subprocess
import tempfile
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..inputs import InputError
from ..setups.setup import Setup
from .address import Server
from .launch import Local, Lost, StopError, Stopped
from .process import supervised

_POLL_SECONDS = 0.25
_SQUEUE_SECONDS = 5
_FILE_SYSTEM_LAG_SECONDS = 15  # as long as submitit allows


@dataclass
class Slurm:
    local: Local
    workers: int
    parameters: dict[str, Any]  # sbatch's, under submitit's names

    def run[Result](self, setup: Setup, work: Callable[[Server], Result], stop: threading.Event) -> Result:
        try:
            from submitit.core.utils import FailedJobError, UncompletedJobError

            from .sbatch import executor
        except ModuleNotFoundError:
            raise InputError("Slurm needs submitit: in the checkout, run pip install '.[slurm]'") from None
        if not shutil.which("sbatch"):
            raise InputError("the case asks for Slurm, but sbatch is not on the PATH")
        # The nodes must see this folder, and it holds the unmasked setup, so it is private and soon deleted.
        scratch = Path(tempfile.mkdtemp(prefix=".batchlens-job-", dir=Path.home()))
        with _cancelled_afterwards(scratch):
            try:
                job = executor(scratch, self.parameters).submit(_in_job, self.local, setup, work)
            except (ValueError, FailedJobError) as problem:
                raise InputError(f"Slurm refused the job: {str(problem).strip().splitlines()[0]}") from None
            if not _result_arrives(job.paths.result_pickle, scratch, stop):
                raise Lost(f"Slurm job {job.job_id} ended without a result")
            try:
                result: Result | InputError = job.result()
            except UncompletedJobError as problem:
                raise Lost(f"Slurm job {job.job_id} failed: {str(problem).strip().splitlines()[0]}") from None
        if isinstance(result, InputError):
            raise result
        return result


@contextmanager
def _cancelled_afterwards(scratch: Path) -> Iterator[None]:
    """Cancel the job that is named after this folder, even if the kit is killed."""
    cancel = f"scancel --name={scratch.name}"
    with supervised(["true"], {}, Path(), scratch, stop=cancel) as process:
        try:
            yield
        except KeyboardInterrupt:  # otherwise the job has ended by itself
            if failure := process.end():
                raise StopError(f"the job may still be running, since `{cancel}` failed. {failure}") from None
            raise


def _in_job[Result](local: Local, setup: Setup, work: Callable[[Server], Result]) -> Result | InputError:
    # Slurm signals every process of a job that it ends. Dying with the server keeps that from counting as a crash.
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    try:
        return local.run(setup, work, threading.Event())
    except InputError as problem:
        return problem


def _result_arrives(result: Path, scratch: Path, stop: threading.Event) -> bool:
    def appears_within(seconds: float) -> bool:
        for _ in range(round(seconds / _POLL_SECONDS)):
            if stop.wait(_POLL_SECONDS):
                raise Stopped
            if result.exists():
                return True
        return False

    # Without accounting a lost job never reports that it is done, so ask the queue.
    while not appears_within(_SQUEUE_SECONDS):
        if not _queued(scratch.name):
            with suppress(OSError):
                scratch.chmod(0o700)  # makes NFS forget that the file was missing
            return appears_within(_FILE_SYSTEM_LAG_SECONDS)
    return True


def _queued(name: str) -> bool:
    queue = subprocess.run(["squeue", "--noheader", f"--name={name}"], capture_output=True, text=True)
    return bool(queue.returncode or queue.stdout.strip())
