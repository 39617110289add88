"""The command line: a thin caller of the Python interface."""

import argparse
import json
import os
import re
import shutil
import sys
import traceback
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NoReturn

import batchlens as bl

from .views.text import printable
lazy from .inputs import parse_json
lazy from .masking import Redactor
lazy from .servers.launch import LaunchError
lazy from .trials.runner import BudgetSpent

EXIT = {"healthy": 0, "corrupt": 1, "inconclusive": 125}
BAD_INPUT, INTERRUPTED = 2, 130
Arguments = argparse.Namespace
Reply = tuple[dict[str, Any], str]  # for --json, and for a person


def demo(arguments: Arguments) -> Reply:
    if not all(map(find_spec, ("huggingface_hub", "safetensors", "tokenizers"))):
        raise bl.InputError("the demo needs the practice extra: in the checkout, run pip install '.[practice]'")
    print(
        "The practice server has PLANTED faults. Its first launch downloads SmolLM2-135M-Instruct (270 MB) "
        "from huggingface.co, unless that is cached.",
        file=sys.stderr,
    )
    return _isolate(bl.example("practice-two-causes", live=True, folder=arguments.out), arguments)


def investigate(arguments: Arguments) -> Reply:
    return _isolate(bl.Investigation(arguments.case, arguments.out or Path("runs", arguments.case.stem)), arguments)


def _isolate(case: bl.Investigation, arguments: Arguments) -> Reply:
    if case.isolate(arguments.budget).verdict == "corrupt":
        try:
            if arguments.shrink:
                case.shrink()
            print(case.reproducer(), file=sys.stderr)
        except BudgetSpent as problem:
            print(f"The reproducer is unfinished: {problem}.", file=sys.stderr)
    return _reported(case, arguments)


def report(arguments: Arguments) -> Reply:
    summary, text = _reported(bl.Investigation(folder=arguments.folder), arguments)
    return summary | {"exit": 0}, text


def _reported(case: bl.Investigation, arguments: Arguments) -> Reply:
    path, conclusion = case.report(private=arguments.private), case.conclusion()
    return conclusion.summary | {"report": str(path)}, f"{conclusion}\nReport: {path}"


def check(arguments: Arguments) -> Reply:
    request = arguments.request | ({"model": arguments.model} if arguments.model else {})
    names = (
        "concurrency",
        "prompts",
        "input_tokens",
        "max_tokens",
        "endpoint",
        "shapes",
        "hunt",
        "rule_out",
        "logprobs",
        "timeout",
        "referee",
        "save",
    )
    given = {name: getattr(arguments, name) for name in names if getattr(arguments, name) is not None}
    run = bl.sweep(arguments.url, request=request, **given)
    return _judged(run)


def judge(arguments: Arguments) -> Reply:
    run = bl.judge(arguments.files, solo=arguments.solo, rule_out=arguments.rule_out, referee=arguments.referee)
    outputs = [
        {
            "corrupt": lab.kind == "corrupt",
            "label": lab.kind,
            "symptom": lab.symptom,
            "reason": lab.reason,
            "at": lab.at,
            "onset": lab.onset,
            "source": lab.source,
        }
        for lab in run.capture.labels
    ]
    summary, text = _judged(run)
    return summary | {"outputs": outputs}, text


def _judged(run: Any) -> Reply:
    summary = {name: getattr(run, name) for name in ("verdict", "reason", "symptoms", "threshold", "trigger", "levels")}
    damaged = [pair for pair in run.pairs if pair.label.kind == "corrupt"]
    return summary, "\n\n".join([repr(run), *(repr(pair) for pair in damaged[:3])])


def triage(arguments: Arguments) -> Reply:
    findings = bl.triage(*arguments.files, engine=arguments.engine, version=arguments.version, grid=arguments.grid)
    return {"findings": [vars(finding) for finding in findings]}, repr(findings)


def grid(arguments: Arguments) -> Reply:
    table = bl.grid(arguments.cells, url=arguments.url, command=arguments.command)
    return {"cells": table.rows}, repr(table)


def lab(arguments: Arguments) -> NoReturn:
    # Only a first word can be the folder: a later one may be the value of one of JupyterLab's flags.
    flags = list(arguments.rest)
    folder = Path(flags.pop(0) if flags and not flags[0].startswith("-") else ".")
    for source in (path for name in ("notebooks", "data") for path in (bl.DATA.parent / name).rglob("*")):
        target = folder / source.relative_to(bl.DATA.parent)
        if source.is_file() and not target.exists():
            target.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(source, target)
    os.chdir(folder)
    defaults = {"default_url": f"--LabApp.default_url=/lab/tree/{min(Path('notebooks').glob('*.ipynb'))}"}
    defaults |= {"allow.root": "--allow-root"} if os.geteuid() == 0 else {}  # as is usual in a container
    flags += [flag for name, flag in defaults.items() if not re.search(name, " ".join(flags))]
    os.execv(sys.executable, [sys.executable, "-m", "jupyterlab", *flags])


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(BAD_INPUT, f"error: {message} (see {self.prog} --help)\n")


def json_object(text: str) -> dict[str, Any]:
    return {**parse_json(text, "--request")}


