"""What a pasted script would launch. Nothing in it is run."""

import os
from dataclasses import dataclass, field
from pathlib import Path

from ..inputs import InputError
from .container import container_in
from .statements import Statement, statements
from .table import engine_of
from .variables import ASSIGNMENT, Variables, settled
from .words import expanded, plain

_PREFIXES = {"export", "env", "nohup", "exec", "time"}
# The kit does these jobs itself: it keeps the log, waits for the server, and stops it.
_NEEDLESS = {"set", "echo", "cat", "tee", "sleep", "wait", "disown", "tail", "trap", "kill", "pkill", "nvidia-smi"}
_NEEDLESS_OF_CONTAINERS = {"pull", "stop", "rm", "logs"}
_CONTROL = {"if", "for", "while", "until", "case", "function", "{"}


@dataclass(frozen=True)
class Script:
    command: tuple[str, ...]
    env: dict[str, str] = field(default_factory=dict)
    directory: Path = Path()  # where the command runs
    files: dict[Path, str] = field(default_factory=dict)  # what the script writes first


def read_script(text: str, directory: Path) -> Script:
    reader = _Reader(directory)
    for statement in statements(text):
        reader.read(statement)
    return reader.launch()


def split_command(line: str) -> tuple[tuple[str, ...], dict[str, str]]:
    """The words and variables of a command that runs in the current folder."""
    script = read_script(line, Path.cwd())
    if script.files or script.directory != Path.cwd():
        raise InputError("this must be a single command; put the rest in a script, and name that")
    return script.command, script.env


class _Reader:
    def __init__(self, directory: Path) -> None:
        self._variables = Variables(directory)
        self._exported: set[str] = set()
        self._files: dict[Path, str] = {}
        self._commands: list[Script] = []

    def read(self, statement: Statement) -> None:
        written, assignments = list(statement.words), []
        exports = written[0] == "export"
        while written and (ASSIGNMENT.match(written[0]) or _is_prefix(written)):
            word = written.pop(0)
            assignments += [word] if word not in _PREFIXES else []
        # In `A=1 server $A` the server's words get the earlier value, but YAML may have folded `export A=1` in.
        words = [] if exports else self._variables.words(written)
        names = list(map(self._variables.assign, assignments))
        if exports and not all(word in self._variables.values or word in os.environ for word in written):
            words = self._variables.words(written)
        self._exported.update([*names, *written] if exports and not words else names if words else [])
        if words:
            self._run(words, statement)

    def _run(self, words: list[str], statement: Statement) -> None:
        variables, (name, *arguments) = self._variables, words
        if name in _CONTROL or name.endswith("()"):
            raise InputError(f"the script holds `{name}`; paste just the lines that start the server once")
        if name == "cd" and arguments:
            variables.directory = self._path(arguments[-1])
        elif name in ("source", ".") and arguments and arguments[0].endswith("bin/activate"):
            path = " ".join(variables.values.get("PATH", ["$PATH"]))
            variables.values["PATH"] = [f"{self._path(arguments[0]).parent}:{path}"]
        elif name == "unset":
            self._unset(arguments)
        elif name in _NEEDLESS:
            self._write(name, arguments, statement)
        elif not (name in ("docker", "podman") and _NEEDLESS_OF_CONTAINERS.intersection(arguments[:1])):
            self._commands.append(Script(tuple(words), self._env(), variables.directory, dict(self._files)))

    def _env(self) -> dict[str, str]:
        """A variable that the script sets and never uses can only be meant for the server."""
        variables = self._variables
        return {
            name: " ".join(value)
            for name, value in variables.values.items()
            if name in self._exported or name in os.environ or name not in variables.used
        }

    def _unset(self, names: list[str]) -> None:
        for name in names:
            if name in os.environ:
                raise InputError(f"the script unsets {name}; unset it in the shell that starts batchlens")
            self._variables.values.pop(name, None)

    def _write(self, name: str, arguments: list[str], statement: Statement) -> None:
        target = self._variables.word(statement.writes) if statement.writes else None
        text = statement.document
        if text is not None:
            target = arguments[-1] if name == "tee" and arguments else target
            text = self._variables.document(text) if statement.expands else text
        elif name == "echo" and target:
            text = " ".join(plain(word) for word in arguments if word not in ("-e", "-n")) + "\n"
            text = text.replace("\\n", "\n") if "-e" in arguments else text
        if target and text is not None and not self._commands:
            path = self._path(target)
            self._files[path] = (self._files.get(path, "") if statement.appends else "") + text

    def _path(self, word: str) -> Path:
        return Path(os.path.normpath(self._variables.directory / expanded(settled(word), {})))

    def launch(self) -> Script:
        """The first command. What follows a server is its clients, which the kit replaces."""
        if not self._commands:
            raise InputError("the command is empty")
        first, *later = self._commands
        if first.command[0].startswith("-"):
            raise InputError("the command starts with a dash; write it as a shell line, with the program first")
        if later and not _starts_a_server(first):
            raise InputError(
                f"the script has several commands, such as `{first.command[0]}`, and the kit runs only a server. "
                "Paste just the shell lines that start it, with their variables, and do any preparation yourself first"
            )
        for other in later:
            if other.command[0].startswith("-"):
                raise InputError(f"a ; or & cuts the command before {other.command[0]}; put that word in quotes")
            if _starts_a_server(other):
                raise InputError(
                    "the script starts several servers. Give one as `failing` and the other as `working`, "
                    "or, if they run together, deploy them with `start` and `stop`"
                )
        env = {name: settled(value) for name, value in first.env.items()}
        return Script(tuple(map(settled, first.command)), env, first.directory, first.files)


def _is_prefix(written: list[str]) -> bool:
    return written[0] in _PREFIXES and len(written) > 1 and not written[1].startswith("-")


def _starts_a_server(script: Script) -> bool:
    command = script.command
    return bool(engine_of(command).programs or container_in(command) or any("{port}" in word for word in command))
