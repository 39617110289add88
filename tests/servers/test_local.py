import json
import os
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import batchlens as bl
import psutil
import pytest
from jupyter_client.manager import start_new_kernel
from support import MOCK, cli, eventually, interruptible, journal, mock_case, survivors


@pytest.fixture
def port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@pytest.fixture
def no_leftovers(log):
    """Ends what a failing test would leave running."""
    yield
    for pid in survivors(log):
        os.kill(pid, signal.SIGKILL)


@pytest.fixture
def remote(port, log):
    """A case whose server is out of the kit's reach, as a container is: `start` only asks for it."""
    os.mkfifo("wanted")
    command = f"{MOCK} --journal {log}".replace("{port}", str(port))
    with subprocess.Popen(["sh", "-c", f"read line < wanted; exec {command}"]) as server:
        yield quick_case(port, start="echo > wanted")
        server.kill()


def quick_case(port, fault="", **deployment):
    keys = {"url": f"http://127.0.0.1:{port}", "concurrency": [8], "shapes": ["plain"], "rule_out": 0.3}
    return mock_case(fault, **keys, **deployment)


def test_a_stop_takes_children_that_ignore_sigterm_and_left_the_group(log):
    with bl.launch(f"{MOCK} --stubborn --journal {log}") as server:
        assert len(survivors(log)) == 2 and "started with" in server.log()
    assert not survivors(log)


@pytest.mark.parametrize("detach", ["env -i", "env -i setsid"])
def test_a_server_that_a_wrapper_sets_loose_is_stopped(detach, log, no_leftovers):
    Path("wrapper.sh").write_text(f'({detach} "$@" &)\nsleep 99')
    with bl.launch(f"sh wrapper.sh {MOCK} --journal {log}"):
        assert survivors(log)
    assert not survivors(log)


def test_a_loose_server_is_stopped_even_if_its_watchdog_is_killed(log, no_leftovers):
    Path("wrapper.sh").write_text('echo $PPID > watchdog\n(env -i "$@" &)\nsleep 99')
    with bl.launch(f"sh wrapper.sh {MOCK} --journal {log}"):
        psutil.Process(int(Path("watchdog").read_text())).kill()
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


def test_start_and_stop_commands_are_given_the_setup(log, port):
    deployment = {
        "url": f"http://127.0.0.1:{port}",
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


def test_a_failing_stop_is_reported_at_once(remote, log):
    Path("case.json").write_text(json.dumps(remote | {"stop": "echo no such container, api_key=abc12345; exit 3"}))
    done = cli("investigate", "case.json", "--out", "run", timeout=60)
    assert done.returncode == 2 and time.time() - journal(log, "arrived")[-1]["arrived"] < 9
    assert "`stop` failed" in done.stderr and "status 3" in done.stderr and "no such container" in done.stderr
    assert "abc12345" not in done.stderr


def test_a_server_that_outlives_a_successful_stop_is_reported(remote):
    with pytest.raises(bl.InputError, match="still answers"):
        bl.Investigation(remote | {"stop": "true"}, "run").sweep()


def test_a_failing_stop_keeps_the_finished_trial(port):
    with pytest.raises(bl.InputError, match="`stop` failed"):
        bl.Investigation(quick_case(port, start="{command}", stop="false"), "run").sweep()
    assert bl.Investigation(folder="run").sweep().verdict == "healthy"


def test_a_failing_stop_is_reported_while_the_server_may_still_be_loading(port):
    with pytest.raises(bl.InputError, match="`stop` failed"):
        bl.Investigation(quick_case(port, start="true", stop="false", ready_timeout=0.2), "run").sweep()


@pytest.mark.parametrize(
    ("start", "words"), [("exit 1", "did not start"), ("{command}", "crash"), ("{command} &", "crash")]
)
def test_stop_may_fail_when_the_server_has_died(start, words, port):
    case = quick_case(port, "--causes always --symptom crash", start=start, stop="false")
    assert words in bl.Investigation(case, "run").sweep().reason


def test_stop_may_wait_for_the_servers_process_to_vanish(port):
    stop = "kill $(cat pid); timeout 20 tail --pid=$(cat pid) --sleep-interval=0.05 -f /dev/null"
    case = quick_case(port, start="{command} & echo $! > pid", stop=stop)
    assert bl.Investigation(case, "run").sweep().verdict == "healthy"


def test_a_slurm_job_that_cannot_be_cancelled_is_reported(tmp_path):
    programs = {
        "sbatch": "echo Submitted batch job 1",
        "srun": "",
        "squeue": "touch queued; echo 1",
        "scancel": "false",
    }
    for name, script in programs.items():
        Path(name).write_text(f"#!/bin/sh\n{script}\n")
        Path(name).chmod(0o755)
    Path("case.json").write_text(json.dumps(mock_case("", slurm={})))
    command = [sys.executable, "-m", "batchlens", "investigate", "case.json"]
    env = os.environ | {"PATH": f"{tmp_path}:{os.environ['PATH']}", "HOME": str(tmp_path)}
    with subprocess.Popen(command, env=env, stderr=subprocess.PIPE, text=True, preexec_fn=interruptible) as kit:
        try:
            eventually(Path("queued").exists)
        finally:
            kit.send_signal(signal.SIGINT)
        assert "the job may still be running" in kit.stderr.read()
