"""An old result never passes for a new one, and an interrupted search still resumes."""

import os
import shutil
import socket
import sys
from pathlib import Path

import batchlens as bl
import pytest
from support import TESTS, journal

QUICK = {"concurrency": [1, 8], "rule_out": 0.3, "shapes": ["plain"], "workload": {"prompts": 8, "max_tokens": 16}}
SERVER = """
import sys
import mock_server
from engine.scheduler import CAUSES

mock_server.serve(mock_server.parse([*sys.argv[1:], "--causes", CAUSES, "--rate", "1", "--journal", "launches.txt"]))
"""


def write(path, text):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(text)


def launches():
    return len(journal(Path("launches.txt"), "launch"))


def plant(causes):
    """Edit the engine's source, so that these options bring a fault."""
    write("engine/scheduler.py", f"CAUSES = {causes!r}")


@pytest.fixture(autouse=True)
def engine(monkeypatch):
    """A healthy engine in a checkout of its own, with a console script."""
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")
    write("engine/__init__.py", "")
    write("engine/__main__.py", SERVER)
    write("serve-it", f"#!{sys.executable}\nimport engine.__main__")
    Path("serve-it").chmod(0o755)
    plant("")
    for name in ("mock_server.py", "toy_model.py"):
        shutil.copy(TESTS / name, name)


def opened(arguments="", program="{python} -m engine", config=None, check=None, **keys):
    command = f"{program} --port {{port}} {arguments}"
    setups = {"failing": {"command": f"{command} --a --b --c"}, "working": {"command": command}}
    for setup in setups.values() if config else ():
        setup["config"] = config
    return bl.Investigation(QUICK | setups | keys, "run", check=check)


@pytest.fixture
def deployed():
    """Opens a case whose server is started by a command that the kit cannot see into."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{probe.getsockname()[1]}"
    write("deploy", f'exec {sys.executable} -m engine "$@"')
    return lambda **keys: opened(program="sh deploy", url=url, start="{command}", stop="true", **keys)


def test_an_unchanged_case_is_reused_and_says_so(capsys):
    assert "Reusing" not in repr(opened("--notes launches.txt").isolate())
    again = opened("--notes launches.txt").isolate()
    assert again.verdict == "healthy" and launches() == 1
    assert "Reusing 1 trial" in repr(again) and "Reusing 1 trial" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("--model hf_Meta-Llama-3-8B-Instruct", "--model hf_Meta-Llama-3-70B-Instruct"),
        ("--odd-pass 1", "--odd-pass 2"),
    ],
)
def test_a_change_is_noticed_in_what_looks_secret(before, after):
    opened(before).sweep()
    opened(after).sweep()
    assert launches() == 2


@pytest.mark.parametrize(("arguments", "name"), [("--kv $KV", "KV"), ("", "VLLM_USE_V1")])
def test_a_changed_variable_is_noticed(arguments, name, monkeypatch):
    for value in ("0", "1", "0"):
        monkeypatch.setenv(name, value)
        opened(arguments).sweep()
    assert launches() == 2


@pytest.mark.parametrize("program", ["{python} -m engine", "./serve-it", "{python} serve-it.py"])
def test_edited_source_is_noticed(program):
    shutil.copy("serve-it", "serve-it.py")
    assert opened(program=program).sweep().verdict == opened(program=program).sweep().verdict == "healthy"
    assert launches() == 1
    plant("a")
    assert opened(program=program).sweep().verdict == "corrupt"


def test_an_open_investigation_notices_an_edit_too():
    case = opened()
    assert case.sweep().verdict == "healthy"
    plant("b")
    assert case.toggle("--b").outcomes == ["corrupt", "clean"]


@pytest.mark.parametrize(
    ("file", "named"),
    [
        ("my model/model.safetensors", {"arguments": "--model 'my model'"}),
        ("weights.dat", {"arguments": "--weights=weights.dat"}),
        ("draft/config.json", {"arguments": """--draft '{"model": "./draft"}'"""}),
        ("chat.jinja", {"config": {"text": {"template": "chat.jinja"}}}),
    ],
)
def test_a_replaced_file_is_noticed_even_at_the_same_size_and_date(file, named):
    for content in ("old", "new"):
        write(file, content)
        os.utime(file, (0, 0))
        opened(**named).sweep()
        opened(**named).sweep()
    assert launches() == 2


def test_an_edit_during_a_search_stops_it():
    def edit_once(prompt, text):
        if launches() == 2:
            plant("")

    plant("a")
    case = opened(check=edit_once)
    with pytest.raises(bl.InputError, match="changed while trials ran"):
        case.isolate()
    assert not case.conclusion().causes


def test_a_folder_gives_no_way_to_try_passwords(monkeypatch, tmp_path):
    keys = set()
    for user in ("owner", "reader", "owner"):
        monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / user))
        shutil.rmtree("run", ignore_errors=True)
        keys.add(opened("--db-pass 1234").enter("corrupt").trials.trials[0].key)
    assert len(keys) == 2


@pytest.mark.parametrize("hidden", [{"arguments": "--model some-org/some-model"}, {"program": "sh deploy"}])
def test_a_verdict_is_not_repeated_where_a_change_cannot_be_seen(hidden, deployed):
    opened(**hidden).isolate()
    assert "Reusing" not in repr(opened(**hidden).isolate()) and launches() == 2


def test_a_finished_search_behind_a_start_command_is_proved_anew(deployed):
    plant("a")
    assert deployed().isolate().causes == [["--a"]]
    plant("c")
    case = deployed()
    assert "cannot see a change in what `start` deploys" in repr(case.conclusion())
    assert case.isolate().causes == bl.Investigation(folder="run").conclusion().causes == [["--c"]]
    plant("")
    assert case.isolate().verdict == "healthy"


def test_an_interrupted_search_behind_a_start_command_resumes(deployed):
    plant("a,b")
    assert not deployed().isolate(budget=2).complete
    found = deployed().isolate()
    assert found.causes == [["--a"], ["--b"]] and "Reusing 2 trials" in repr(found)
    assert found.summary["launches"] == launches() and len(found.trials.by("sweep").trials) == 1


def test_a_fault_that_was_mended_during_an_interruption_gets_no_cause(deployed):
    plant("a")
    deployed().isolate(budget=1)
    plant("")
    found = deployed().isolate()
    assert (found.verdict, found.causes) == ("healthy", [])


def test_each_sweep_of_a_url_is_new():
    with bl.launch("./serve-it --port {port}") as server:
        case = bl.Investigation(QUICK | {"url": server.url}, "run")
        assert case.sweep().verdict == "healthy"
    assert case.sweep().verdict == "inconclusive" and case.trials.outcomes == ["unresolved"]


def test_a_launch_that_did_not_start_is_tried_again():
    plant("a")
    gate = "import os, sys\nassert not os.path.exists('busy'), 'the GPU is busy'\n"
    write("engine/__init__.py", gate)
    case, busy = opened(), Path("busy")
    busy.touch()
    assert case.sweep().verdict == "inconclusive"
    busy.unlink()
    assert case.sweep().verdict == "corrupt"
    busy.touch()
    assert case.toggle("--a").outcomes == ["corrupt", "unresolved"]
    busy.unlink()
    assert case.toggle("--a").outcomes == ["corrupt", "clean"]
