"""Does the reproducer show the fault on a server that has just started?"""

import hashlib
from dataclasses import dataclass

from ..records import Trial, Verdict
from ..words import Health, Outcome, Why
from .history import History
from .steps import RunScript, Steps

_RUNS = 3


def digest(script: str) -> str:
    return hashlib.sha256(script.encode(errors="replace")).hexdigest()[:16]


@dataclass(frozen=True)
class Verify:
    script: str
    damage_lasts: bool

    def steps(self, history: History) -> Steps:
        for _ in range(_RUNS):
            yield RunScript(self.script)
            last = history.script_runs[-1]
            # Once the server is spoilt, a further run would prove nothing.
            if not last.tested or last.showed_damage and self.damage_lasts:
                return

    def conclusion(self, history: History) -> Trial:
        runs = history.script_runs
        shown = sum(run.showed_damage for run in runs)
        detail = "" if runs[-1].tested else runs[-1].said.splitlines()[-1] if runs[-1].said else "it printed nothing"
        kind = Health.CORRUPT if shown else Health.INCONCLUSIVE
        verdict = Verdict(kind, Why.SCRIPT_RAN, outputs=len(runs), damaged=shown, detail=detail)
        return Trial(Outcome.CORRUPT if shown else Outcome.UNRESOLVED, verdict, script=digest(self.script))
