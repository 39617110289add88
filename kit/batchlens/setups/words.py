"""The words of a command: from a pasted shell line, back to one, and as a launch passes them on.

A word keeps `$NAME`, a leading `~` and placeholders such as `{port}` until the launch. Where quotes made a `$` or a `~`
plain text, the word holds `{$}` or `{~}` in its place.
"""

import os
import re
import shlex

from ..inputs import InputError

_PIECE = r"""'[^']*'|"(?:\\[\s\S]|[^"\\])*"|\\(?![ \t]*\r?\n).|[^\s'"\\]+"""
_BETWEEN_WORDS = [
    r"^[ \t]*#.*|#(?=\s).*",  # comments
    r"^[ \t]*\$ |^[ \t]*export (?=\w+=)",  # what is pasted along from a terminal
    r"\\(?:\s|\Z)",  # a continuation, whose line break YAML may have folded into a space
    r"\s",
]
_TOKEN = re.compile(rf"{'|'.join(_BETWEEN_WORDS)}|(?P<word>(?:{_PIECE})+)|(?P<unclosed>.)", re.MULTILINE)
_ASSIGNMENT = re.compile(r"[A-Za-z_]\w*=")
_EXPANDING = re.compile(r"(\$\w+|\$\{\w+\}|^~[\w-]*(?:/|\Z))", re.ASCII)


def split_command(line: str) -> tuple[tuple[str, ...], dict[str, str]]:
    """A pasted command line as its words and its leading NAME=value variables."""
    written = _written_words(line)
    if len(written) > 1 and written[0] == "env" and "=" in written[1]:
        written = written[1:]
    env = {}
    while written and _ASSIGNMENT.match(written[0].lstrip("'\"")):
        name, _, value = _unquoted(written.pop(0)).partition("=")
        env[name] = _fewest_marks(value)
    if not written:
        raise InputError("the command is empty")
    return tuple(_fewest_marks(_unquoted(word)) for word in written), env


def _written_words(line: str) -> list[str]:
    words = []
    for token in _TOKEN.finditer(line):
        if token["unclosed"]:
            raise InputError("cannot read the command: no closing quotation")
        if word := token["word"]:
            if re.fullmatch(r"&&?|\|\|?|;|\d?>>?\S*|<", word):
                raise InputError(f"the command holds the shell operator {word}; remove it, or put it in a script")
            if re.match("[–—][A-Za-z]", word):
                raise InputError(f"{word} in the command starts with a typographic dash; write --")
            words.append(word)
    return words


def _unquoted(written: str) -> str:
    """shlex.split would forget which characters the quotes protected."""
    word = ""
    for piece in re.findall(_PIECE, written):
        text = _piece_text(piece)
        if re.match(r"\w", text):
            word = re.sub(r"\$(\w+)\Z", r"${\1}", word)  # in "$A"b the name ends at the quote
        word += text
    return word


def _piece_text(piece: str) -> str:
    if piece[0] == "'":
        text = piece[1:-1].replace("$", "{$}")
    elif piece[0] == "\\":
        text = piece[1].replace("$", "{$}")
    elif piece[0] == '"':
        escapes = {"$": "{$}", "\n": ""}
        text = re.sub(r'\\([$`"\\\n])', lambda match: escapes.get(match[1], match[1]), piece[1:-1])
    else:
        return piece
    return text.replace("~", "{~}")


def _fewest_marks(word: str) -> str:
    """Only a `$` before a name and a `~` at the start could expand, so the others need no mark."""
    return re.sub(r"\{\$\}(?![\w{])|(?<!^)\{~\}", lambda match: plain(match[0]), word)


def plain(word: str) -> str:
    """A word's characters, with nothing expanded."""
    return re.sub(r"\{([$~])\}", r"\1", word)


def quoted(word: str) -> str:
    """The word as a shell line holds it, so that pasting it expands just what the launch did."""
    if re.fullmatch(r"\{\w+\}", word):
        return word
    written = ""
    for index, part in enumerate(_EXPANDING.split(word)):
        if index % 2:
            written += f'"{part}"' if part.startswith("$") else part
        elif part:
            written += shlex.quote(plain(part))
    return written or "''"


def expanded(word: str, values: dict[str, str]) -> str:
    """The word as a process gets it."""
    return filled(plain(os.path.expandvars(os.path.expanduser(word))), values)  # noqa: PTH111 (Path would rewrite it)


def filled(text: str, values: dict[str, str]) -> str:
    return re.sub(r"(?<!\$)\{(\w+)\}", lambda match: values.get(match[1], match[0]), text)


def variable_text(value: object) -> str:
    """A value that was given as a number or a switch, as a variable holds it."""
    if value is None:
        return ""
    return str(value).lower() if isinstance(value, bool) else str(value)
