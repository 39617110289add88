"""The words of a command: as a shell line holds them, and as a launch passes them on.

A word keeps `$NAME`, a leading `~` and placeholders such as `{port}` until the launch. Where quotes made a `$` or a `~`
plain text, the word holds `{$}` or `{~}` in its place.
"""

import os
import re
import shlex

_EXPANDING = re.compile(r"(\$\w+|\$\{\w+\}|^~[\w-]*(?:/|\Z))", re.ASCII)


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
