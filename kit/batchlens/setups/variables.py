"""A script's own variables, and its words once they are filled in. Other variables wait for the launch."""

import os
import re
from pathlib import Path

from ..inputs import InputError
from .statements import PIECE, statements
from .words import expanded, plain

ASSIGNMENT = re.compile(r"""['"]?(?P<name>[A-Za-z_]\w*)(?P<adds>\+)?=""")
_REFERENCE = re.compile(r"\$(?P<bare>\w+|@)|\$\{(?P<braced>\w+)(?:\[[@*]\]|:?[-=](?P<default>(?:\$\{\w+\}|[^}])*))?\}")
_WHOLE_ARRAY = re.compile(r'"?(?:\$\{(?P<name>\w+)\[@\]\}|\$@)"?')
_BREAK = "\0"  # where an unquoted value falls into several words


class Variables:
    def __init__(self, directory: Path) -> None:
        self.values: dict[str, list[str]] = {}  # only an array has several
        self.used: set[str] = set()
        self.directory = directory

    def assign(self, written: str) -> str:
        """Carry out NAME=value, and return the name."""
        match = ASSIGNMENT.match(written)
        assert match
        name, earlier = match["name"], self.values.get(match["name"], []) if match["adds"] else []
        if written[match.end() :].startswith("("):
            inner = statements(written[match.end() + 1 : -1])
            self.values[name] = [*earlier, *self.words([word for line in inner for word in line.words])]
        else:
            self.values[name] = ["".join(earlier) + self.word(written).partition("=")[2]]
        return name

    def words(self, written: list[str]) -> list[str]:
        words = []
        for one in written:
            if array := _WHOLE_ARRAY.fullmatch(one):
                self.used.add(array["name"])
                words += self.values.get(array["name"], [])
            else:
                is_quoted = "'" in one or '"' in one
                words += [word for word in self._unquoted(one).split(_BREAK) if word or is_quoted]
        return words

    def word(self, written: str) -> str:
        return self._unquoted(written).replace(_BREAK, " ")

    def document(self, body: str) -> str:
        """A here-document is read now, so the shell's variables are filled in too."""
        text = self._filled(re.sub(r"\\([$`\\])", lambda match: match[1].replace("$", "{$}"), body), split=False)
        return expanded(settled(text), {})

    def _unquoted(self, written: str) -> str:
        """shlex.split would forget which characters the quotes protected."""
        word = ""
        for piece in re.findall(PIECE, written):
            text = self._filled(_piece_text(piece), split=piece[0] != '"')
            if re.match(r"\w", text):
                word = re.sub(r"\$(\w+)\Z", r"${\1}", word)  # in "$A"b the name ends at the quote
            word += text
        return word

    def _filled(self, text: str, split: bool) -> str:
        def value(reference: re.Match[str]) -> str:
            found = self._value(reference["bare"] or reference["braced"], reference["default"])
            if found is None:
                return reference[0]
            # Once it stands inside another word, a ~ would no longer expand, and a name could run on.
            found = re.sub(r"\$(\w+)\Z", r"${\1}", re.sub(r"^~(?=/|\Z)", "${HOME}", found))
            return re.sub(r"\s+", _BREAK, found) if split else found

        return _REFERENCE.sub(value, text.replace("$(pwd)", "${PWD}"))

    def _value(self, name: str, default: str | None) -> str | None:
        self.used.add(name)
        if name in self.values:
            return " ".join(self.values[name]) or self._filled(default or "", split=False)
        if name == "PWD":
            return str(self.directory)
        if default is None:
            return None
        return f"${{{name}}}" if os.environ.get(name) else self._filled(default.strip("'\""), split=False)


def _piece_text(piece: str) -> str:
    if piece[0] == "'":
        text = piece[1:-1].replace("$", "{$}")
    elif piece[0] == "\\":
        text = piece[1].replace("$", "{$}")
    elif piece[0] == '"':
        escapes = {"$": "{$}", "\n": ""}
        text = re.sub(r'\\([$`"\\\n])', lambda match: escapes.get(match[1], match[1]), piece[1:-1])
    else:
        return f"$({piece[1:-1]})" if piece[0] == "`" else piece
    return text.replace("~", "{~}")


def settled(word: str) -> str:
    """A word that the launch can expand by itself. Only a `$` before a name and a `~` at the start keep their marks."""
    if computed := re.search(r"\$\([^)]*\)*|\$\{(?!\w+\})[^}]*\}", word):
        raise InputError(f"reading a case runs nothing, so write the value of {computed[0]} in its place")
    return re.sub(r"\{\$\}(?![\w{])|(?<!^)\{~\}", lambda match: plain(match[0]), word)
