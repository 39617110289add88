"""The launcher interface, and the launchers that run on this machine."""

import os
import platform
import re
import shutil
import socket
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Protocol

from ..inputs import InputError
from ..masking import Redactor
from ..setups.listening import on_loopback
from ..setups.options import value_of
from ..setups.setup import Setup, expanded
from ..setups.table import Engine
from .address import Server
from .deploying import deployed, direct
from .logs import why_it_failed
from .process import Process, supervised

READY_SECONDS = 3600
NO_GPU = "none found"
CLOSING_SECONDS = 10  # how long a server may go on answering after `stop` has returned
_PORTS_IN_USE: set[int] = set()
_PORTS_LOCK = threading.Lock()


class LaunchError(InputError):
    """The server did not come up."""

    log = ""


class StopError(InputError):
    """The server may still be running, so nothing more should be launched."""

    finished: Any = None  # the result of the work, if that was done: it is sound, and the caller should keep it


class Lost(Exception):
    """The trial's machine went away, which says nothing about the setup."""


class Stopped(KeyboardInterrupt):
    """The user asked for a stop from another thread."""


class Launcher(Protocol):
    @property
    def workers(self) -> int:
        """How many trials may run side by side."""

    def run[Result](self, setup: Setup, work: Callable[[Server], Result], stop: threading.Event) -> Result:
        """Serve a setup, do the work beside it, and leave nothing running."""


@dataclass
class Running:
    """A server that somebody else started."""

    url: str
    workers = 1

    def run[Result](self, setup: Setup, work: Callable[[Server], Result], stop: threading.Event) -> Result:
        server = Server(self.url, stop=stop)
        if server.call("/v1/models") is None and server.call("/health") is None:
            raise LaunchError(f"nothing answers at {Redactor().text(self.url)}; check the address and that it is up")
        return work(server)


@dataclass
class Local:
    """A process of this machine; or, with `start`, whatever the user's own commands deploy at `url`."""

    engine: Engine
    directory: Path = Path()
    ready_seconds: float = READY_SECONDS
    url: str = "http://127.0.0.1:{port}"
    start: str | None = None
    stop: str | None = None
    workers = 1

    def run[Result](self, setup: Setup, work: Callable[[Server], Result], stop: threading.Event) -> Result:
        finished = None
        try:
            with self.serve(setup, stop) as server:
                finished = work(server)
        except StopError as failure:
            failure.finished = finished
            raise
        return finished

    @contextmanager
    def serve(self, setup: Setup, stop: threading.Event) -> Iterator[Server]:
        with free_port() as port, self._serve_at(port, setup, stop) as server:
            yield server

    @contextmanager
    def _serve_at(self, port: int, setup: Setup, stop: threading.Event) -> Iterator[Server]:
        began = time.monotonic()
        server = Server(
            self.url.replace("{port}", str(port)), owned=True, api_key=_api_key(setup, self.engine), stop=stop
        )
        if not self.start:
            setup = on_loopback(setup, self.engine)
        elif server.ready(self.engine):
            raise LaunchError("a server already answers at `url`, and would be tested in place of the setup; stop it")
        scratch = Path(tempfile.mkdtemp(prefix="batchlens-"))
        config = scratch / setup.config_file
        config.write_text(setup.config_at(port), "utf-8")
        values = {"port": str(server.address("").port or port), "config": str(config), "python": sys.executable}
        if self.start:
            plan = deployed(setup, values, self.start, self.stop or "", scratch / "env")
        else:
            plan = direct(replace(setup, env={**self.engine.launch_env, **setup.env}), values)
        redactor = Redactor(vars(setup), self.url, self.start, self.stop)
        with supervised(plan.command, plan.env, self.directory, scratch, plan.stop, plan.stops_again) as process:
            # A start command may return while its server lives on.
            server.log, server.exited = process.log, lambda: process.status() not in (None, 0 if self.start else None)
            try:
                self._wait_until_ready(server, process, redactor)
                server.launch_seconds = time.monotonic() - began
                server.environment = {} if self.start else this_machine()
                yield server
            finally:
                if plan.stop:
                    self._take_down(server, process, redactor)

    def _take_down(self, server: Server, process: Process, redactor: Redactor) -> None:
        """Run `stop`, and raise unless the server is gone."""
        # After a crash there is nothing to stop, and commands such as `docker stop` then fail.
        crashed = server.exited() or (server.launch_seconds > 0 and server.refuses_connections())
        failure = process.end()
        stop = "`stop`" if self.start else "the container's removal"
        advice = f"Stop the server yourself, {'mend `stop`, ' if self.start else ''}and run again."
        if failure and not crashed:
            raise StopError(redactor.text(f"{stop} failed, so the server may still be running. {advice} {failure}"))
        deadline = time.monotonic() + CLOSING_SECONDS
        while server.ready(self.engine):
            if failure or time.monotonic() > deadline:
                problem = f"the server still answers at {server.url} after {stop}. {advice} {failure or ''}"
                raise StopError(redactor.text(problem.strip()))
            time.sleep(0.2)

    def _wait_until_ready(self, server: Server, process: Process, redactor: Redactor) -> None:
        began = time.monotonic()
        while not server.ready(self.engine):
            waited = time.monotonic() - began
            if server.exited() or waited > self.ready_seconds:
                log = redactor.text(process.log())
                what = (
                    f"exited with status {process.status()}" if server.exited() else f"was not ready in {waited:.0f} s"
                )
                error = LaunchError(f"the server {what}. {why_it_failed(log)}".strip())
                error.log = log
                raise error
            if server.stop.wait(min(1, 0.02 + waited / 20)):
                raise Stopped


def _api_key(setup: Setup, engine: Engine) -> str | None:
    given = value_of(setup, engine, "--api-key") or setup.env.get("VLLM_API_KEY") or setup.env.get("LLAMA_API_KEY")
    return re.split("[ ,]", expanded(str(given), {}))[0] if given else None


@contextmanager
def free_port() -> Iterator[int]:
    """A port that no other launch has. The system calls it free until its server has loaded, which takes minutes."""
    with _PORTS_LOCK:
        while (port := _unbound_port()) in _PORTS_IN_USE:
            pass
        _PORTS_IN_USE.add(port)
    try:
        yield port
    finally:
        _PORTS_IN_USE.remove(port)


def _unbound_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])


def this_machine() -> dict[str, str]:
    facts = {"system": f"{platform.system()} {platform.machine()}, {os.cpu_count()} CPU cores", "GPUs": NO_GPU}
    if Path("/dev/kfd").exists():
        facts["GPUs"] = "AMD"
    if shutil.which("nvidia-smi"):
        query = ["nvidia-smi", "--query-gpu=name,driver_version", "--format=csv,noheader"]
        try:
            gpus = subprocess.run(query, capture_output=True, text=True, timeout=20, check=True).stdout.splitlines()
            name, _, facts["driver"] = gpus[0].rpartition(", ")
            facts["GPUs"] = f"{len(gpus)} x {name}"
        except subprocess.SubprocessError, IndexError:
            facts["GPUs"] = "nvidia-smi failed"
    return facts
