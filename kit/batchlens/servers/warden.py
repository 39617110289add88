"""Runs one command and outlives the kit just long enough to clean up after it.

The kit holds this script's standard input. When that closes, or the kit is gone, however it died, the command's
whole family is ended and the stop command is run. It is a script, started in a session of its own, so that
neither a kernel's interrupt nor its death reaches it.
"""

import contextlib
import io
import json
import os
import select
import shutil
import signal
import subprocess
import sys
import time

import psutil

GRACE_SECONDS = 5
STOP_SECONDS = 600
TAG = "BATCHLENS_LAUNCH"


def tagged(tag: str) -> set[psutil.Process]:
    """Processes that inherited this launch's tag, even if they left its group and lost their parent."""
    return {p for p in psutil.process_iter(["environ"]) if (p.info["environ"] or {}).get(TAG) == tag}


def alive(process: psutil.Process) -> bool:
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.Error:
        return False


def end(family: set[psutil.Process], tag: str) -> None:
    """Returns when all are gone, so that their GPU memory is free."""
    for signal_number, patience in ((signal.SIGTERM, GRACE_SECONDS), (signal.SIGKILL, STOP_SECONDS)):
        family = set(filter(alive, family | tagged(tag)))
        for process in family:
            with contextlib.suppress(psutil.Error):
                process.send_signal(signal_number)
        deadline = time.monotonic() + patience
        while any(map(alive, family)) and time.monotonic() < deadline:
            time.sleep(0.01)


def main() -> None:
    # Unbuffered, or a dismissal that follows at once would be swallowed with the order.
    parent, order = os.getppid(), json.loads(io.FileIO(0, closefd=False).readline())
    for signal_number in (signal.SIGTERM, signal.SIGHUP, signal.SIGINT):
        signal.signal(signal_number, lambda *_: order.update(dismissed=True))
    env, family = order["env"] | {TAG: order["scratch"]}, set()
    shared = {"cwd": order["directory"], "stdin": subprocess.DEVNULL, "stdout": sys.stderr}
    try:
        child = subprocess.Popen(order["command"], env=env, start_new_session=True, **shared)
        reported, next_census = False, 0.0
        while os.getppid() == parent and "dismissed" not in order and not select.select([sys.stdin], [], [], 0.05)[0]:
            if not reported and child.poll() is not None:
                reported = True
                print(child.returncode, flush=True)
            if time.monotonic() > next_census:
                family |= set(psutil.Process().children(recursive=True))
                next_census = time.monotonic() + 1
    except OSError as problem:
        print(f"error: cannot run {order['command'][0]}: {problem.strerror}", file=sys.stderr)
    finally:
        family |= set(psutil.Process().children(recursive=True))
        try:
            if order["stop"]:
                subprocess.run(order["stop"], shell=True, env=order["env"], timeout=STOP_SECONDS, **shared)
        finally:
            end(family, order["scratch"])
            shutil.rmtree(order["scratch"], ignore_errors=True)


if __name__ == "__main__":
    main()
