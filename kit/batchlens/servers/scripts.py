"""Running the reproducer as its reader will: in a process of its own, with nothing but the standard library."""

import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

from .address import Server
from .launch import Stopped
from .process import supervised
from .protocol import ScriptRun


def run_script(source: str, server: Server, referee: Server | None, beat: Callable[[], None]) -> ScriptRun:
    scratch = Path(tempfile.mkdtemp(prefix="batchlens-"))
    (scratch / "reproduce.py").write_text(source, "utf-8")
    urls = [str(one.address("")) for one in (server, referee) if one]
    keys = {"BATCHLENS_API_KEY": server.api_key or ""}
    with supervised([sys.executable, "-I", "-S", "reproduce.py", *urls], keys, scratch, scratch) as process:
        while (status := process.status()) is None:
            beat()
            if server.stop.wait(0.05):
                raise Stopped
        said, _, count = process.log().partition("\nRequests sent: ")
    damaged = status == 1 and "DAMAGED: " in said
    return ScriptRun(damaged, damaged or status == 0, said.strip(), int(count) if count.strip().isdigit() else 0)
