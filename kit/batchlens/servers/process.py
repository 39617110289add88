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


class Process:
    def __init__(self, keeper: subprocess.Popen[bytes], log: IO[bytes]) -> None:
        self._keeper, self._log = keeper, log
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


@contextmanager
def supervised(
    command: Sequence[str], env: Mapping[str, str], directory: Path, scratch: Path, stop: str | None = None
) -> Iterator[Process]:
    """Run a command in its own process group. Afterwards run `stop`, end its family and delete `scratch`."""
    order = {"command": command, "env": {**os.environ, "PYTHONUNBUFFERED": "1", **env}, "stop": stop}
    order |= {"directory": str(directory), "scratch": str(scratch)}
    with (
        # The raw log may hold keys, so it has no name on disk.
        tempfile.TemporaryFile("a+b") as log,
        subprocess.Popen(
            [sys.executable, "-P", warden.__file__],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=log,
            start_new_session=True,
        ) as keeper,
    ):
        assert keeper.stdin
        try:
            keeper.stdin.write(json.dumps(order).encode() + b"\n")
            keeper.stdin.flush()
            yield Process(keeper, log)
        finally:
            with suppress(BrokenPipeError):
                # A word, not only the close: a forked child of the kit may hold the pipe open.
                os.write(keeper.stdin.fileno(), b"stop\n")
            if keeper.wait() < 0:
                warden.end(set(), str(scratch))
