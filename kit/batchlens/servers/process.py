"""A command that cannot outlive the kit."""

import json
import os
import select
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

from . import warden

LOG_HEAD, LOG_TAIL = 1_000_000, 4_000_000
STOP_LOG_LINES = 5


class Process:
    def __init__(self, keeper: subprocess.Popen[bytes], tag: str, log: IO[bytes], stop_log: IO[bytes]) -> None:
        self._keeper, self._tag, self._log, self._stop_log = keeper, tag, log, stop_log
        self._status: int | None = None

    def status(self) -> int | None:
        """The command's exit status, or None while it runs."""
        assert self._keeper.stdout
        if self._status is None and select.select([self._keeper.stdout], [], [], 0)[0]:
            self._status = int(self._keeper.stdout.readline() or 127)
        return self._status

    def log(self) -> str:
        """The start and the end of what it has printed."""
        descriptor = self._log.fileno()
        tail_start = max(LOG_HEAD, os.fstat(descriptor).st_size - LOG_TAIL)
        gap = b"\n[part of the log is left out]\n" if tail_start > LOG_HEAD else b""
        printed = os.pread(descriptor, LOG_HEAD, 0) + gap + os.pread(descriptor, LOG_TAIL, tail_start)
        return printed.decode(errors="replace")

    def end(self) -> str | None:
        """Run the stop command and end the family, once. If the stop command failed, returns how."""
        assert self._keeper.stdin
        if self._keeper.returncode is None:
            with suppress(BrokenPipeError):
                # A word, not only the close: a forked child of the kit may hold the pipe open.
                os.write(self._keeper.stdin.fileno(), b"stop\n")
            if self._keeper.wait() < 0:
                warden.end(set(), self._tag, session=self._keeper.pid)
        if self._keeper.returncode == 0:
            return None
        self._stop_log.seek(0)
        last_lines = self._stop_log.read().decode(errors="replace").strip().splitlines()[-STOP_LOG_LINES:]
        return "\n    ".join([f"It ended with status {self._keeper.returncode}.", *last_lines])


@contextmanager
def supervised(
    command: Sequence[str],
    env: Mapping[str, str],
    directory: Path,
    scratch: Path,
    stop: str | None = None,
    stops_again: bool = False,
) -> Iterator[Process]:
    """Run a command in its own process group. Afterwards run `stop`, end its family and delete `scratch`."""
    order = {"command": command, "env": {**os.environ, "PYTHONUNBUFFERED": "1", **env}, "stops_again": stops_again}
    order |= {"directory": str(directory), "scratch": str(scratch), "stop": stop}
    with (
        # The raw logs may hold keys, so they have no name on disk.
        tempfile.TemporaryFile("a+b") as log,
        tempfile.TemporaryFile("a+b") as stop_log,
        subprocess.Popen(
            [sys.executable, "-P", warden.__file__],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=log,
            pass_fds=[stop_log.fileno()],
            start_new_session=True,
        ) as keeper,
    ):
        assert keeper.stdin
        process = Process(keeper, str(scratch), log, stop_log)
        try:
            keeper.stdin.write(json.dumps(order | {"stop_log": stop_log.fileno()}).encode() + b"\n")
            keeper.stdin.flush()
            yield process
        finally:
            process.end()
