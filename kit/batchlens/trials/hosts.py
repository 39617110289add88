"""One launch from end to end: get a server, run the loop on it, and mask what came back."""

import re
import threading
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Protocol

from ..case import Case
from ..inputs import InputError
from ..masking import Redactor
from ..records import Capture
from ..servers.address import Server
from ..servers.client import Client
from ..servers.logs import explain_log
from ..servers.protocol import Subject
from ..setups.setup import Option, Setup
from ..setups.table import Engine
from .history import History
from .loop import Loop, Policy
from .masked import masked
from .pulse import Say

Work = Callable[[Subject], Capture]


class Host(Protocol):
    """Where setups are served: by real processes, or by a simulation."""

    @property
    def workers(self) -> int:
        """How many trials may run side by side."""

    def run(self, setup: Setup, work: Work, stop: threading.Event) -> Capture: ...


@dataclass(frozen=True)
class HttpHost:
    case: Case

    @property
    def workers(self) -> int:
        return self.case.launcher.workers

    def run(self, setup: Setup, work: Work, stop: threading.Event) -> Capture:
        if self.case.referee:
            referee_at(self.case.referee)  # a wrong address should not cost a launch
        return self.case.launcher.run(setup, partial(self.work_on, setup, work), stop)

    def work_on(self, setup: Setup, work: Work, server: Server) -> Capture:
        """This runs beside the server, which may be on another machine."""
        case = self.case
        referee = referee_at(case.referee, server.stop) if case.referee else None
        return work(Client(server, case.engine, str(setup), case.logprobs, case.timeout, referee))


def referee_at(url: str, stop: threading.Event | None = None) -> Client:
    server = Server(url, key_variable="BATCHLENS_REFEREE_KEY", stop=stop or threading.Event())
    response = server.call("/v1/models")
    if response is None:
        raise InputError(f"the referee does not answer at {Redactor().text(url)}; check the address and that it is up")
    if response.status_code in (401, 403):
        raise InputError("the referee wants a key; set BATCHLENS_REFEREE_KEY")
    return Client(server, Engine(), is_referee=True)


def conduct(
    policy: Policy, history: History, redactor: Redactor, options: Sequence[Option], say: Say, server: Subject
) -> Capture:
    began = time.monotonic()
    trial = Loop(server, history, say).run(policy)
    launch = server.launch()
    trial = replace(
        trial,
        requests=launch.requests,
        launch_seconds=launch.seconds,
        seconds=time.monotonic() - began + launch.seconds,
        version=launch.version,
        environment=launch.environment,
    )
    if effective := launch.effective_config:
        trial = replace(
            trial,
            shown_on=[o.name for o in options if o.shown_on and re.search(o.shown_on, effective)],
            shown_off=[o.name for o in options if o.shown_off and re.search(o.shown_off, effective)],
        )
    if history.dead or history.died_reading:
        explanation = "".join(f"{finding.cause} {finding.remedy}" for finding in explain_log(launch.log)[-1:])
        trial = replace(trial, verdict=replace(trial.verdict, detail=explanation or trial.verdict.detail))
    labels = history.judgement.labels
    return masked(Capture(trial, history.outputs, labels, history.readings, launch.log, effective or ""), redactor)
