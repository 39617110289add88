"""A case's options and its preflight findings, each above the settings that no trial changes."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from ..records import Finding
from .results import Table, Triage
from .text import card


@dataclass(repr=False)
class Options(Table):
    fixed: Mapping[str, str] = field(default_factory=dict)

    def __repr__(self) -> str:
        return _above_fixed(super().__repr__(), self.fixed)

    def _repr_html_(self) -> str:
        return card(("table", self.rows), ("table", _table(self.fixed).rows))


class Preflight(Triage):
    def __init__(self, findings: Iterable[Finding], fixed: Mapping[str, str]) -> None:
        super().__init__(findings)
        self.fixed = fixed

    def __repr__(self) -> str:
        return _above_fixed(super().__repr__(), self.fixed)

    def _repr_html_(self) -> str:
        return card(("findings", self), ("table", _table(self.fixed).rows))


def _table(fixed: Mapping[str, str]) -> Table:
    return Table([{"held fixed": name, "because": reason} for name, reason in fixed.items()])


def _above_fixed(text: str, fixed: Mapping[str, str]) -> str:
    return f"{text}\n\n{_table(fixed)!r}" if fixed else text
