import json
import os
import signal
import socket
import subprocess
import sys
from pathlib import Path

import batchlens as bl
import pytest
from jupyter_client.manager import start_new_kernel
from support import MOCK, eventually, journal, mock_case, survivors


def test_a_stop_takes_children_that_ignore_sigterm_and_left_the_group(log):
    with bl.launch(f"{MOCK} --stubborn --journal {log}") as server:
        assert len(survivors(log)) == 2 and "started with" in server.log()
    assert not survivors(log)


def test_the_server_dies_with_a_killed_parent(log):
    script = f"import batchlens, time\nwith batchlens.launch({f'{MOCK} --stubborn --journal {log}'!r}): time.sleep(99)"
    with subprocess.Popen([sys.executable, "-c", script]) as parent:
        eventually(lambda: survivors(log))
        parent.kill()
    eventually(lambda: not survivors(log), 10)


@pytest.mark.parametrize("how", ["interrupt_kernel", "restart_kernel", "kill"])
def test_a_real_kernel_leaves_nothing_behind_and_resumes(how, log):
    case = mock_case(f"--causes b --journal {log} --pace 0.002")
    manager, client = start_new_kernel()
    try:
        client.execute(f"import batchlens; batchlens.Investigation({case!r}, 'run').isolate()")
        eventually(lambda: len(journal(log, "launch")) == 2, 60)
        os.kill(manager.provisioner.pid, signal.SIGKILL) if how == "kill" else getattr(manager, how)()
        eventually(lambda: not survivors(log), 10)
    finally:
        client.stop_channels()
        manager.shutdown_kernel(now=True)
    assert bl.Investigation(case, "run", progress=False).isolate().causes == [["--b"]]
    assert sum(entry["launch"][-3:] == ["--a", "--b", "--c"] for entry in journal(log, "launch")) == 1


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("no-such-program --port {port}", "cannot run no-such-program"),
        (f"{sys.executable} -c 'import nothing_here' --port {{port}}", "nothing_here is not installed"),
        (f"{sys.executable} -c 'import time; time.sleep(99)' --port {{port}}", "not ready in"),
        ("server --threads 2", "write {port}"),
    ],
)
def test_a_failed_launch_says_why(command, message):
    with pytest.raises(bl.InputError, match=message), bl.launch(command, ready_timeout=1):
        pass


def test_start_and_stop_commands_are_given_the_setup(log):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{probe.getsockname()[1]}"
    deployment = {
        "url": url,
        "start": "cat {env_file} >> envs; {command} & echo $! > pid",
        "stop": "kill $(cat pid); echo >> stops",
    }
    case = mock_case(f"--causes c --journal {log}", **deployment)
    case["failing"] = f"FAST=1 {case['failing']}"
    assert bl.Investigation(case, "run", progress=False).isolate().causes == [["--c"]]
    assert len(Path("stops").read_text()) == len(journal(log, "launch")) and not survivors(log)
    assert "FAST=1" in Path("envs").read_text()


def test_a_server_already_at_the_url_is_neither_tested_nor_stopped():
    with bl.launch(MOCK) as server:
        run = bl.Investigation(mock_case("", url=server.url, start="true", stop="touch stopped"), "run").sweep()
    assert "already answers" in json.dumps(run.reason) and not Path("stopped").exists()
