"""Find out why an LLM server answers well alone and returns garbage under load."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .api import grid, judge, launch, sweep, triage
    from .inputs import InputError
    from .investigation import DATA, Investigation, example
    from .views.browser import Browser

__all__ = ["DATA", "Browser", "InputError", "Investigation", "example", "grid", "judge", "launch", "sweep", "triage"]
_HOMES = {
    "inputs": ["InputError"],
    "investigation": ["DATA", "Investigation", "example"],
    "api": ["grid", "judge", "launch", "sweep", "triage"],
    "views.browser": ["Browser"],
}

# Two subpackages are named like public functions. Python binds a subpackage's name only when it first loads it.
for _name in ("judge", "triage"):
    import_module(f".{_name}", __name__)
    del globals()[_name]


def __getattr__(name: str) -> Any:
    # Imported on first use, so that `batchlens --help` and the practice server load none of it.
    for module, names in _HOMES.items():
        if name in names:
            return getattr(import_module(f".{module}", __name__), name)
    raise AttributeError(f"batchlens has no {name!r}; it has {', '.join(__all__)}")


def __dir__() -> list[str]:
    return __all__
