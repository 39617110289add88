"""Find out why an LLM server answers well alone and returns garbage under load."""

from importlib import import_module

# Two subpackages are named like public functions. Python binds a subpackage's name only when it first loads it.
import_module(".judge", __name__)
import_module(".triage", __name__)

lazy from .api import grid, judge, launch, sweep, triage  # noqa: E402
lazy from .inputs import InputError  # noqa: E402
lazy from .investigation import DATA, Investigation, example  # noqa: E402
lazy from .views.browser import Browser  # noqa: E402

__all__ = ["DATA", "Browser", "InputError", "Investigation", "example", "grid", "judge", "launch", "sweep", "triage"]