def _parser() -> argparse.ArgumentParser:
    exits = "Exit status: 0 healthy, 1 corrupt, 125 inconclusive, 2 bad input."
    parser = _Parser(prog="batchlens", description=bl.__doc__, epilog=exits)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    adders = {}
    for run, job in {
        demo: "investigate the practice server, which has planted faults",
        investigate: "sweep a case, isolate its causes and write the reports; run again to resume",
        check: "sweep a running server",
        judge: "judge saved outputs",
        triage: "explain logs, commands and config files",
        grid: "time a batch-by-length grid",
        report: "write an investigation's reports again",
        lab: "copy the notebooks to DIR if need be and open JupyterLab, passing further flags on",
    }.items():
        command = commands.add_parser(run.__name__, help=job, description=job, epilog=exits if run is not lab else None)
        command.set_defaults(run=run, json=False)
        adders[run] = command.add_argument
        if run is not lab:
            command.add_argument("--json", action="store_true", help="print one JSON object")
    adders[investigate]("case", type=Path, help="the case file")
    for run in (demo, investigate):
        adders[run]("--out", type=Path, metavar="DIR", help="the investigation's folder (default: runs/NAME)")
        adders[run]("--budget", help="launches in all, or a time such as '90 minutes'")
        adders[run]("--shrink", action="store_true", help="also find the smallest load that shows the fault")
    for run in (demo, investigate, report):
        adders[run]("--private", action="store_true", help="put only counts and option names in the reports")
    for run in (check, judge):
        adders[run]("--rule-out", type=float, metavar="RATE", help="the rate of damage that healthy must exclude")
        adders[run]("--referee", metavar="URL", help="another server of the same model, to re-read the outputs")
    adders[report]("folder", type=Path)
    adders[check]("url")
    adders[check]("--concurrency", metavar="1,4,16", help="default: 1,2,4,8,16")
    adders[check]("--prompts", metavar="N|FILE", help="a count of built-in prompts, or a text, JSONL or CSV file")
    adders[check]("--input-tokens", type=int, metavar="N", help="the length of the built-in prompts")
    adders[check]("--max-tokens", type=int, metavar="N", help="default: 48")
    adders[check]("--model", help="needed where the server lists several")
    adders[check]("--request", type=json_object, default={}, metavar="JSON", help="further request fields")
    adders[check]("--endpoint", choices=["chat", "completions"])
    adders[check]("--shapes", type=lambda text: text.split(","), help="default: plain,fresh, or all in a hunt")
    adders[check](
        "--hunt", nargs="?", const=True, metavar="LENGTH", help="try all kinds of traffic, as for '30 minutes'"
    )
    adders[check](
        "--logprobs", action=argparse.BooleanOptionalAction, help="when the server is idle; default: only where safe"
    )
    adders[check]("--timeout", type=float, metavar="SECONDS", help="without any token, after which it is a hang")
    adders[check]("--save", type=Path, metavar="FILE", help="write the outputs in the plain format")
    for run in (judge, triage):
        adders[run]("files", nargs="+", type=Path, metavar="FILE")
    adders[judge]("--solo", action="append", type=Path, default=[], metavar="FILE", help="the runs at concurrency 1")
    adders[triage]("--engine")
    adders[triage]("--version", help="the engine's")
    adders[triage]("--grid", metavar="'64:128,128 ...'", help="to check against a build command or config.json")
    adders[grid]("cells", nargs="+", metavar="BATCH:INPUT,OUTPUT")
    adders[grid]("--url", help="of a running server")
    adders[grid]("--command", help="a benchmark such as gptSessionBenchmark")
    adders[lab]("rest", nargs="*", metavar="DIR")
    return parser


def _after_an_interrupt(arguments: Arguments) -> str:
    if arguments.run in (demo, investigate):
        return "Stopped. Finished trials are kept; run the same command to go on."
    if arguments.run is check and arguments.save:
        return f"Stopped. Any outputs so far are in {arguments.save}, which `batchlens judge` reads."
    return "Stopped."


def main() -> int:
    words = sys.argv[1:]
    passes_flags_on = words[:1] == ["lab"] and words[1:] not in (["-h"], ["--help"])
    arguments = _parser().parse_args(["lab", "--", *words[1:]] if passes_flags_on and words[1:] else words)

    try:
        summary, text = arguments.run(arguments)
    except LaunchError as problem:
        summary, text = (
            {"verdict": "inconclusive", "reason": str(problem), "threshold": None, "trigger": None},
            f"inconclusive: {problem}",
        )
    except (bl.InputError, OSError) as problem:
        print(f"error: {printable(Redactor().text(str(problem)))}", file=sys.stderr)
        return BAD_INPUT
    except KeyboardInterrupt:
        print(_after_an_interrupt(arguments), file=sys.stderr)
        return INTERRUPTED
    except Exception:
        traceback.print_exc()
        return EXIT["inconclusive"]  # Python's own status, 1, would mean corrupt
    status = summary.pop("exit", EXIT.get(summary.get("verdict", ""), 0))
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    with suppress(BrokenPipeError):  # as under `| head`; the status must still be the verdict
        print(json.dumps(summary) if arguments.json else printable(text), flush=True)
    return int(status)
