"""The values that the kit captures, concludes and stores."""

import json
from dataclasses import dataclass, field
from typing import Any, Literal

from .setups.setup import Setup

PART_BREAK = "\x1f"


@dataclass
class Output:
    """One request and its answer: a line of the plain format."""

    text: str = ""
    prompt: str | None = None
    concurrency: int | None = None
    burst: int | str | None = None
    max_tokens: int | None = None
    finish_reason: str | None = None  # "" where the server sent none, None where nobody recorded it
    error: str | None = None
    failure: Literal["crash", "hang", "never stops"] | None = None
    reasoning: str = ""
    tool_calls: list[dict[str, str]] | None = None
    logprobs: list[dict[str, Any]] | None = None
    scores: list[float] | None = None  # for each of the last tokens, how far an idle server puts it below its best
    usage: dict[str, Any] | None = None
    temperature: float | None = None
    ignore_eos: bool = False
    marker: str | None = None  # a word that only this request's prompt holds
    answer: str | None = None  # what a right answer contains
    failed_check: str | None = None
    after_load: bool = False  # its damage may be left over from an earlier burst
    shape: str = "plain"
    started: float | None = None
    first_token: float | None = None
    ended: float | None = None

    @property
    def solo(self) -> bool:
        return self.concurrency == 1

    @property
    def body(self) -> str:
        """All that the model wrote, in the order it wrote it."""
        calls = [f"{call.get('name')} {call.get('arguments')}" for call in self.tool_calls or []]
        return PART_BREAK.join(part for part in (self.reasoning, self.text, *calls) if part)

    @property
    def tokens(self) -> int | None:
        counted = str((self.usage or {}).get("completion_tokens"))
        return int(counted) if counted.isdecimal() else None

    def line(self) -> str:
        return json.dumps({k: v for k, v in vars(self).items() if k == "text" or v != getattr(Output, k)})


@dataclass
class Label:
    kind: Literal["same", "drift", "corrupt", "error", "cannot tell"]
    reason: str
    symptom: str | None = None
    at: int | None = None  # the character at which it went wrong, or first differed
    onset: int | None = None  # the same place, in tokens
    margin: float | None = None
    evidence: str = "signs"
    chance: float = 1.0  # at most this often does a healthy server give such an output
    needs_solo: int | None = None  # how many tokens of this setup's own solo run would settle it; 0 for all


@dataclass
class Verdict:
    kind: Literal["corrupt", "healthy", "inconclusive"]
    reason: str
    symptoms: list[str] = field(default_factory=list)
    threshold: int | None = None
    margin_limit: float | None = None


@dataclass(frozen=True)
class Load:
    """What one burst sends. Zero stands for the workload's own value."""

    concurrency: int
    shape: str = "plain"
    max_tokens: int = 0
    requests: int = 0
    prompt_share: float = 1.0


@dataclass
class Burst:
    load: Load
    size: int
    in_flight: int  # the most requests that were really open at once
    batched: int  # the most that the server really decoded together; 0 if unknown
    damaged: int = 0
    errors: int = 0
    seconds: float = 0
    exposed: float = 0  # outputs in which the fault would have been seen


@dataclass
class Trial:
    """One launch and its bursts."""

    outcome: Literal["clean", "corrupt", "unresolved"]
    verdict: Verdict
    bursts: list[Burst] = field(default_factory=list)
    load: Load | None = None  # for a sweep or a shrink, the load that shows the fault best
    top: int | None = None  # for a sweep, the highest concurrency asked for
    onsets: list[int] = field(default_factory=list)
    fluent: bool = False  # only the comparison with a solo run shows this damage
    full: bool = False  # it was run at full length, and in the number that "healthy" needs
    rechecked: bool = False  # it ran the solo runs that an earlier launch doubted, before any load
    warm_up: int = 0  # requests before the server went bad, if it then stayed bad
    requests: int = 0
    seconds: float = 0
    launch_seconds: float = 0
    version: str | None = None
    shown_on: list[str] | None = None  # the options that the engine itself reported as on
    environment: dict[str, str] = field(default_factory=dict)
    id: str = ""
    key: str = ""
    purpose: str = "sweep"
    setup: Setup | None = None
    off: list[str] = field(default_factory=list)


@dataclass
class Capture:
    """A trial with its bulky parts."""

    trial: Trial
    outputs: list[Output] = field(default_factory=list)
    labels: list[Label] = field(default_factory=list)
    log: str = ""
    doubted: list[Any] = field(default_factory=list)  # prompts whose solo runs may only have echoed damage


@dataclass(frozen=True)
class Finding:
    cause: str
    remedy: str
    evidence: str = ""

    def __str__(self) -> str:
        return " ".join(filter(None, [self.cause, self.remedy])) + (f"\n    {self.evidence}" if self.evidence else "")
