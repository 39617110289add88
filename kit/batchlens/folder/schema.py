"""The stored format. The classes in memory may change freely; these change only with FORMAT and a migration."""

from dataclasses import asdict
from typing import Any

from pydantic import BaseModel, ConfigDict

from ..records import Burst, Coverage, Label, Load, Traits, Trial, Verdict
from ..setups.setup import Option, Setup
from ..words import Health, Kind, Outcome, Purpose, Symptom, Way, Why

FORMAT = 2


class _Stored(BaseModel):
    model_config = ConfigDict(extra="forbid")  # a new field in memory must be given its place here


class StoredOption(_Stored):
    name: str
    off: tuple[tuple[tuple[str, ...], Any], ...]
    needs: tuple[str, ...]
    weight: float
    shown_on: str | None
    shown_off: str | None = None
    pointed_to_by: tuple[str, ...] = ()
    sizes_cache: bool = False
    value: str | None = None

    def loaded(self) -> Option:
        return Option(**vars(self))


class Index(_Stored):
    """investigation.json"""

    format: int = FORMAT
    workload: str
    note: str
    start: str = ""
    options: list[StoredOption]
    held: list[str]
    fixed: dict[str, str] = {}
    superseded: list[str]
    retired: list[str] = []
    budget_spent: bool = False


class StoredLabel(_Stored):
    """A line of labels.jsonl.gz"""

    kind: Kind
    reason: str
    symptom: Symptom | None = None
    at: int | None = None
    onset: int | None = None
    margin: float | None = None
    expected: str | None = None
    source: int | None = None
    evidence: str = "signs"
    chance: float = 1.0
    tokens_read: int = 0
    checked: bool = False
    visible: bool = False
    unsettled: bool = False

    def loaded(self) -> Label:
        return Label(**vars(self))


class _Coverage(_Stored):
    tried: list[str]
    refused: list[str]
    impossible: list[str]
    unasked: list[str]
    fewest_sent: int
    fewest_checked: int
    suspects: int
    requests: int
    longest_prompt: int
    longest_output: int


class _Verdict(_Stored):
    kind: Health
    why: Why
    symptoms: list[Symptom]
    threshold: int | None
    margin_limit: float | None
    outputs: int = 0
    damaged: int = 0
    errors: int = 0
    undecided: int = 0
    checked: int = 0
    needed: int = 0
    bound: float | None = None
    bursts: int = 0
    share_read: float = 0.0
    max_tokens: int = 0
    levels: list[int] = []
    ways: list[Way] = []
    intermittent: bool = False
    stays_damaged: bool = False
    sampled: bool = False
    unanswered: bool = False
    referee_failed: bool = False
    other_failure: bool = False
    batched: int = 0
    brief_levels: list[int] = []
    coverage: _Coverage | None = None
    fatal_shape: str | None = None
    detail: str = ""

    def loaded(self) -> Verdict:
        coverage = Coverage(**vars(self.coverage)) if self.coverage else None
        return Verdict(coverage=coverage, **self.model_dump(exclude={"coverage"}))


class _Traits(_Stored):
    context: int | None = None
    cache: int | None = None
    adapters: tuple[str, ...] = ()
    reasons: bool = False
    refused: tuple[str, ...] = ()


class _Load(_Stored):
    concurrency: int
    shape: str
    max_tokens: int
    requests: int
    prompt_share: float
    rows: tuple[int, ...] = ()
    ends_only: bool = False


class _Burst(_Stored):
    load: _Load
    size: int
    in_flight: int
    batched: int
    damaged: int
    errors: int
    seconds: float
    exposed: float
    read: float
    served: int = 0

    def loaded(self) -> Burst:
        return Burst(load=Load(**vars(self.load)), **self.model_dump(exclude={"load"}))


class _Setup(_Stored):
    command: tuple[str, ...]
    config: dict[Any, Any]
    env: dict[str, str]
    config_file: str


class StoredTrial(_Stored):
    """trial.json. A resumed folder holds trials of several formats, so each states its own."""

    format: int = FORMAT
    id: str
    key: str
    purpose: Purpose
    setup: _Setup
    off: list[str]
    outcome: Outcome
    verdict: _Verdict
    bursts: list[_Burst]
    load: _Load | None
    top: int | None = None
    way: Way = Way.SOLO
    onsets: list[int] = []
    fluent: bool = False
    lingers: bool = False
    full: bool = False
    warm_up: int = 0
    traits: _Traits = _Traits()
    requests: int = 0
    seconds: float = 0
    launch_seconds: float = 0
    version: str | None = None
    shown_on: list[str] | None = None
    shown_off: list[str] = []
    environment: dict[str, str] = {}
    script: str = ""

    @classmethod
    def of(cls, trial: Trial) -> StoredTrial:
        return cls.model_validate(asdict(trial))

    def loaded(self) -> Trial:
        fields = {name: value for name, value in vars(self).items() if name != "format"}
        fields["setup"] = Setup(**vars(self.setup))
        fields["verdict"] = self.verdict.loaded()
        fields["traits"] = Traits(**vars(self.traits))
        fields["load"] = self.load and Load(**vars(self.load))
        fields["bursts"] = [burst.loaded() for burst in self.bursts]
        return Trial(**fields)
