"""What a policy can ask the loop to do. A policy is a generator of steps, and sees each result in the history."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from ..records import Load, Output, Request
from ..words import Extent, Way


@dataclass(frozen=True)
class Send:
    """One burst."""

    load: Load
    requests: Sequence[Request]
    apart: bool = False  # from what other loads left in the prefix cache


@dataclass(frozen=True)
class Solo:
    """Send these to the idle server, one by one."""

    requests: Sequence[Request]
    after_load: bool = True  # False where no earlier burst can have left damage for them


@dataclass(frozen=True)
class Offer:
    """Does the idle server take these kinds of request? Its answers are not judged."""

    shape: str
    samples: Mapping[str, Request]


@dataclass(frozen=True)
class SelfTest:
    """Adopt the best way to re-read that reproduces these solo runs."""

    solos: Sequence[Output]
    best: Way = Way.SCORE  # better ones are known not to work


@dataclass(frozen=True)
class Retest:
    """Does the adopted way still reproduce them? If not the server has changed, and its readings are void."""

    solos: Sequence[Output]


@dataclass(frozen=True)
class Reread:
    outputs: Sequence[Output]
    extent: Extent


@dataclass(frozen=True)
class Reset:
    """Empty the prefix cache, where the engine allows."""


@dataclass(frozen=True)
class RunScript:
    """Run the reproducer against the server."""

    source: str


Step = Send | Solo | Offer | SelfTest | Retest | Reread | Reset | RunScript
Steps = Iterator[Step]
