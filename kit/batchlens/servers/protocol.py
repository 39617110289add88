"""All that a trial needs of a server. The HTTP client implements it, and so does the tests' simulation."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Protocol

from ..records import Output, Reading, Request, Traits
from ..words import Extent, Way

Tick = Callable[[int, int], None]  # told now and then how many requests have ended, and how many tokens have come


class DiedReading(Exception):
    """A request of the kit's own got no answer, which says nothing about the user's load."""


class Reader(Protocol):
    """One way to re-read, on one server."""

    @property
    def way(self) -> Way: ...

    def read(self, output: Output, extent: Extent, fork: int | None = None) -> Reading | None:
        """None if it cannot. `fork` is the character at which the output leaves a sound answer to its prompt."""


@dataclass(frozen=True)
class Answers:
    outputs: list[Output]  # of the requests that were sent: a hang ends a burst
    batched: int = 0  # the most that the server really decoded together; 0 if nothing shows it


@dataclass(frozen=True)
class Launch:
    """What the server says of itself, and what it has cost."""

    seconds: float = 0
    requests: int = 0
    version: str | None = None
    effective_config: str | None = None
    environment: dict[str, str] = field(default_factory=dict)
    log: str = ""


@dataclass(frozen=True)
class ScriptRun:
    showed_damage: bool
    tested: bool
    said: str
    requests: int = 0


class Subject(Protocol):
    """The server under test."""

    @property
    def requests(self) -> int:
        """How many it has been sent, of any kind."""

    def send(
        self,
        requests: Sequence[Request],
        concurrency: int,
        patience: float,
        apart: bool = False,
        tick: Tick | None = None,
    ) -> Answers:
        """It has hung after `patience` seconds with no token. A burst kept `apart` shares no other load's cache."""

    def traits(self) -> Traits: ...

    def readers(self) -> Sequence[Reader]:
        """The ways that may work on it."""

    def referees(self) -> Sequence[Reader]:
        """Those of another server of the same model, if there is one."""

    def reset_cache(self) -> str | None:
        """Returns why it failed, if it should have worked."""

    def run_script(self, source: str, beat: Callable[[], None]) -> ScriptRun: ...

    def launch(self) -> Launch: ...
