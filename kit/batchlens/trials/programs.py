"""Finding the code that a command will run, without running it."""

import json
import os
import re
import shutil
import subprocess
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from ..setups.table import Engine, program_index

_PROBE = Path(__file__).with_name("python_probe.py")
_PYTHON = re.compile(r"python[\d.]*")


@dataclass(frozen=True)
class Program:
    code: list[Path] = field(default_factory=list)  # files, and the folders of Python packages
    versions: list[str] = field(default_factory=list)  # of the packages installed beside it
    behind: str | None = None  # a command that hides what really runs, such as `docker` or a shell script


def entry_of(command: Sequence[str], engine: Engine) -> tuple[str, ...]:
    """The start of a command, which says what runs. Setups that share it share their code."""
    named = (i for i, word in enumerate(command) if word.endswith(".py") or i and command[i - 1] == "-m")
    end = program_index(command, engine)
    return tuple(command[: (next(named, 0) if end is None else end) + 1])


def find_program(entry: Sequence[str], engine: Engine, env: Mapping[str, str], directory: Path) -> Program:
    env = {**os.environ, **env}
    pythons = (index for index, word in enumerate(entry) if _PYTHON.fullmatch(Path(word).name))
    start = next(pythons, program_index(entry, engine) or 0)
    wrapper = Path(entry[0]).name if start else None
    file = _executable(entry[start], env, directory)
    if file is None:
        return Program(behind=wrapper)

    if _PYTHON.fullmatch(file.name):
        arguments = entry[-2:] if "-m" in entry[-2:] else entry[-1:]
        program = _ask_python(file, arguments, env, directory) if len(entry) > start + 1 else None
    elif python := _python_of(file, env, directory):
        program = _ask_python(python, [str(file)], env, directory)
    elif file.name in engine.programs and not _first_line(file).startswith("#!"):
        folder = file.resolve().parent
        program = Program(sorted([*folder.glob("*.so*"), *folder.glob("../lib/*.so*")]))
    else:
        program = None

    if program is None:
        return Program([file], behind=wrapper or file.name)
    return Program([file, *program.code], program.versions, wrapper)


def _executable(word: str, env: Mapping[str, str], directory: Path) -> Path | None:
    found = shutil.which(directory / word if "/" in word else word, path=env.get("PATH"))
    return Path(found).absolute() if found else None


def _first_line(file: Path) -> str:
    if not os.access(file, os.R_OK):
        return ""
    with file.open("rb") as content:
        return content.readline(500).decode(errors="replace")


def _python_of(script: Path, env: Mapping[str, str], directory: Path) -> Path | None:
    """The interpreter of a console script, such as `vllm`."""
    line = _first_line(script)
    words = line[2:].split() if line.startswith("#!") else []
    return next((_executable(w, env, directory) for w in words if _PYTHON.fullmatch(Path(w).name)), None)


def _ask_python(python: Path, arguments: Sequence[str], env: Mapping[str, str], directory: Path) -> Program | None:
    command = [str(python), str(_PROBE), *arguments]
    try:
        probe = subprocess.run(
            command, cwd=directory, env=env, stdin=subprocess.DEVNULL, capture_output=True, timeout=30, check=True
        )
        found = json.loads(probe.stdout)
    except OSError, subprocess.SubprocessError, ValueError:
        return None
    script = [] if arguments[0] == "-m" else arguments
    return Program([directory / place for place in (*script, *found["sources"])], found["versions"])
