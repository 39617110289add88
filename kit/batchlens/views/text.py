"""Keeping users' and models' text as text, wherever it is written."""

import re
import sys
from functools import cache
from typing import Any

lazy from IPython.display import display
lazy from jinja2 import Environment, PackageLoader, StrictUndefined, select_autoescape

# Controls, direction overrides and half characters.
_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_FLOOD = re.compile(r"(.{1,40}?)\1{7,}", re.DOTALL)


def printable(text: str) -> str:
    return _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], text)


def folded(text: str, limit: int = 700, keep_end: bool = False) -> str:
    """With floods folded, and cut to a length."""

    def fold(match: re.Match[str]) -> str:
        short = len(match[0]) < 60 and "\n" not in match[1]
        return match[0] if short else f"{match[1] * 2}[{len(match[0]) // len(match[1]) - 2} more times]"

    text = _FLOOD.sub(fold, text[-20000:] if keep_end else text[:20000])
    return printable(text if len(text) <= limit else f"…{text[-limit:]}" if keep_end else f"{text[:limit]}…")


def visible(text: str) -> str:
    text = re.sub(r" {2,}| (?=\n)", lambda match: "·" * len(match[0]), text)
    return text.replace("\n", "↵\n").replace("\t", "→\t")


def fenced(text: str, language: str = "text") -> str:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}{language}\n{printable(text)}\n{fence}"


def markdown(text: object) -> str:
    """One line that GitHub shows as written: no markup, links, mentions or maths."""
    line = re.sub(r"([\\`*_\[\]<>|~#$&!])", r"\\\1", " ".join(printable(str(text)).split()))
    return re.sub(r"(@|://|www\.|\\#(?=\d))", "\\1&#8203;", line)


def spreadsheet_cell(value: object) -> object:
    return f"'{value}" if isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@")) else value


@cache
def _templates() -> Environment:
    environment = Environment(
        loader=PackageLoader(__package__),
        autoescape=select_autoescape(["html"]),
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"folded": folded, "visible": visible, "fenced": fenced, "md": markdown, "repr": ascii}
    return environment


def render(template: str, **values: Any) -> str:
    return printable(_templates().get_template(template).render(**values))


def card(*parts: tuple[Any, ...]) -> str:
    """HTML for a notebook, from (macro of parts.html, arguments...) tuples."""
    return render("card.html", parts=parts)


class Progress:
    """Lines on standard error; in a notebook, one line that goes away when the work is done."""

    def __init__(self, shown: bool = True) -> None:
        self.shown = shown
        self._line: Any = None
        self._heading = ""

    def __call__(self, message: str) -> None:
        shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
        if self.shown and not hasattr(shell, "kernel"):
            print(printable(message), file=sys.stderr, flush=True)
        elif self.shown:
            self._heading = self._heading if message.startswith(" ") else message
            bundle = {"text/plain": printable(message if message == self._heading else f"{self._heading}\n{message}")}
            self._line = self._line or display(bundle, raw=True, display_id=True)
            self._line.update(bundle, raw=True)

    def note(self, message: str) -> None:
        """A line that stays, in a notebook too."""
        if self.shown:
            print(printable(message), file=sys.stderr, flush=True)

    def __enter__(self) -> Progress:
        return self

    def __exit__(self, *_: object) -> None:
        if self._line:
            self._line.update({"text/plain": ""}, raw=True)
        self._line = None
