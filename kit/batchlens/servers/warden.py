"""Runs one command and outlives the kit just long enough to clean up after it.

The kit holds this script's standard input. When that closes, or the kit is gone, however it died, the command's
whole family is ended and the stop command is run. It is a script, started in a session of its own, so that
neither a kernel's interrupt nor its death reaches it. It exits with the stop command's status.
"""

import contextlib
import ctypes
import io
import json
import os
import select
import shutil
import signal
import subprocess
import sys
import time
from typing import Any

import psutil

GRACE_SECONDS = 5
STOP_SECONDS = 600
TAG = "BATCHLENS_LAUNCH"
TIMED_OUT = 124  # the status that `timeout` gives
PR_SET_CHILD_SUBREAPER = 36


class Children:
    """This process's descendants. On Linux it adopts their orphans, so that none can leave the family."""

    def __init__(self) -> None:
        if sys.platform == "linux":
            ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
        self.seen: set[psutil.Process] = set()
        self._statuses: dict[int, int] = {}

    def count(self) -> None:
        self.seen |= set(psutil.Process().children(recursive=True))

    def status(self, child: subprocess.Popen[bytes]) -> int | None:
        # Every child is reaped, or a stop command that waits for a pid to vanish would wait for ever.
        with contextlib.suppress(ChildProcessError):
            while True:
                pid, status = os.waitpid(-1, os.WNOHANG)
                if not pid:
                    break
                self._statuses[pid] = os.waitstatus_to_exitcode(status)
        return self._statuses.get(child.pid)


def strays(tag: str, session: int) -> set[psutil.Process]:
    """Processes that kept this launch's tag or its session, even if they lost their parent."""
    found = set()
    for process in psutil.process_iter(["environ"]):
        with contextlib.suppress(OSError):
            if (process.info["environ"] or {}).get(TAG) == tag or os.getsid(process.pid) == session:
                found.add(process)
    return found - {psutil.Process()}


def alive(process: psutil.Process) -> bool:
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.Error:
        return False


def end(family: set[psutil.Process], tag: str, session: int) -> None:
    """Returns when all are gone, so that their GPU memory is free."""
    for signal_number, patience in ((signal.SIGTERM, GRACE_SECONDS), (signal.SIGKILL, STOP_SECONDS)):
        family = set(filter(alive, family | strays(tag, session)))
        for process in family:
            with contextlib.suppress(psutil.Error):
                process.send_signal(signal_number)
        deadline = time.monotonic() + patience
        while any(map(alive, family)) and time.monotonic() < deadline:
            time.sleep(0.01)


def run_command(order: dict[str, Any], children: Children, parent: int) -> None:
    """Returns when the kit dismisses this script, or is gone."""
    child = subprocess.Popen(
        order["command"],
        env=order["env"] | {TAG: order["scratch"]},
        cwd=order["directory"],
        stdin=subprocess.DEVNULL,
        stdout=sys.stderr,
        process_group=0,
    )
    reported, next_count = False, 0.0
    while os.getppid() == parent and "dismissed" not in order and not select.select([sys.stdin], [], [], 0.05)[0]:
        status = children.status(child)
        if status is not None and not reported:
            reported = True
            print(status, flush=True)
        if time.monotonic() > next_count:
            children.count()
            next_count = time.monotonic() + 1


def run_stop(order: dict[str, Any], children: Children) -> int:
    child = subprocess.Popen(
        order["stop"],
        shell=True,
        env=order["env"],
        cwd=order["directory"],
        stdin=subprocess.DEVNULL,
        stdout=order["stop_log"],
        stderr=subprocess.STDOUT,
        start_new_session=True,  # what it leaves running on purpose is no stray
    )
    deadline = time.monotonic() + STOP_SECONDS
    while (status := children.status(child)) is None:
        if time.monotonic() > deadline:
            os.killpg(child.pid, signal.SIGKILL)
            return TIMED_OUT
        time.sleep(0.01)
    return status if status >= 0 else 128 - status


def main() -> int:
    # Unbuffered, or a dismissal that follows at once would be swallowed with the order.
    parent, order = os.getppid(), json.loads(io.FileIO(0, closefd=False).readline())
    for signal_number in (signal.SIGTERM, signal.SIGHUP, signal.SIGINT):
        signal.signal(signal_number, lambda *_: order.update(dismissed=True))
    children = Children()
    try:
        try:
            run_command(order, children, parent)
        except OSError as problem:
            print(f"error: cannot run {order['command'][0]}: {problem.strerror}", file=sys.stderr)
        children.count()
        return run_stop(order, children) if order["stop"] else 0
    finally:
        end(children.seen, order["scratch"], session=os.getpid())
        if order["stops_again"]:
            run_stop(order, children)
        shutil.rmtree(order["scratch"], ignore_errors=True)


if __name__ == "__main__":
    sys.exit(main())
