"""report.html and report.md."""

import base64
from collections.abc import Callable
from pathlib import Path
from typing import Any

from ..folder.store import write_atomically
from ..records import Trial
from ..servers.logs import why_it_failed
from . import plots
from .private import private_findings, private_workload
from .results import Conclusion
from .runs import Pair, Run
from .sentences import reason
from .text import render

GITHUB_LIMIT = 65_536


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


def write_reports(
    folder: Path,
    conclusion: Conclusion,
    about: dict[str, str],
    run_of: Callable[[Trial], Run],
    script: str,
    private: bool,
) -> Path:
    findings = conclusion.findings
    sweep, fix = (run_of(trial) if trial else None for trial in (findings.sweep, findings.fix))
    texts: dict[str, Any]
    if private:
        conclusion = Conclusion(private_findings(findings))
        texts = {"workload": private_workload(about["workload"]), "note": "", "examples": [], "log": "", "script": ""}
    else:
        failed = conclusion.verdict == "inconclusive" or "crash" in findings.verdict.symptoms
        texts = {
            **about,
            "examples": _examples(sweep) if sweep else [],
            "log": why_it_failed(sweep.capture.log) if sweep and failed else "",
            "script": script,
        }
    findings = conclusion.findings
    values: dict[str, Any] = {
        **texts,
        "conclusion": conclusion,
        "findings": findings,
        "reason": reason(findings.verdict),
        "fix_reason": reason(findings.fix.verdict) if findings.fix else "",
        "rows": conclusion.trials.rows,
        "levels": sweep.levels if sweep else [],
        "environment": findings.sweep.environment if findings.sweep else {},
        "private": private,
    }
    text = render("report.md", **values, inline_script=True)
    if len(text) > GITHUB_LIMIT:
        text = render("report.md", **values, inline_script=False)
    if len(text) > GITHUB_LIMIT:
        text = text[: text.rindex("\n## ", 0, GITHUB_LIMIT - 100)] + "\nThe rest is in report.html.\n"
    write_atomically(folder / "report.md", text)
    page = render("report.html", **values, pictures=_pictures(sweep, fix))
    return write_atomically(folder / "report.html", page)
