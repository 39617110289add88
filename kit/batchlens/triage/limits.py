"""Batch-by-length grids against the limits that a TensorRT engine was built with."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from ..inputs import InputError, parse_json, within
from ..records import Finding
from ..setups.options import value_of
from ..setups.script import split_command
from ..setups.settings import edit_for, edited
from ..setups.setup import Setup
from ..setups.table import Engine
from ..setups.words import quoted

CELL = re.compile(r"(?<![\w.:])(\d+):(\d+),(\d+)\b")
BUILD_COMMAND = re.compile(r"^.*?((?:python\S* \S*build\.py|trtllm-build) +--(?:.*\\\n)*.*)", re.MULTILINE)
# (limit, since, default), oldest first.
_BUILD_PY = [("max_batch_size", "0", 8), ("max_input_len", "0", 2048), ("max_output_len", "0", 512)]
_TRTLLM_BUILD = [
    ("max_batch_size", "0", 1),
    ("max_batch_size", "0.11rc0", 256),
    ("max_batch_size", "0.14rc0", 2048),
    ("max_input_len", "0", 1024),
    ("max_output_len", "0", 1024),
    ("max_output_len", "0.11rc0", None),
    ("max_num_tokens", "0.11rc0", 8192),
]
# With both of these on, as they are by default, max_input_len limits nothing.
_PACKING, _PACKING_SINCE = ("remove_input_padding", "context_fmha"), "0.11rc0"


@dataclass(frozen=True)
class Cell:
    batch: int
    input_tokens: int
    output_tokens: int

    def __str__(self) -> str:
        return f"{self.batch}:{self.input_tokens},{self.output_tokens}"

    def needs(self) -> dict[str, int]:
        return {
            "max_batch_size": self.batch,
            "max_input_len": self.input_tokens,
            "max_output_len": self.output_tokens,
            "max_seq_len": self.input_tokens + self.output_tokens,
            "max_num_tokens": self.input_tokens,
        }


def parse_grid(grid: str | Iterable[str]) -> list[Cell]:
    text = grid if isinstance(grid, str) else " ".join(grid)
    if CELL.sub("", text).strip(" \n,;") or not CELL.search(text):
        raise InputError(f"write each cell of a grid as batch:input,output, such as 64:128,128; not {text!r}")
    return [Cell(*(within(int(n), 1, 10**7, "a grid's number") for n in cell)) for cell in CELL.findall(text)]


def _exceeded(limits: dict[str, tuple[int, str]], cells: list[Cell]) -> list[tuple[str, int, str]]:
    found = []
    for name, (limit, origin) in limits.items():
        if over := [cell for cell in cells if cell.needs()[name] > limit]:
            needed = max(cell.needs()[name] for cell in over)
            where = ", ".join(map(str, over))
            found.append((name, needed, f"The grid needs --{name} {needed} ({where}), over {origin} {limit}."))
    return found


def check_build_command(line: str, cells: list[Cell], version: str | None) -> list[Finding]:
    setup, engine = Setup(*split_command(line)[:1]), Engine(version=version)
    old = any(Path(word).name == "build.py" for word in setup.command)
    release = f"v{version.lstrip('v')}" if version else "v0.7.1" if old else "the newest release"
    defaults = {
        name: value for name, since, value in (_BUILD_PY if old else _TRTLLM_BUILD) if engine.covers(since, None)
    }
    limits = {name: (value, f"{release}'s default of") for name, value in defaults.items() if value}
    for name in Cell(1, 1, 1).needs():
        if str(value := value_of(setup, engine, f"--{name}")).isdigit():
            limits[name] = int(value), "the build command's"
    packs = all(value_of(setup, engine, f"--{name}") != "disable" for name in _PACKING)
    if packs and not old and engine.covers(_PACKING_SINCE, None):
        del limits["max_input_len"]
    found = _exceeded(limits, cells)
    fits = edited(setup, engine, [edit_for(f"--{name}", needed, engine) for name, needed, _ in found])
    return [Finding(cause, f"Rebuild with: {' '.join(map(quoted, fits.command))}") for _, _, cause in found]


def built_limits(text: str) -> dict[str, tuple[int, str]] | None:
    """The limits in an engine's config.json, or None for any other text."""
    try:
        config = parse_json(text, "config.json")
        block = config.get("build_config") or config["builder_config"]
        limits = {name: (block[name], "the engine's") for name in Cell(1, 1, 1).needs() if block.get(name)}
        packs = all((block.get("plugin_config") or {}).get(name) for name in _PACKING)
        if packs and Engine(version=config.get("version")).covers(_PACKING_SINCE, None):
            limits.pop("max_input_len", None)
        return limits
    except ValueError, KeyError, AttributeError:
        return None


def check_built_engine(limits: dict[str, tuple[int, str]], cells: list[Cell]) -> list[Finding]:
    found = _exceeded(limits, cells)
    flags = " ".join(f"--{name} {needed}" for name, needed, _ in found)
    return [Finding(cause, f"Rebuild with {flags} in the build command.") for _, _, cause in found]
