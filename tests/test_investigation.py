import gzip
import json
import random
import re
import resource
import shutil
import subprocess
import sys
import time
from pathlib import Path

import batchlens as bl
import pytest
import yaml
from support import MOCK, TESTS, cli, eventually, journal, mock_case, survivors


def written(case):
    Path("case.yaml").write_text(yaml.safe_dump(case))
    return "case.yaml"


def test_investigate_then_resume_then_move_then_report(log):
    case = written(mock_case(f"--causes a+c --noise 0.03 --journal {log}", "--a --b --c --d", concurrency=[1, 2, 4, 8]))
    first = cli("investigate", case, "--out", "run", "--json")
    summary = json.loads(first.stdout)
    assert first.returncode == 1 and (summary["causes"], summary["threshold"]) == ([["--a", "--c"]], 4)
    assert summary["launches"] == len(journal(log, "launch"))
    assert summary["requests"] == len(journal(log, "fields"))
    assert json.loads(cli("investigate", case, "--out", "run", "--json").stdout) == summary
    shutil.move("run", "elsewhere")
    Path("elsewhere/report.md").unlink()
    assert (
        cli("report", "elsewhere").returncode == 0
        and "--a together with --c" in Path("elsewhere/report.md").read_text()
    )
    assert summary["launches"] == len(journal(log, "launch")) and not survivors(log)


def test_a_changed_case_reuses_only_what_applies(log):
    def launches(**changes):
        bl.Investigation(mock_case(f"--causes a --journal {log}", **changes), "run", progress=False).toggle("a")
        return len(journal(log, "launch"))

    assert [launches(), launches(budget=9), launches(workload={"max_tokens": 40}), launches()] == [2, 2, 4, 4]
    assert len(bl.Investigation(folder="run").trials.outcomes) == 2


def test_a_server_broken_even_alone_is_isolated():
    conclusion = bl.Investigation(mock_case("--causes b --window 1 99 --rate 1 --gather 0"), "run").isolate()
    assert (conclusion.summary["threshold"], conclusion.causes) == (1, [["--b"]])


@pytest.mark.slow
@pytest.mark.parametrize(
    "fault",
    [
        "--symptom crash",
        "--symptom break",
        "--cache shared",
        "--sticky",
        "--trigger unseen",
        "--trigger long",
        "--symptom loop --no-logprobs --noise 0.05",
    ],
)
def test_awkward_faults_are_isolated(fault):
    assert bl.Investigation(mock_case(f"--causes b {fault}"), "run", progress=False).isolate().causes == [["--b"]]


def test_shrink_writes_a_script_that_needs_no_kit():
    case = bl.Investigation(mock_case("--causes a --window 5 99 --rate 0.9", workload={"input_tokens": 400}), "run")
    smallest = case.shrink().capture.trial.load
    assert smallest.requests == 5 and smallest.prompt_share < 0.1
    for flags, status in (("--causes always --window 5 99", 1), ("--noise 0.05", 0)):
        with bl.launch(f"{MOCK} {flags}") as server:
            assert subprocess.run([sys.executable, "-S", "run/reproduce.py", server.url]).returncode == status


def test_keys_reach_no_file_and_no_output(monkeypatch):
    monkeypatch.setenv("HF_TOKEN", "secret-from-environment")
    command = f"{MOCK} --causes a --api-key secret-in-flag --mirror https://me:secret-in-url@host/x --hub $HF_TOKEN"
    setup = {"env": {"MY_API_KEY": "secret-in-env"}, "config": {"auth": {"password": "secret-in-config"}}}
    case = mock_case("", failing=setup | {"command": f"{command} --a"}, working=setup | {"command": command})
    result = cli("investigate", written(case), "--out", "run")
    files = [path for path in Path("run").rglob("*") if path.is_file()]
    stored = b"".join(gzip.decompress(p.read_bytes()) if p.suffix == ".gz" else p.read_bytes() for p in files).decode()
    assert "Cause: --a" in result.stdout and "REDACTED" in stored
    assert "secret-" not in stored + result.stdout + result.stderr


@pytest.mark.system
def test_fifty_kills_at_random_moments_lose_no_finished_trial(log):
    options = " ".join(f"--o{index}" for index in range(40))
    case = written(mock_case(f"--causes o1,o2 --gather 0.005 --window 2 99 --rate 1 --journal {log}", options))
    script = f"import batchlens as bl; case = bl.Investigation({case!r}, 'run'); print(flush=True); case.toggle_each()"
    draw, finished = random.Random(0), {}
    longest = 1.0  # it adapts, so that about every third run finishes a trial on any machine
    bl.Investigation(case, "run").sweep()
    for _ in range(50):
        with subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as run:
            run.stdout.readline()
            time.sleep(draw.uniform(0, longest))
            run.kill()
        reopened = bl.Investigation(folder="run")
        now = {trial.id: trial for trial in reopened.trials.trials}
        assert finished.items() <= now.items() and all(reopened.run_of(trial).pairs for trial in now.values())
        longest *= 0.7 if len(now) > len(finished) else 1.2
        finished = now
    assert len({tuple(trial.off) for trial in finished.values()}) == len(finished) > 1
    eventually(lambda: not survivors(log), 10)


