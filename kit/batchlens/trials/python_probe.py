"""Prints, as JSON, where a Python program's source is. It imports none of that source.

The server's own interpreter runs this file, so it needs only the standard library of an older Python.
Arguments: `-m MODULE`, or the path of a script.
"""

from __future__ import annotations

import json
import re
import sys
from importlib.util import find_spec
from pathlib import Path

_IMPORT = re.compile(rb"^[ \t]*(?:from +(\w+)[\w.]* +import|import +([\w., ]+))", re.MULTILINE)
_INSTALL_FOLDERS = {"site-packages", "dist-packages"}


def imported_by(place: Path) -> set[str]:
    names = set()
    for file in place.rglob("*.py") if place.is_dir() else [place]:
        for package, listed in _IMPORT.findall(file.read_bytes()) if file.is_file() else []:
            for item in (package or listed).decode().split(","):
                names.add(re.split(r"[. ]", item.strip())[0])
    return names


def places_of(name: str) -> list[Path]:
    if not name or name == "__main__" or name in getattr(sys, "stdlib_module_names", ()):
        return []
    spec = find_spec(name)
    if spec and spec.submodule_search_locations:
        return [Path(folder) for folder in spec.submodule_search_locations]
    return [Path(spec.origin)] if spec and spec.origin and spec.has_location else []


def is_installed(place: Path) -> bool:
    return bool(_INSTALL_FOLDERS.intersection(place.parts))


def sources(names: set[str]) -> list[Path]:
    """These modules, and whatever they import from a checkout. Installed dependencies are too many to follow."""
    found = [place for name in names for place in places_of(name)]
    seen = set(names)
    for place in found:  # which grows on the way
        if not is_installed(place) and place.suffix != ".so":
            for name in imported_by(place) - seen:
                seen.add(name)
                found += [other for other in places_of(name) if not is_installed(other)]
    return found


def main(arguments: list[str]) -> None:
    if arguments[0] == "-m":
        sys.path[0] = str(Path.cwd())
        names = {arguments[1].split(".")[0]}
    else:
        sys.path[0] = str(Path(arguments[0]).resolve().parent)
        names = imported_by(Path(arguments[0]))
    folders = [Path(entry) for entry in sys.path if is_installed(Path(entry))]
    versions = [path.name for folder in folders for path in folder.glob("*.dist-info")]
    print(json.dumps({"sources": sorted(map(str, sources(names))), "versions": sorted(versions)}))


if __name__ == "__main__":
    main(sys.argv[1:])
