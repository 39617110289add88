"""The values that the kit sends, captures and concludes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from .setups.setup import Setup
from .words import Health, Kind, Outcome, Purpose, Symptom, Way, Why

PART_BREAK = "\x1f"
CANCELLED = "cancelled"  # the finish reason of an answer on which the kit hung up
TIMING = ("send_at", "send_at_token", "cancel_after", "cancel_after_tokens")


@dataclass(frozen=True)
class Request:
    """A prompt with all that is sent beside it."""

    id: int = 0  # its place in the run, from 1. An output has its request's id
    prompt: str | None = None
    prompt_id: str | None = None  # pairs requests where the prompt is missing, or is not all that they differ in
    endpoint: str = "chat"
    fields: Mapping[str, Any] | None = None  # the body's other fields, and `messages` if more than the prompt
    max_tokens: int | None = None
    temperature: float | None = None
    ignore_eos: bool = False
    marker: str | None = None  # a word that only this prompt holds
    answer: str | None = None  # what a right answer contains
    send_at: float | None = None  # not before this many seconds into its burst
    send_at_token: int | None = None  # nor before another answer has this many tokens, unless none is being written
    cancel_after: float | None = None  # seconds from sending it to hanging up
    cancel_after_tokens: int | None = None
    shape: str = "plain"  # of its burst
    added: str | None = None  # what a shape has added to this request beside text, such as a picture
    concurrency: int | None = None
    burst: int | str | None = None
    after_load: bool = False  # its damage may be left over from an earlier burst

    @property
    def key(self) -> str | None:
        """The same for all requests that an idle server should answer alike."""
        return self.prompt_id or self.prompt

    @property
    def solo(self) -> bool:
        return self.concurrency == 1

    @property
    def stop_strings(self) -> list[str]:
        stop = (self.fields or {}).get("stop")
        return [str(string) for string in (stop if isinstance(stop, list) else [stop]) if string]

    def again(self) -> Request:
        """The request alone, without any answer, to be sent at once and heard out."""
        return Request(**{name: getattr(self, name) for name in Request.__dataclass_fields__ if name not in TIMING})

    def payload(self) -> dict[str, Any]:
        """The JSON that is sent."""
        if self.endpoint == "chat":
            question: dict[str, Any] = {"messages": [{"role": "user", "content": self.prompt}]}
        else:
            question = {"prompt": self.prompt}
        return {**question, **(self.fields or {}), "max_tokens": self.max_tokens}


@dataclass(frozen=True)
class Output(Request):
    """A request with its answer: a line of the plain format."""

    text: str = ""
    reasoning: str = ""
    refusal: str = ""
    tool_calls: Sequence[Mapping[str, str]] | None = None
    finish_reason: str | None = None  # "" where the server sent none, None where nobody recorded it
    error: str | None = None
    failure: Symptom | None = None  # a crash, a hang, or a stream that never stops
    failed_check: str | None = None
    logprobs: Sequence[Mapping[str, Any]] | None = None
    prompt_token_ids: Sequence[int] | None = None
    token_ids: Sequence[int] | None = None
    usage: Mapping[str, Any] | None = None
    batched: int = 0  # the most that the server decoded together in its burst; 0 if unknown
    started: float | None = None
    first_token: float | None = None
    ended: float | None = None

    @property
    def parts(self) -> list[str]:
        calls = [f"{call.get('name')} {call.get('arguments')}" for call in self.tool_calls or []]
        return [part for part in (self.reasoning, self.text, self.refusal, *calls) if part]

    @property
    def body(self) -> str:
        """All that the model wrote, in the order it wrote it."""
        if self.reasoning or self.refusal or self.tool_calls:
            return PART_BREAK.join(self.parts)
        return self.text

    @property
    def cancelled(self) -> bool:
        return self.finish_reason == CANCELLED

    @property
    def ends_itself(self) -> bool:
        """Whether the model is said to have ended it. Servers spell that in many ways, and some do not say."""
        if self.finish_reason:
            return self.finish_reason not in ("length", "content_filter", CANCELLED)
        if self.counted_tokens:
            return self.counted_tokens < (self.max_tokens or 0) - 1
        return self.tokens < (self.max_tokens or 0) / 2

    @property
    def counted_tokens(self) -> int | None:
        counted = str((self.usage or {}).get("completion_tokens"))
        return int(counted) if counted.isdecimal() else None

    @property
    def tokens(self) -> int:
        """Its length: the server's count, or else an estimate."""
        return self.counted_tokens or max(1, len(self.body) // 4)


@dataclass(frozen=True)
class Reading:
    """How the idle server rates the tokens of one output. The sequences have an entry for each token that was read.

    A token's lead is its logprob less that of the best other token. So a negative lead is a margin, and a small
    positive one is a near tie that held. Without logprobs an entry is a word, and its lead is 1 or -1.
    """

    way: Way
    starts: Sequence[int] = ()  # the character at which each starts
    leads: Sequence[float] = ()
    expected: Mapping[int, str] = field(default_factory=dict)  # by character: what it would have written instead
    share: float = 1.0  # of the output that was read
    from_start: bool = True  # it began at the first token and skipped nothing
    to_end: bool = True
    length: int | None = None  # about how many tokens the idle server takes for the whole text

    @property
    def whole(self) -> bool:
        return self.from_start and self.to_end

    @property
    def margins(self) -> list[float]:
        return [] if self.way is Way.RESUME_TEXT else [max(0.0, -lead) for lead in self.leads]


@dataclass(frozen=True)
class Label:
    kind: Kind
    reason: str
    symptom: Symptom | None = None
    at: int | None = None  # the character at which it went wrong, or first differed
    onset: int | None = None  # the same place, in tokens
    margin: float | None = None  # the largest
    expected: str | None = None  # what the idle server would have written at that place
    source: int | None = None  # the id of the request that the wrong text belongs to
    evidence: str = "signs"
    chance: float = 1.0  # at most this often does a healthy server give such an output
    tokens_read: int = 0
    checked: bool = False  # the idle server has vouched for its end
    visible: bool = False  # its damage shows in the text or the stream, with no second opinion
    unsettled: bool = False  # it looks wrong, and the idle server has yet to be asked


@dataclass(frozen=True)
class Coverage:
    """What other traffic a healthy server was given."""

    tried: list[str]
    refused: list[str]  # when sent alone, or nearly always under load
    impossible: list[str]  # as adapters are, where there are none
    unasked: list[str]
    fewest_sent: int  # outputs, in the bursts of the shape that was tried least
    fewest_checked: int
    suspects: int  # that looked wrong, and did not recur
    requests: int
    longest_prompt: int  # roughly, in tokens
    longest_output: int


@dataclass(frozen=True)
class Verdict:
    """Facts alone. Only `detail` can quote a prompt, an output or a log."""

    kind: Health
    why: Why
    symptoms: list[Symptom] = field(default_factory=list)
    threshold: int | None = None
    margin_limit: float | None = None  # where the server's noise was seen to end
    outputs: int = 0  # that the counts below are among
    damaged: int = 0
    errors: int = 0
    undecided: int = 0
    checked: int = 0
    needed: int = 0
    bound: float | None = None  # on the rate of damage, at 95% confidence
    bursts: int = 0
    share_read: float = 0.0
    max_tokens: int = 0
    levels: list[int] = field(default_factory=list)
    ways: list[Way] = field(default_factory=list)
    intermittent: bool = False  # damaged at times even alone
    stays_damaged: bool = False
    sampled: bool = False
    unanswered: bool = False  # most solo runs lack their checkable answer
    referee_failed: bool = False
    other_failure: bool = False  # than the one being chased
    batched: int = 0  # the most that were decoded together, where that is well below what was asked
    brief_levels: list[int] = field(default_factory=list)
    coverage: Coverage | None = None
    fatal_shape: str | None = None  # of which one request alone killed the server
    detail: str = ""


@dataclass(frozen=True)
class Traits:
    """What shapes must know of a server. Lengths are in tokens, and None where the server does not say."""

    context: int | None = None  # the most that one request may hold, prompt and answer
    cache: int | None = None  # the most that all requests in flight can hold together
    adapters: tuple[str, ...] = ()  # the names under which it serves them
    reasons: bool = False  # the model thinks before it answers
    refused: tuple[str, ...] = ()  # the kinds of request that it turned down alone


@dataclass(frozen=True)
class Load:
    """What one burst sends. Zero stands for the workload's own value."""

    concurrency: int
    shape: str = "plain"  # several are joined by +
    max_tokens: int = 0
    requests: int = 0
    prompt_share: float = 1.0
    rows: tuple[int, ...] = ()  # the places of the only prompts to use
    ends_only: bool = False  # of an output that shows no sign, only the last tokens are re-read

    @property
    def shapes(self) -> frozenset[str]:
        return frozenset(self.shape.split("+")) - {"plain"}

    def covers(self, other: Load) -> bool:
        """Whether it is the same load, or one with more requests, more tokens or more reading."""
        if (self.concurrency, self.shape, self.rows) != (other.concurrency, other.shape, other.rows):
            return False
        sizes = [(self.max_tokens, other.max_tokens), (self.requests, other.requests)]
        as_thorough = self.prompt_share >= other.prompt_share and self.ends_only <= other.ends_only
        return as_thorough and all(not own or 0 < its <= own for own, its in sizes)


@dataclass(frozen=True)
class Burst:
    load: Load
    size: int
    in_flight: int  # the most requests that were really open at once
    batched: int  # the most that the server really decoded together; 0 if unknown
    damaged: int = 0
    errors: int = 0
    seconds: float = 0
    exposed: float = 0  # outputs in which visible damage would have been seen
    read: float = 0  # those in which fluent damage would have been
    served: int = 0  # requests of any kind that the launch had answered before it

    def reaches_past(self, served: int) -> bool:
        return self.served + self.size > served

    def examined(self, fluent: bool) -> float:
        return self.read if fluent else self.exposed


@dataclass(frozen=True)
class Trial:
    """One launch and its bursts."""

    outcome: Outcome
    verdict: Verdict
    bursts: list[Burst] = field(default_factory=list)
    load: Load | None = None  # for a sweep or a shrink, the load that shows the fault best
    top: int | None = None  # for a sweep, the highest concurrency asked for
    way: Way = Way.SOLO  # the best that passed the self-test
    onsets: list[int] = field(default_factory=list)
    fluent: bool = False  # it takes the idle server's opinion to see this damage
    lingers: bool = False  # a solo run after the load repeated the damage
    full: bool = False  # it was run at full length, and in the number that "healthy" needs
    warm_up: int = 0  # requests of any kind that it answered before the first damage
    traits: Traits = Traits()
    requests: int = 0
    seconds: float = 0
    launch_seconds: float = 0
    version: str | None = None
    shown_on: list[str] | None = None  # the options that the engine itself reported as on
    shown_off: list[str] = field(default_factory=list)
    environment: dict[str, str] = field(default_factory=dict)
    script: str = ""  # the digest of the reproducer that it ran
    id: str = ""
    key: str = ""
    purpose: Purpose = Purpose.SWEEP
    setup: Setup | None = None
    off: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Capture:
    """A trial with its bulky parts."""

    trial: Trial
    outputs: list[Output] = field(default_factory=list)
    labels: list[Label] = field(default_factory=list)
    readings: dict[int, Reading] = field(default_factory=dict)  # by output id
    log: str = ""
    effective_config: str = ""  # as the engine showed it


@dataclass(frozen=True)
class Finding:
    cause: str
    remedy: str
    evidence: str = ""

    def __str__(self) -> str:
        return " ".join(filter(None, [self.cause, self.remedy])) + (f"\n    {self.evidence}" if self.evidence else "")
