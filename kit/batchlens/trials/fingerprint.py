"""What a trial's result depends on, so that it is reused only while all of that stays the same."""

import hashlib
import hmac
import inspect
import json
import os
import re
import secrets
import sys
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache, cached_property
from pathlib import Path
from typing import Any

from ..case import Case
from ..masking import MASK, is_secret
from ..records import Trial
from ..servers.slurm import Slurm
from ..setups.setup import Setup, expanded
from ..words import Purpose
from .programs import Program, entry_of, find_program

_WEIGHTS = (".safetensors", ".gguf", ".bin", ".pt", ".pth", ".onnx", ".engine", ".npz")
# The server inherits all of the shell's variables, but most of them differ in every terminal and change nothing.
_ENGINE_VARIABLE = re.compile(
    r"(VLLM|SGL|SGLANG|TLLM|TRTLLM|LLAMA|GGML|CUDA|CUBLAS|NVIDIA|NCCL|HIP|TORCH|PYTORCH|TRITON|FLASHINFER|OMP|LD)_"
)
_HUB_NAME = re.compile(r"\w[\w.-]*/[\w.-]+(:\w+)?")
_BETWEEN_PATHS = re.compile(r"""[\s"'=,:;{}\[\]]+""")
_MODEL_FOLDER_DEPTH, _PACKAGE_DEPTH = 2, 20
_SCHEME = "2"


@dataclass(frozen=True)
class Stamp:
    """The sizes and dates of one file, or of a folder's files of one type."""

    digest: str
    read_only: bool  # code or weights, as opposed to what may be the server's own log or cache


Stamps = dict[str, Stamp]


class Fingerprints:
    """A case's setups as they are now. It remembers what it has seen, so make a new one to look again.

    A trial's key is `2:DIGEST`, followed by a short tag for each named file that its server wrote.
    """

    def __init__(self, case: Case) -> None:
        self.case = case
        self._programs: dict[str, Program] = {}
        self._stamps: dict[tuple[Path, bool], Stamps] = {}

    def matches(self, trial: Trial, setup: Setup) -> bool:
        written = trial.key.split(":")[2:]
        return trial.key == self._key(setup, trial.purpose, self.stamps(setup), written)

    def key_after_launch(self, setup: Setup, purpose: Purpose, before: Stamps) -> tuple[str, list[str]]:
        """The key of a trial that has just run, and the code or weights that changed meanwhile."""
        self._stamps.clear()
        after = self.stamps(setup)
        # Weights that appeared were downloaded by this launch, so they are the ones that it used.
        stamps = after | before
        changed = [name for name in stamps if before.get(name) != after.get(name)]
        written = sorted(_tag(name) for name in changed if not stamps[name].read_only)
        replaced = [name for name in changed if name in before and before[name].read_only]
        return self._key(setup, purpose, stamps, written), replaced

    def unseen(self, setup: Setup) -> str | None:
        """What could change without changing this setup's fingerprint, in words."""
        case = self.case
        if case.deployment:
            return "what `start` deploys" if "start" in case.deployment else "the server at `url`"
        if isinstance(case.launcher, Slurm):
            return "what Slurm's nodes run"
        if behind := self._program(setup).behind:
            return f"what `{behind}` runs"
        for word in self._words(setup):
            if _HUB_NAME.fullmatch(word) and not (case.directory / word).parent.exists():
                return "a model that is named by its place on a hub"
        if case.engine.programs and not any(name.endswith(_WEIGHTS) for name in self.stamps(setup)):
            return "the model's weights"
        return None

    def stamps(self, setup: Setup) -> Stamps:
        named = [self.case.directory / word for word in self._words(setup)]
        places = [*((path, False) for path in named), *((path, True) for path in self._program(setup).code)]
        stamps: Stamps = {}
        for place in places:
            if place not in self._stamps:
                self._stamps[place] = _stamps_of(*place, self.case.directory)
            stamps |= self._stamps[place]
        return stamps

    def _key(self, setup: Setup, purpose: Purpose, stamps: Stamps, written: Collection[str]) -> str:
        case = self.case
        inherited = {n: v for n, v in os.environ.items() if _ENGINE_VARIABLE.match(n) and not is_secret(n, v)}
        parts = {
            "setup": vars(_expanded(setup)),
            "inherited": sorted(inherited.items()),
            "deployment": {name: os.path.expandvars(line) for name, line in case.deployment.items()},
            "slurm": case.launcher.parameters if isinstance(case.launcher, Slurm) else None,
            "files": sorted((name, stamp.digest) for name, stamp in stamps.items() if _tag(name) not in written),
            "versions": [case.engine.version, self._program(setup).versions],
            "workload": None if purpose is Purpose.BY_HAND else self._workload,
            "sweep": [case.levels, case.shapes, str(case.hunt)] if purpose is Purpose.SWEEP else None,
        }
        # The setup is unmasked here. With a plain hash, a reader of the folder could try passwords against it.
        digest = hmac.new(_own_secret(), _digest(parts).encode(), "sha256").hexdigest()[:24]
        return ":".join([_SCHEME, digest, *written])

    @cached_property
    def _workload(self) -> str:
        case, workload = self.case, self.case.workload
        prompts = [vars(prompt) for prompt in workload.prompts]
        settings = [workload.max_tokens, workload.request, workload.endpoint, workload.seed, _source(workload.check)]
        return _digest([prompts, settings, case.rule_out, case.logprobs, case.timeout, case.referee])

    def _program(self, setup: Setup) -> Program:
        setup = _expanded(setup)
        entry = entry_of(setup.command, self.case.engine)
        env = {name: value for name, value in setup.env.items() if name.endswith(("PATH", "HOME"))}
        if (name := repr((entry, env))) not in self._programs:
            self._programs[name] = find_program(entry, self.case.engine, env, self.case.directory)
        return self._programs[name]

    def _words(self, setup: Setup) -> list[str]:
        """All that may be a path: in the command, inside its JSON, in the config, the variables and `start`."""
        start = os.path.expandvars(self.case.deployment.get("start", ""))
        setup = _expanded(setup)
        texts = list(_strings([setup.command, setup.config, setup.env, start]))
        parts = [part for text in texts for part in (text, text.partition("=")[2], *_BETWEEN_PATHS.split(text))]
        return [part for part in dict.fromkeys(parts) if part.strip("/") and _could_be_a_path(part)]


