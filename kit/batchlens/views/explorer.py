"""A widget with a switch for each option, above the outputs of that setup."""

import signal
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Protocol

import ipywidgets as widgets

from ..inputs import InputError
from ..records import Trial
from ..setups.options import Switchboard
from ..setups.setup import described
from .browser import AUTO, WRAPPING, Browser, Panel
from .results import Trials
from .runs import Run
from .text import card

# By folder. A cell that is run again shows the one that is launching, whose Stop still works.
LAUNCHING: dict[Path, Explorer] = {}


@contextmanager
def _on_interrupt(stop: Callable[[], None]) -> Iterator[None]:
    """An idle kernel ignores an interrupt, but the signal goes to its children too. So one is kept just to hear it."""
    listen = "import signal, sys; signal.signal(signal.SIGINT, signal.SIG_DFL); sys.stdin.read()"
    with subprocess.Popen([sys.executable, "-I", "-S", "-c", listen], stdin=subprocess.PIPE) as listener:

        def watch() -> None:
            if listener.wait() == -signal.SIGINT:
                stop()

        threading.Thread(target=watch, daemon=True).start()
        yield


class Lab(Protocol):
    """What the explorer needs of an investigation."""

    folder: Path

    @property
    def board(self) -> Switchboard: ...
    @property
    def replay(self) -> bool: ...
    @property
    def trials(self) -> Trials: ...
    def tried(self, off: list[str], concurrency: int | None = None) -> Trial | None: ...
    def run_of(self, trial: Trial) -> Run: ...


class Explorer(Panel):
    def __init__(
        self,
        lab: Lab,
        levels: list[int],
        level: int,
        launch: Callable[[list[str], int, Callable[[str], None]], object],
        stop: Callable[[], None],
    ) -> None:
        self.lab, self._launch, self._stop = lab, launch, stop
        self._unticked: set[str] = set()  # by the user, and not for lack of what they need
        self.switches = {
            option.name: widgets.Checkbox(True, description=option.label, indent=False, layout={"width": "auto"})
            for option in lab.board.options
        }
        self.concurrency = widgets.Dropdown(options=levels, value=level, description="Concurrency", style=AUTO)
        self.concurrency.layout.width = "12em"
        self.button = widgets.Button(description="Launch", button_style="primary")
        self.stopper = widgets.Button(description="Stop", disabled=True)
        self.status, self.result, self.browser = widgets.HTML(), widgets.HTML(), Browser()
        self.worker: threading.Thread | None = None
        for control in (*self.switches.values(), self.concurrency):
            control.observe(self._choose, "value")
        self.button.on_click(self._start)
        self.stopper.on_click(lambda _: stop())
        switches = widgets.Box(list(self.switches.values()), layout=WRAPPING)
        controls = widgets.Box([self.concurrency, self.button, self.stopper], layout=WRAPPING)
        super().__init__([switches, controls, self.status, self.result, self.browser])
        self._draw()

    @property
    def off(self) -> list[str]:
        return self.lab.board.with_dependents(self._unticked)

    def _choose(self, change: dict[str, Any]) -> None:
        if change["owner"].disabled:
            return  # the echo of a change made below
        self._unticked ^= {name for name, switch in self.switches.items() if switch is change["owner"]}
        off = self.off
        for option in self.lab.board.options:
            switch = self.switches[option.name]
            switch.disabled, switch.value = True, option.name not in off
            switch.disabled = any(needed in off for needed in option.needs)
        if self.worker is None:
            self._say("")
        self._draw()

    def _draw(self) -> None:
        trial = self.lab.tried(self.off, self.concurrency.value)
        run = self.lab.run_of(trial) if trial else None
        started = trial is not None and trial.requests > 0
        self.button.disabled = self.lab.replay or started or self.worker is not None
        if trial and run:
            off = f"Trial {int(trial.id)}: {described(self.lab.trials.options, trial.off)}."
            why = "" if trial.outcome == "clean" and run.verdict != "healthy" else run.reason
            self.result.value = card(
                ("verdict", trial.outcome, f"{off} {why}"), ("levels", run.levels), ("replay", run.replay)
            )
        elif self.lab.replay:
            self.result.value = card(
                ("note", "This setup was not recorded. To launch it, set LIVE = True: example(name, live=True).")
            )
        else:
            self.result.value = card(("note", "This setup has not been tried. Press Launch."))
        self.browser.show(run)

    def _say(self, message: str) -> None:
        self.status.value = card(("note", message)) if message else ""

    def _start(self, _: object) -> None:
        # In a thread, so that the kernel stays free to hear Stop.
        worker = threading.Thread(target=self._work, args=(self.off, self.concurrency.value), daemon=True)
        if self.button.disabled or self.lab.folder.resolve() in LAUNCHING:
            return  # the second click of two, which the browser sent before it had disabled the button
        LAUNCHING[self.lab.folder.resolve()], self.worker = self, worker
        self.button.disabled, self.stopper.disabled = True, False
        self.worker.start()

    def _work(self, off: list[str], concurrency: int) -> None:
        try:
            with _on_interrupt(self._stop):
                self._launch(off, concurrency, self._say)
            self._say("")
        except KeyboardInterrupt:
            self._say("Stopped.")
        except (InputError, OSError) as problem:
            self._say(str(problem))
        finally:
            del LAUNCHING[self.lab.folder.resolve()]
            self.worker, self.stopper.disabled = None, True
            self._draw()

    def static(self) -> str:
        on = ", ".join(name for name in self.switches if name not in self.off)
        note = card(("note", f"Run this cell in JupyterLab for the switches. On now: {on or 'nothing'}."))
        return f"{note}{self.result.value}{self.browser.static()}"
