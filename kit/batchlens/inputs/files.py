"""A file's text, gzipped or not."""

import gzip
import zlib
from pathlib import Path

from .errors import InputError

MAX_FILE_BYTES = 2**31


def read_text(path: Path, errors: str = "strict") -> str:
    packed = path.suffix.lower() == ".gz"
    try:
        size = _unpacked_size(path) if packed else path.stat().st_size
        if size > MAX_FILE_BYTES:
            raise InputError(f"{path} holds more than the limit of 2 GiB; split it")
        with (gzip.open if packed else open)(path, "rt", encoding="utf-8-sig", errors=errors) as file:
            text = str(file.read())
    except (OSError, EOFError, zlib.error) as problem:
        raise InputError(f"cannot read {path}: {getattr(problem, 'strerror', None) or problem}") from None
    except UnicodeDecodeError as problem:
        raise InputError(f"{path} is not UTF-8 (byte {problem.start}); save it as UTF-8") from None
    if "\0" in text[:4]:
        raise InputError(f"{path} is UTF-16 or binary; save it as UTF-8 text")
    return text


def _unpacked_size(path: Path) -> int:
    """Counted up to the limit, keeping nothing. The size that a gzip states covers only its last member."""
    size = 0
    with gzip.open(path) as file:
        while size <= MAX_FILE_BYTES and (block := file.read(2**18)):
            size += len(block)
    return size


def format_of(path: Path) -> str:
    """The ending that names a file's format: `.csv` for `prompts.CSV.gz`."""
    return Path(path.name.lower().removesuffix(".gz")).suffix
