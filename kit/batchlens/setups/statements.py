"""Pasted shell text, cut into statements.

Parsers of bash refuse much of what people paste: a prompt sign, a blank after a backslash, a comment between two flags,
lines that YAML has folded, and the kit's own `{python}`.
"""

import re
import textwrap
from dataclasses import dataclass, field

from ..inputs import InputError

# A word is a run of these. Operators count only at its start, so that <|im_end|> and a=1&b=2 stay whole.
PIECE = (
    r"""'[^']*'|"(?:\\[\s\S]|[^"\\])*"|\\(?![ \t]*\n).|`[^`]*`"""
    r"""|(?:\$\([^)]*\)|\$\{[^}]*\}|&(?![&\s]|\Z)|[^\s'"\\;&`])+"""
)
_TARGET = r"""(?:'[^']*'|"[^"]*"|\$\([^)]*\)|[^\s<>;&|'"])+"""
_TOKENS = [
    r"#.*|^[ \t]*\$ ",  # a comment, or a terminal's prompt
    r"(?P<document><<(?P<tabs>-)?[ \t]*(?P<quote>['\"]?)(?P<delimiter>\w+)(?P=quote))",
    rf"(?P<redirection>(?:[\d&]?>>?&?[ \t]*|<[ \t]+|<(?=/))(?P<target>{_TARGET}))",
    r"\\[ \t]*(?:#.*)?\n|\\(?:\s|\Z)",  # a continuation, whose line break YAML may have folded into a space
    # A line that is indented, or starts with a flag, has only lost its backslash.
    r"(?P<joined>\n(?=(?:[ \t]*(?:#.*)?\n)*(?:-|[ \t]+[^\s#])))",
    r"(?P<end>&&|\|[|&]?|[;&\n])",
    r"\s",
    r"""(?P<array>\w+\+?=\((?:'[^']*'|"(?:\\.|[^"\\])*"|#.*|[^)'"#])*\))""",
    rf"(?P<word>(?:{PIECE})+)",
    r"(?P<unclosed>.)",
]
# PowerShell continues a line with a backtick, and shells print > or >> in front of the next.
_FROM_A_TERMINAL = re.compile(r" (?:`[ \t]*\n(?:>> )?|\\\n> (?= *-))")
_TOKEN = re.compile("|".join(_TOKENS), re.MULTILINE)


@dataclass
class Statement:
    words: list[str] = field(default_factory=list)  # as written, with their quotes
    writes: str | None = None  # the file that its output goes to, as written
    appends: bool = False
    document: str | None = None  # its here-document
    expands: bool = True  # whether variables count in that


def statements(text: str) -> list[Statement]:
    text = text.replace("\r\n", "\n").removeprefix("\ufeff")
    if text.lstrip("\n").startswith((" ", "\t")):  # dedent would also empty a blank line inside quotes
        text = textwrap.dedent(text)
    text = _FROM_A_TERMINAL.sub(" \\\\\n", text)
    found, position = [Statement()], 0
    waiting: list[tuple[Statement, re.Match[str]]] = []
    while token := _TOKEN.match(text, position):
        position, current = token.end(), found[-1]
        if token["unclosed"]:
            raise InputError("cannot read the command: no closing quotation")
        if word := token["word"] or token["array"]:
            if re.match("[–—][A-Za-z]", word):
                raise InputError(f"{word} in the command starts with a typographic dash; write --")
            current.words.append(word)
        elif token["document"]:
            waiting.append((current, token))
        elif token["redirection"] and token[0].startswith(">"):
            current.writes, current.appends = token["target"], token[0].startswith(">>")
        elif token[0] == "\n" and waiting:
            while waiting:
                position = _read_document(text, position, *waiting.pop(0))
            found.append(Statement())
        elif token["end"]:
            found.append(Statement())
    if waiting:
        _read_document(text, position, *waiting[0])
    return [statement for statement in found if statement.words]


def _read_document(text: str, start: int, statement: Statement, opening: re.Match[str]) -> int:
    """Give the statement its here-document, and return where the script goes on."""
    closing = re.compile(rf"^[ \t]*{opening['delimiter']}[ \t]*$", re.MULTILINE).search(text, start)
    if not closing:
        raise InputError(
            f"the here-document never ends with a line {opening['delimiter']}; "
            "in a case file, start a script with `failing: |` to keep its line breaks"
        )
    body = text[start : closing.start()]
    statement.document = re.sub(r"(?m)^\t+", "", body) if opening["tabs"] else body
    statement.expands = not opening["quote"]
    return closing.end()