def test_a_full_disk_is_one_message_and_loses_nothing(log):
    case = written(mock_case(f"--causes b --journal {log}"))
    bl.Investigation(case, "run").sweep()
    limited = cli(
        "investigate", case, "--out", "run", preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (900, 900))
    )
    assert limited.returncode == 2 and "Traceback" not in limited.stderr and not survivors(log)
    assert bl.Investigation(folder="run").trials.outcomes == ["corrupt"]
    assert bl.Investigation(case, "run").isolate().causes == [["--b"]]


def test_a_second_writer_is_turned_away(log):
    case = written(mock_case(f"--causes b --journal {log} --pace 0.005"))
    with subprocess.Popen([sys.executable, "-m", "batchlens", "investigate", case, "--out", "run"]) as first:
        eventually(lambda: journal(log, "launch"))
        with pytest.raises(bl.InputError, match="another run is writing"):
            bl.Investigation(case, "run").sweep()
        first.terminate()
    eventually(lambda: not survivors(log), 10)


def test_format_1_opens_whole():
    case = bl.Investigation(folder=TESTS / "samples" / "format-1")
    assert case.conclusion().causes == [["--b"]] and case.sweep().symptoms == ["flood"]
    assert all(len(case.run_of(trial).outputs) for trial in case.trials.trials)
    assert "Cause: --b" in case.report("out").read_text()


@pytest.mark.parametrize("name", ["format-1-finished", "format-1-unfinished"])
def test_a_format_1_search_reports_as_it_did(name):
    def facts(report):
        """The verdict, the conclusion, the fix, and the rows of both tables."""
        lines = re.findall(r"(?m)^(?:## Outputs|\*\*(?!Trigger|To go on)[A-Z]|[-+]  -|\| \d).*", report.read_text())
        return [re.sub(r"(?<= of )(\d+ \|) \d+ \|", r"\1", line) for line in lines]  # less each trial's concurrency

    folder = TESTS / "samples" / name
    case = bl.Investigation(folder=folder)
    report = case.report("out").with_suffix(".md")
    released = facts(folder / "released-report.md")
    if not case.conclusion().complete:  # no setup has failed since its sweep, so its fix is no longer vouched for
        released = [line for line in released if not re.match(r"\*\*Fix|[-+]  -", line)]
    assert facts(report) == released != []
    assert (folder / "reproduce.py").read_text() in report.read_text()
    assert all(len(case.run_of(trial).outputs) for trial in case.trials.trials)


def resumed(name):
    """A copy of a format-1 folder, opened with the case that wrote it."""
    shutil.copytree(TESTS / "samples" / name, "run")
    for file in ("mock_server.py", "toy_model.py"):
        shutil.copy(TESTS / file, file)
    return bl.Investigation(shutil.copy("run/case.yaml", "case.yaml"), "run")


@pytest.mark.slow
@pytest.mark.parametrize(("name", "old_trials"), [("format-1-unfinished", 3), ("format-1-finished", 8)])
def test_a_format_1_search_resumes_with_its_trials_as_hints(name, old_trials, capsys):
    case = resumed(name)
    assert case.conclusion().verdict == "inconclusive" and not case.conclusion().causes
    found = case.isolate()
    assert found.complete and found.causes == [["--b", "--d"]]
    assert f"{old_trials} earlier trials may be out of date" in capsys.readouterr().err
    proof = found.trials.trials
    assert min(int(trial.id) for trial in proof) > old_trials and ["--a", "--c"] in [trial.off for trial in proof]
    assert bl.Investigation(folder="run").conclusion().summary == found.summary


def test_hints_go_straight_to_the_likely_cause():
    assert resumed("format-1-finished").isolate(budget=2).trials.trials[1].off == ["--a", "--c"]


def test_isolate_proves_a_cause_that_was_entered_by_hand():
    case = bl.Investigation(mock_case("--causes b --rate 1"), "run")
    case.enter("corrupt", off=["--a", "--c"])
    found = case.isolate()
    assert found.causes == [["--b"]] and ["--a", "--c"] in [t.off for t in found.trials.by("isolate").trials]


@pytest.mark.parametrize("path", ["no/such/file", "."])
def test_check_refuses_a_bad_place_to_save_before_it_sends_anything(path, log):
    with bl.launch(f"{MOCK} --journal {log}") as server:
        result = cli("check", server.url, "--concurrency", 2, "--rule-out", 0.5, "--save", path)
    assert result.returncode == 2 and not journal(log, "batch") and "cannot save" in result.stderr


def test_a_replay_says_so_and_says_how_to_go_live():
    case = bl.Investigation(folder=TESTS / "samples" / "format-1")
    assert "Replay" in case.sweep()._repr_html_()
    with pytest.raises(bl.InputError, match="live=True"):
        case.toggle("--a", concurrency=3)


def test_a_newer_format_is_refused():
    Path("investigation.json").write_text('{"format": 99}')
    with pytest.raises(bl.InputError, match="newer batchlens"):
        bl.Investigation(folder=".")
