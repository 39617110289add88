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
from dataclasses import replace
from pathlib import Path

from ..inputs import InputError, read_text
from ..records import Capture, Trial
from . import format1
from .plain import read_line, written_lines
from .schema import FORMAT, Index, StoredLabel, StoredTrial

_PARTIAL = ".partial-"
_EFFECTIVE = "effective-config.txt"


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

    def index(self) -> Index | None:
        if not self._index.exists():
            return None
        with _readable(self._index):
            index = json.loads(read_text(self._index))
            if index["format"] > FORMAT:
                raise InputError(f"{self.folder} has format {index['format']}, from a newer batchlens; upgrade")
            return Index.model_validate(index)

    def save_index(self, index: Index) -> None:
        write_atomically(self._index, json.dumps(index.model_dump(), indent=1, default=str))

    def trials(self) -> list[Trial]:
        return [_stored_trial(path.parent).loaded() for path in sorted(self._trials.glob("[0-9]*/trial.json"))]

    def capture(self, trial: Trial) -> Capture:
        folder = self._trials / trial.id
        is_format_1 = _stored_trial(folder).format == 1
        with _readable(folder):
            shown = folder / _EFFECTIVE
            capture = Capture(
                trial,
                log=(folder / "server.log").read_text("utf-8"),
                effective_config=shown.read_text("utf-8") if shown.exists() else "",
            )
            with gzip.open(folder / "outputs.jsonl.gz") as outputs, gzip.open(folder / "labels.jsonl.gz") as labels:
                for id, (line, label_line) in enumerate(zip(outputs, labels, strict=True), 1):
                    output, reading = read_line(json.loads(line), id, f"{folder}, output {id}")
                    label = format1.label(json.loads(label_line)) if is_format_1 else json.loads(label_line)
                    capture.outputs.append(output)
                    capture.labels.append(StoredLabel.model_validate(label).loaded())
                    if reading:
                        capture.readings[id] = reading
            return capture

    def save(self, capture: Capture) -> Trial:
        """Add a trial, whole or not at all."""
        self._trials.mkdir(exist_ok=True)
        number = 1 + max((int(re.findall(r"\d+", path.name)[0]) for path in self._trials.glob("[0-9]*")), default=0)
        trial = replace(capture.trial, id=f"{number:04}")
        partial = Path(tempfile.mkdtemp(prefix=_PARTIAL, dir=self.folder))
        try:
            _write(partial / "trial.json", json.dumps(StoredTrial.of(trial).model_dump(), default=str).encode())
            _write(partial / "server.log", capture.log.encode(errors="replace"))
            if capture.effective_config:
                _write(partial / _EFFECTIVE, capture.effective_config.encode(errors="replace"))
            outputs = written_lines(capture.outputs, capture.readings)
            labels = (json.dumps(vars(label)) + "\n" for label in capture.labels)
            for name, lines in (("outputs", outputs), ("labels", labels)):
                _write(partial / f"{name}.jsonl.gz", gzip.compress("".join(lines).encode(), 3, mtime=0))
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
        detail = " ".join(str(problem).split())[:200]
        raise InputError(f"{path} is damaged, or is not batchlens's ({type(problem).__name__}: {detail})") from None


def _stored_trial(folder: Path) -> StoredTrial:
    with _readable(folder / "trial.json"):
        stored = json.loads((folder / "trial.json").read_bytes())
        current = stored if "format" in stored else format1.trial(stored)
        return StoredTrial.model_validate(current | {"id": folder.name})
