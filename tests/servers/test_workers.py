import json
import re
import signal
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import batchlens as bl
import pytest
from batchlens.case import read_case
from batchlens.servers.launch import free_port
from support import eventually, interruptible, journal, mock_case, survivors

WORKERS = [{"SLOT": "a"}, {"SLOT": "b"}]
# A server holds its worker's lock for as long as it lives. After the sweep, it waits until both workers have had one.
WRAPPER = """
import fcntl, os, sys, time
lock = os.open("lock-" + os.environ["SLOT"], os.O_CREAT | os.O_WRONLY)
os.set_inheritable(lock, True)
fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
if os.path.exists("swept"):
    open("up-" + os.environ["SLOT"], "w").close()
    while not (os.path.exists("up-a") and os.path.exists("up-b")):
        time.sleep(0.05)
open("swept", "w").close()
os.execv(sys.argv[1], sys.argv[1:])
"""
# Only the sweep gets its server. The later ones never finish loading.
SLOW_WRAPPER = """
[ -e swept ] && echo "{\\"pids\\": [$$]}" >> journal.jsonl && exec sleep 600
touch swept
exec "$@"
"""


def quick_case(log, **keys):
    return mock_case(f"--causes b --rate 1 --journal {log}", concurrency=[8], workers=WORKERS, **keys)


def test_launches_run_side_by_side_each_on_a_worker_of_its_own(log, capsys):
    Path("wrapper.py").write_text(WRAPPER)
    keys = quick_case(log, ready_timeout=60)
    keys |= {side: f"SLOT={side} {{python}} wrapper.py {keys[side]}" for side in ("failing", "working")}
    case = bl.Investigation(keys, "run")
    trials = case.toggle_each().trials[1:]
    assert {trial.off[0]: trial.outcome for trial in trials} == {"--a": "corrupt", "--b": "clean", "--c": "corrupt"}
    assert {path.name for path in Path().glob("lock-*")} == {"lock-a", "lock-b"}
    assert all(trial.setup.env == {"SLOT": "failing"} for trial in trials) and not survivors(log)
    assert case.options.fixed == {"SLOT": "`workers` sets it"}
    said = capsys.readouterr().err
    assert "Launch 3: without --b" in said and "Launch 3 has ended:\n  clean\n" in said
    assert re.search(r"(?m)^  \[3\] .*concurrency 8", said)

    assert len(bl.Investigation(keys | {"workers": None}, "run").trials.trials) == 4


def test_servers_that_are_still_loading_never_share_a_port():
    with ExitStack() as launches:
        assert len({launches.enter_context(free_port()) for _ in range(1000)}) == 1000


def test_ctrl_c_leaves_no_server(log):
    keys = quick_case(log)
    Path("wrapper.sh").write_text(SLOW_WRAPPER)
    keys |= {side: f"sh wrapper.sh {keys[side]}" for side in ("failing", "working")}
    Path("case.json").write_text(json.dumps(keys))
    command = [sys.executable, "-m", "batchlens", "investigate", "case.json"]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL, preexec_fn=interruptible) as kit:
        try:
            eventually(lambda: len(journal(log, "pids")) == 3, 90)
        finally:
            kit.send_signal(signal.SIGINT)
    assert kit.returncode == 130 and len(journal(log, "launch")) == 1 and not survivors(log)


def test_with_start_a_trial_is_kept_though_its_stop_fails(log):
    deployment = {"url": "http://127.0.0.1:{port}", "start": "cat {env_file} >> envs; {command}"}
    keys = quick_case(log, stop="[ ! -e stopped ] && touch stopped", **deployment)
    with pytest.raises(bl.InputError, match="`stop` failed"):
        bl.Investigation(keys, "run", progress=False).toggle_each()
    assert len(bl.Investigation("run").trials.trials) == 2
    assert set(Path("envs").read_text().split()) == {"SLOT=a", "SLOT=b"} and not survivors(log)


def test_values_keep_their_spelling_and_no_workers_variable_is_an_option():
    launched = '{python} -c \'import os, sys; sys.exit("Error: got " + os.environ["SHARE"])\''
    Path("case.yaml").write_text(
        f"failing: >\n  SHARE=1 FAST=1 {launched} --port {{port}}\nworkers: [{{SHARE: 0.50, FAST: OFF}}]"
    )
    case = bl.Investigation("case.yaml", progress=False)
    assert case.options.rows == [] and "got 0.50" in case.sweep().reason


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"workers": 2}, "must list the variables"),
        ({"workers": []}, "must list the variables"),
        ({"workers": [{}] * 17}, "1 to 16"),
        ({"workers": ["A=1"]}, r"workers\[0\] in the case must be a mapping"),
        ({"workers": [{"A=1": ""}]}, "no variable's name"),
        ({"workers": WORKERS, "slurm": {}}, "under Slurm"),
        ({"workers": WORKERS, "url": "http://127.0.0.1:1"}, "not both"),
        ({"workers": WORKERS, "url": "http://127.0.0.1:1", "start": "up", "stop": "down"}, "write {port} in `url`"),
    ],
)
def test_bad_workers_say_what_to_write(keys, message):
    with pytest.raises(bl.InputError, match=message):
        read_case({"failing": "x --port {port}", **keys})