def predates_fingerprints(trial: Trial) -> bool:
    return not trial.key.startswith(f"{_SCHEME}:")


def looks_alike(stored: Setup | None, masked: Setup) -> bool:
    """Whether a stored setup reads the same. What was masked in it may have been anything."""
    pattern = r"[^\n]*".join(map(re.escape, re.sub(rf"'?{MASK}'?", MASK, _lines(stored)).split(MASK)))
    return bool(re.fullmatch(pattern, _lines(masked)))


def _lines(setup: Setup | None) -> str:
    return "\n".join(setup.lines()) if setup else ""


def _expanded(setup: Setup) -> Setup:
    values = {"python": sys.executable}
    command = tuple(expanded(word, values) for word in setup.command)
    return replace(setup, command=command, env={name: expanded(value, values) for name, value in setup.env.items()})


def _strings(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, Mapping | list | tuple):
        for item in value.values() if isinstance(value, Mapping) else value:
            yield from _strings(item)


def _could_be_a_path(word: str) -> bool:
    return word.isprintable() and all(len(part.encode()) < 256 for part in word.split("/")) and len(word) < 1000


def _stamps_of(path: Path, is_code: bool, directory: Path) -> Stamps:
    name = str(path.relative_to(directory) if path.is_relative_to(directory) else path)
    files = defaultdict(list)
    with suppress(OSError):
        if path.is_file():
            return {name: Stamp(_digest(_size_and_dates(path)), is_code or name.endswith(_WEIGHTS))}
        for file in _files_in(str(path), _PACKAGE_DEPTH if is_code else _MODEL_FOLDER_DEPTH):
            files[Path(file.name).suffix].append([file.name, _size_and_dates(file)])
    read_only = (".py", *_WEIGHTS) if is_code else _WEIGHTS
    return {f"{name}/*{kind}": Stamp(_digest(sorted(found)), kind in read_only) for kind, found in files.items()}


def _files_in(folder: str, depth: int) -> Iterator[os.DirEntry[str]]:
    try:
        entries = list(os.scandir(folder))
    except OSError:
        return
    if any(entry.name == "investigation.json" for entry in entries):
        return
    for entry in entries:
        if entry.name.startswith((".", "__pycache__")):
            continue
        if entry.is_file():
            yield entry
        elif depth > 1:
            yield from _files_in(entry.path, depth - 1)


def _size_and_dates(file: Path | os.DirEntry[str]) -> list[int]:
    status = file.stat()
    # A copy can keep the date of modification, but not that of the last change.
    return [status.st_size, status.st_mtime_ns, status.st_ctime_ns]


def _own_secret() -> bytes:
    state = Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local" / "state")
    return _secret_in(state / "batchlens")


@cache
def _secret_in(folder: Path) -> bytes:
    """Random bytes that stay on this machine. Where they cannot be kept, earlier runs' trials are only hints."""
    secret, file = secrets.token_bytes(32), folder / "fingerprint-secret"
    with suppress(OSError):
        if not file.exists():
            folder.mkdir(0o700, parents=True, exist_ok=True)
            # Linking makes it appear whole, and only once, even if two runs start together.
            draft = folder / secrets.token_hex(8)
            draft.write_bytes(secret)
            with suppress(FileExistsError):
                file.hardlink_to(draft)
            draft.unlink()
        return file.read_bytes()
    return secret


def _tag(name: str) -> str:
    return hmac.new(_own_secret(), os.fsencode(name), "sha256").hexdigest()[:8]


def _digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, default=str).encode()).hexdigest()


def _source(check: Any) -> str | None:
    try:
        return check and inspect.getsource(check)
    except OSError, TypeError:
        return repr(check)
