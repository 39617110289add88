"""A widget to filter and read outputs."""

from typing import Any

import ipywidgets as widgets

from ..inputs import InputError
from .pairs import Pair
from .runs import KINDS, Run
from .text import card

_PAGE = 4
AUTO = {"description_width": "initial"}
WRAPPING = {"flex_flow": "row wrap", "grid_gap": "0 1.2em"}


class Panel(widgets.VBox):  # type: ignore[misc]
    """A widget that shows its current content as plain HTML wherever widgets do not run."""

    def static(self) -> str:
        raise NotImplementedError

    def _repr_mimebundle_(self, **arguments: Any) -> dict[str, Any]:
        return {**super()._repr_mimebundle_(**arguments), "text/html": self.static(), "text/plain": type(self).__name__}


class Browser(Panel):
    """Only one page is ever drawn, so their number does not matter."""

    def __init__(self, run: Run | None = None) -> None:
        if not isinstance(run, Run | None):
            raise InputError("a Browser shows a run, such as case.sweep() or case.run_of(2)")
        self.level = widgets.Dropdown(options=["all"], description="Concurrency", style=AUTO, layout={"width": "11em"})
        self.kind = widgets.Dropdown(options=["all", *KINDS], description="Label", style=AUTO, layout={"width": "12em"})
        self.words = widgets.Text(placeholder="Search text, prompt or reason", layout={"width": "18em"})
        self.page = widgets.BoundedIntText(1, min=1, max=1, description="Page", style=AUTO, layout={"width": "8em"})
        self.view = widgets.HTML()
        self.pairs: list[Pair] = []
        self.matching: list[Pair] = []
        for control in (self.kind, self.level, self.words):
            control.observe(self._filter, "value")
        self.page.observe(self._draw, "value")
        super().__init__([widgets.Box([self.kind, self.level, self.words, self.page], layout=WRAPPING), self.view])
        self.show(run)

    def show(self, run: Run | None) -> None:
        worst_first = ("corrupt", "error", "cannot tell", "drift", "same")
        self.pairs = sorted(
            run.pairs if run else [], key=lambda p: (worst_first.index(p.label.kind), p.label.chance, p.output.solo)
        )
        chosen, levels = self.level.value, sorted({pair.output.concurrency or 0 for pair in self.pairs} - {0})
        self.level.options = ["all", *levels]
        self.level.value = chosen if chosen in levels else "all"
        self.layout.display = None if run else "none"
        self._filter()

    def _filter(self, _: object = None) -> None:
        words, kind, level = self.words.value.lower(), self.kind.value, self.level.value
        self.matching = [
            pair
            for pair in self.pairs
            if kind in ("all", pair.label.kind)
            and level in ("all", pair.output.concurrency)
            and (not words or pair.contains(words))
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
