"""One report as data, and the host that launches its engine."""

import math
from dataclasses import dataclass

from batchlens.case import DEFAULT_CONCURRENCY, read_case
from batchlens.servers.launch import LaunchError
from batchlens.setups.options import value_of
from simulation import World

# How each engine re-reads, and what else its server does, as World fields. The sizes are assumed.
VLLM = {"reads": "score", "resets": False, "context": 32768, "cache": 200_000}
SGLANG = {"reads": "score", "version": "0.5.9", "context": 32768, "cache": 200_000}
LLAMACPP = {"reads": "resume", "salts": False, "resets": False, "context": 32768, "cache": 32768}
TRTLLM = {"reads": "resume", "logprobs": False, "resets": False, "context": 32768}
OTHER = {"reads": None, "logprobs": False, "salts": False, "resets": False, "context": 32768}

MTP = """--speculative-config '{"method": "mtp", "num_speculative_tokens": 3}'"""
LAUNCH_SECONDS, DRIFT = 60, 0.03

_REQUIRED = ("--model", "--model-path", "--model-id", "--model-dir", "-m", "--trust-remote-code")
_CARDS = ("--tensor-parallel-size", "--tp-size")  # a model that was given eight is taken not to fit on one
_CAPS = ("--max-num-seqs", "--max_batch_size", "--parallel", "--concurrent", "OLLAMA_NUM_PARALLEL")


@dataclass(frozen=True)
class Scenario:
    credit: str  # the repository, and the number of the issue or pull request
    engine: dict
    failing: str | dict
    fault: dict  # World fields, and `rate`
    causes: list  # each a list of option names; [] where no option explains the fault
    triggers: list  # the acceptable ones, each a list of shapes
    shown_by: list  # hand-made requests that meet the trigger
    assumed: str  # what the report does not say
    concurrency: int | None = None  # where the report's load was above the default, and the fault needs that
    vision: bool = False
    permitting: tuple = ()  # options without which the traffic cannot be sent: fair to name beside a true cause

    @property
    def name(self):
        return self.credit.partition("/")[2].replace("#", "-").lower()

    def case(self):
        levels = {"concurrency": [*DEFAULT_CONCURRENCY, self.concurrency]} if self.concurrency else {}
        return {"failing": self.failing, **levels}

    def world(self, seed=0):
        fields = {"noise": DRIFT, "launch_seconds": LAUNCH_SECONDS} | self.engine | self.fault
        rates = [fields.pop("rate")] * max(1, len(self.causes))
        options = sorted({option for cause in self.causes for option in cause})
        return EngineWorld(options, self.causes or [[]], rates, seed=seed, scenario=self, **fields)


@dataclass
class EngineWorld(World):
    """It reads each setup as the engine would. `options` are only the culprits: the kit finds the bystanders."""

    scenario: Scenario | None = None

    def __post_init__(self):
        case = read_case({"failing": self.scenario.failing})
        self._failing, self._engine, self._adapters = case.failing, case.engine, self.adapters

    def run(self, setup, work, stop):
        if refusal := self._refusal(setup):
            self.launches += 1
            raise LaunchError(f"the server exited with status 2: {refusal}")
        has_adapters = self._value(setup, "--lora-modules") or self._value(setup, "--lora-paths")
        self.adapters, self.unloaded = (self._adapters, ()) if has_adapters else ((), self._adapters)
        self.accepts, self.slots = self._features(setup), self._slots(setup)
        return super().run(setup, work, stop)

    def options_on(self, setup):
        return frozenset(name for name in self.options if self._value(setup, name) == self._value(self._failing, name))

    def _value(self, setup, name):
        return value_of(setup, self._engine, name)

    def _lost(self, setup, name):
        return self._value(self._failing, name) and not self._value(setup, name)

    def _features(self, setup):
        features = {"json", "tools"}
        if self._engine.name == "vllm" and not self._value(setup, "--enable-auto-tool-choice"):
            features.remove("tools")
        if self.scenario.vision and not self._lost(setup, "--mmproj") and not self._lost(setup, "-mm"):
            features.add("images")
        return features

    def _slots(self, setup):
        if self._lost(setup, "--concurrent") or self._lost(setup, "--continuous-batching"):
            return 1
        return min((int(cap) for name in _CAPS if (cap := self._value(setup, name))), default=math.inf)

    def _refusal(self, setup):
        def value(name):
            return self._value(setup, name)

        if lost := [name for name in _REQUIRED if self._lost(setup, name)]:
            return f"the model cannot be served without {lost[0]}"
        if any(self._lost(setup, name) and int(self._value(self._failing, name)) >= 8 for name in _CARDS):
            return "out of memory"
        if "{port}" in str(self._failing) and "{port}" not in str(setup):
            return "it listens on another port"
        if value("--enable-auto-tool-choice") and not value("--tool-call-parser"):
            return "automatic tool choice needs a parser"
        if value("--lora-modules") and not value("--enable-lora"):
            return "the adapters cannot be loaded"
        if self._lost(setup, "--lora-paths") and value("--enable-lora"):
            return "LoRA without adapters needs a rank and target modules"
        if value("--cache-type-v") not in (None, "f16") and value("--flash-attn") == "off":
            return "a quantised V cache needs flash attention"
        budget = int(value("--max-num-batched-tokens") or self.context)
        if value("--enable-chunked-prefill") is False and budget < self.context:
            return "without chunks, a step must hold a whole sequence"
        return None
