"""report.html and report.md."""

import base64
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

from ..folder.store import write_atomically
from ..records import Trial
from ..servers.logs import why_it_failed
from ..servers.wire import json_of
from ..setups.setup import PRINTED_PORT
from . import plots
from .pairs import Pair
from .private import private_findings, private_workload
from .reproducing import Reproducer
from .results import Conclusion
from .runs import Run
from .sentences import reason
from .text import render

GITHUB_LIMIT = 65_536
_TERMS = {
    "answer": "The trigger is the traffic that brings the fault. A cause is a smallest set of options that brings it.",
    "sweep": "It was sent at each concurrency, the number of requests in flight. The idle server was then asked what "
    "it would have written. A token's margin is how far its log probability falls behind that, in nats.",
    "levels": "Same and drift are both sound: drift differs from the idle server only at near ties. Cannot tell was "
    "not read to its end, or was cancelled on purpose. Reached is how many requests the server decoded together. "
    "Concurrency 1 holds the requests sent alone, which are not among the outputs under load.",
    "trials": "A trial launches the server with some options off, and sends the trigger. It is clean if the fault "
    "stays away, and unresolved if it could not tell.",
    "cleared": "Each of these was on in a clean trial. The figure is the search's probability that it is part of no "
    "cause, for this workload.",
    "private": "This report is private: prompts, outputs and logs are left out, and HIDDEN stands for any value that "
    "could be sensitive.",
}


def _examples(run: Run) -> list[Pair]:
    """One of each symptom first, then more damage, then one error and one harmless difference."""
    damaged = sorted((p for p in run.pairs if p.label.kind == "corrupt"), key=lambda pair: pair.solo is None)
    chosen = {id(pair): pair for pair in [*{p.label.symptom: p for p in reversed(damaged)}.values(), *damaged[:3]]}
    others = [next((p for p in run.pairs if p.label.kind == kind), None) for kind in ("error", "drift")]
    return [*list(chosen.values())[:4], *filter(None, others)]


def _pictures(sweep: Run | None, fix: Run | None) -> dict[str, str]:
    if sweep is None or not sweep.levels:
        return {}
    drawn = {"Damage by concurrency": sweep.plot("rates")}
    if any(not pair.output.solo for pair in sweep.pairs):
        drawn["Requests in flight"] = sweep.plot("timeline")
    if any(pair.label.margin is not None for pair in sweep.pairs):
        drawn["Margins"] = sweep.plot("margins")
    speeds = {"failing": sweep.speeds(), "fixed": fix.speeds()} if fix else {"as given": sweep.speeds()}
    drawn["Speed"] = plots.speed(speeds)
    return {name: base64.b64encode(plot._repr_png_()).decode() for name, plot in drawn.items()}


def _dumps(effective_config: str) -> dict[str, str]:
    """What the engine says of itself, the shortest part first. vLLM's has its config, its variables and its system."""
    parts = json_of(effective_config.encode())
    if not (parts and all(isinstance(part, dict) for part in parts.values())):
        return {"The engine's effective config": effective_config} if effective_config else {}
    texts = {
        f"The engine's {name}": "\n".join(f"{key}: {json.dumps(value)}" for key, value in part.items())
        for name, part in parts.items()
    }
    return dict(sorted(texts.items(), key=lambda item: len(item[1])))


def _markdown(values: dict[str, Any]) -> str:
    """As much as fits into an issue."""
    text, inline = render("report.md", **values, inline=[]), list[str]()
    if len(text) > GITHUB_LIMIT:
        return text[: text.rindex("\n## ", 0, GITHUB_LIMIT - 100)] + "\nThe rest is in report.html.\n"
    for part in ("script", *values["dumps"]):
        if len(longer := render("report.md", **values, inline=[*inline, part])) <= GITHUB_LIMIT:
            text, inline = longer, [*inline, part]
    return text


def write_reports(
    folder: Path,
    conclusion: Conclusion,
    about: dict[str, str],
    run_of: Callable[[Trial], Run],
    reproducer: Reproducer,
    private: bool,
) -> Path:
    findings = conclusion.findings
    sweep, fix = (run_of(trial) if trial else None for trial in (findings.sweep, findings.fix))
    texts: dict[str, Any]
    if private:
        conclusion = Conclusion(private_findings(findings))
        texts = {"workload": private_workload(about["workload"]), "reproducer": Reproducer(), "dumps": {}}
        texts |= dict.fromkeys(("note", "start", "examples", "log"), "")
    else:
        failed = conclusion.verdict == "inconclusive" or "crash" in findings.verdict.symptoms
        texts = {
            **about,
            "examples": _examples(sweep) if sweep else [],
            "log": why_it_failed(sweep.capture.log) if sweep and failed else "",
            "reproducer": reproducer,
            "dumps": _dumps(sweep.capture.effective_config if sweep else ""),
        }
    findings = conclusion.findings
    setup = findings.sweep.setup if findings.sweep and findings.sweep.launch_seconds else None
    cleared = findings.cleared()
    values: dict[str, Any] = {
        **texts,
        "conclusion": conclusion,
        "findings": findings,
        "fix_reason": reason(findings.fix.verdict) if findings.fix else "",
        "command": setup.as_script() if setup else "",
        "url": f"http://127.0.0.1:{PRINTED_PORT}" if "{port}" in str(setup) else "URL",
        "rows": conclusion.trials.rows,
        "levels": sweep.levels if sweep else [],
        "cleared": [
            {"option": option.as_on, "probability": f"{min(cleared[option.name], 0.999):.1%}"}
            for option in findings.options
            if option.name in cleared
        ],
        "environment": findings.sweep.environment if findings.sweep else {},
        "private": private,
        "TERMS": _TERMS,
    }
    write_atomically(folder / "report.md", _markdown(values))
    page = render("report.html", **values, pictures=_pictures(sweep, fix))
    return write_atomically(folder / "report.html", page)
