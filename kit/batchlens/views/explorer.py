"""The widgets: switches for the options, and a browser of outputs."""

import threading
from collections.abc import Callable
from typing import Any, Protocol

import ipywidgets as widgets

from ..inputs import InputError
from ..records import Trial
from ..setups.options import Switchboard
from .runs import KINDS, Pair, Run
from .text import card

_PAGE = 4
_AUTO = {"description_width": "initial"}


class Panel(widgets.VBox):  # type: ignore[misc]
    """A widget that shows its current content as plain HTML wherever widgets do not run."""

    def static(self) -> str:
        raise NotImplementedError

    def _repr_mimebundle_(self, **arguments: Any) -> dict[str, Any]:
        return {**super()._repr_mimebundle_(**arguments), "text/html": self.static(), "text/plain": type(self).__name__}


class Browser(Panel):
    """Outputs beside their solo runs. Only one page is ever drawn, so their number does not matter."""

    def __init__(self, run: Run | None = None) -> None:
        self.kind = widgets.Dropdown(
            options=["all", *KINDS], description="Label", style=_AUTO, layout={"width": "12em"}
        )
        self.words = widgets.Text(placeholder="Search text, prompt or reason", layout={"width": "18em"})
        self.page = widgets.BoundedIntText(1, min=1, max=1, description="Page", style=_AUTO, layout={"width": "8em"})
        self.view = widgets.HTML()
        self.pairs: list[Pair] = []
        self.matching: list[Pair] = []
        self.kind.observe(self._filter, "value")
        self.words.observe(self._filter, "value")
        self.page.observe(self._draw, "value")
        super().__init__([widgets.HBox([self.kind, self.words, self.page]), self.view])
        self.show(run)

    def show(self, run: Run | None) -> None:
        worst_first = ("corrupt", "error", "cannot tell", "drift", "same")
        self.pairs = sorted(
            run.pairs if run else [], key=lambda p: (worst_first.index(p.label.kind), p.label.chance, p.output.solo)
        )
        self.layout.display = None if run else "none"
        self._filter()

    def _filter(self, _: object = None) -> None:
        words, kind = self.words.value.lower(), self.kind.value
        self.matching = [
            pair
            for pair in self.pairs
            if kind in ("all", pair.label.kind)
            and (not words or words in f"{pair.output.body} {pair.output.prompt} {pair.label}".lower())
        ]
        self.page.max = max(1, -(-len(self.matching) // _PAGE))
        self.page.value = 1
        self._draw()

    def _draw(self, _: object = None) -> None:
        start = (self.page.value - 1) * _PAGE
        count = f"{len(self.matching):,} of {len(self.pairs):,} outputs, page {self.page.value} of {self.page.max:,}"
        self.view.value = card(("note", count), *(("pair", pair) for pair in self.matching[start : start + _PAGE]))

    def static(self) -> str:
        return str(self.view.value)


class Lab(Protocol):
    """What the explorer needs of an investigation."""

    @property
    def board(self) -> Switchboard: ...
    @property
    def replay(self) -> bool: ...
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
        self.lab, self._launch = lab, launch
        self.switches = {
            option.name: widgets.Checkbox(True, description=option.label, indent=False, layout={"width": "auto"})
            for option in lab.board.options
        }
        self.concurrency = widgets.Dropdown(options=levels, value=level, description="Concurrency", style=_AUTO)
        self.concurrency.layout.width = "12em"
        self.button = widgets.Button(description="Launch", button_style="primary")
        self.stopper = widgets.Button(description="Stop", disabled=True)
        self.status, self.result, self.browser = widgets.HTML(), widgets.HTML(), Browser()
        self.worker: threading.Thread | None = None
        for control in (*self.switches.values(), self.concurrency):
            control.observe(self._draw, "value")
        self.button.on_click(self._start)
        self.stopper.on_click(lambda _: stop())
        switches = widgets.Box(list(self.switches.values()), layout={"flex_flow": "row wrap", "grid_gap": "0 1.2em"})
        controls = widgets.HBox([self.concurrency, self.button, self.stopper])
        super().__init__([switches, controls, self.status, self.result, self.browser])
        self._draw()

    @property
    def off(self) -> list[str]:
        return self.lab.board.with_dependents(name for name, switch in self.switches.items() if not switch.value)

    def _draw(self, _: object = None) -> None:
        trial = self.lab.tried(self.off, self.concurrency.value)
        run = self.lab.run_of(trial) if trial else None
        started = trial is not None and trial.requests > 0
        self.button.disabled = self.lab.replay or started or self.worker is not None
        if trial and run:
            off = f"Trial {int(trial.id)}, with {', '.join(trial.off) or 'nothing'} off."
            why = "" if trial.outcome == "clean" and run.verdict != "healthy" else run.reason
            self.result.value = card(
                ("verdict", trial.outcome, f"{off} {why}"), ("table", run.levels), ("replay", run.replay)
            )
        elif self.lab.replay:
            self.result.value = card(
                ("note", "This setup was not recorded. To launch it, go live: example(name, live=True).")
            )
        else:
            self.result.value = card(("note", "This setup has not been tried. Press Launch."))
        self.browser.show(run)

    def _say(self, message: str) -> None:
        self.status.value = card(("note", message)) if message else ""

    def _start(self, _: object) -> None:
        # In a thread, so that the kernel stays free to hear Stop.
        self.worker = threading.Thread(target=self._work, args=(self.off, self.concurrency.value), daemon=True)
        self.button.disabled, self.stopper.disabled = True, False
        self.worker.start()

    def _work(self, off: list[str], concurrency: int) -> None:
        try:
            self._launch(off, concurrency, self._say)
            self._say("")
        except KeyboardInterrupt:
            self._say("Stopped.")
        except (InputError, OSError) as problem:
            self._say(str(problem))
        finally:
            self.worker, self.stopper.disabled = None, True
            self._draw()

    def static(self) -> str:
        on = ", ".join(name for name in self.switches if name not in self.off)
        note = card(("note", f"Run this cell in JupyterLab for the switches. On now: {on or 'nothing'}."))
        return f"{note}{self.result.value}{self.browser.static()}"
