"""The investigation folder. docs/folder.md gives its layout."""

import fcntl
import gzip
import json
import os
import re
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from ..inputs import InputError, read_text
from ..records import Burst, Capture, Label, Load, Output, Trial, Verdict
from ..setups.setup import Option, Setup

FORMAT = 1
_PARTIAL = ".partial-"


def write_atomically(path: Path, content: str) -> Path:
    partial = path.with_name(f"{_PARTIAL}{os.getpid()}-{path.name}")
    try:
        _write(partial, content.encode(errors="replace"))
        return partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def _write(path: Path, content: bytes) -> None:
    with path.open("wb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())


class Store:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._index, self._trials = folder / "investigation.json", folder / "trials"

    def index(self) -> dict[str, Any] | None:
        if not self._index.exists():
            return None
        with _readable(self._index):
            index = dict(json.loads(read_text(self._index)))
            if index["format"] > FORMAT:
                raise InputError(f"{self.folder} has format {index['format']}, from a newer batchlens; upgrade")
            options = [o | {"off": tuple((tuple(k), v) for k, v in o["off"])} for o in index["options"]]
            return index | {"options": [Option(**o | {"needs": tuple(o["needs"])}) for o in options]}

    def save_index(self, index: dict[str, Any]) -> None:
        write_atomically(self._index, json.dumps({"format": FORMAT, **index}, indent=1, default=str))

    def trials(self) -> list[Trial]:
        return [_trial(path) for path in sorted(self._trials.glob("[0-9]*/trial.json"))]

    def capture(self, trial: Trial, solos_only: bool = False) -> Capture:
        folder = self._trials / trial.id
        with _readable(folder):
            capture = Capture(trial, log=(folder / "server.log").read_text("utf-8"))
            with gzip.open(folder / "outputs.jsonl.gz") as outputs, gzip.open(folder / "labels.jsonl.gz") as labels:
                for output, label in zip(outputs, labels, strict=True):
                    if not solos_only or b'"concurrency": 1,' in output:
                        capture.outputs.append(Output(**json.loads(output)))
                        capture.labels.append(Label(**json.loads(label)))
            return capture

    def save(self, capture: Capture) -> Trial:
        """Add a trial, whole or not at all."""
        self._trials.mkdir(exist_ok=True)
        number = 1 + max((int(re.findall(r"\d+", path.name)[0]) for path in self._trials.glob("[0-9]*")), default=0)
        trial = replace(capture.trial, id=f"{number:04}")
        partial = Path(tempfile.mkdtemp(prefix=_PARTIAL, dir=self.folder))
        try:
            _write(partial / "trial.json", json.dumps(asdict(trial), default=str).encode())
            _write(partial / "server.log", capture.log.encode(errors="replace"))
            outputs, labels = map(Output.line, capture.outputs), (json.dumps(vars(label)) for label in capture.labels)
            for name, lines in (("outputs", outputs), ("labels", labels)):
                _write(partial / f"{name}.jsonl.gz", gzip.compress("\n".join(lines).encode(), 3, mtime=0))
            partial.chmod(self._trials.stat().st_mode & 0o777)
            partial.rename(self._trials / trial.id)
        finally:
            shutil.rmtree(partial, ignore_errors=True)
        return trial

    @contextmanager
    def writing(self) -> Iterator[None]:
        """One writer at a time. The system frees the lock of a writer that dies."""
        self.folder.mkdir(parents=True, exist_ok=True)
        with (self.folder / ".lock").open("w") as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise InputError(
                    f"another run is writing to {self.folder}; wait for it, or use another folder"
                ) from None
            for partial in self.folder.glob(f"{_PARTIAL}*"):
                shutil.rmtree(partial, ignore_errors=True)
            yield


@contextmanager
def _readable(path: Path) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except (OSError, EOFError, ValueError, KeyError, TypeError) as problem:
        raise InputError(f"{path} is damaged, or is not batchlens's ({type(problem).__name__}: {problem})") from None


def _trial(path: Path) -> Trial:
    with _readable(path):
        fields = json.loads(path.read_bytes())
        return Trial(
            **fields
            | {
                "id": path.parent.name,
                "verdict": Verdict(**fields["verdict"]),
                "bursts": [Burst(**burst | {"load": Load(**burst["load"])}) for burst in fields["bursts"]],
                "load": fields["load"] and Load(**fields["load"]),
                "setup": Setup(**fields["setup"] | {"command": tuple(fields["setup"]["command"])}),
            }
        )
