"""The search benchmark's faults against the released kit. long_prompts.py runs this with that commit first on the path.

The released simulation has no prefill and one length of output, so those are added here, at the same prices.
"""

import json
import math
import sys
from unittest.mock import patch

import simulation

PREFILL = 300


class Client(simulation.SimulatedClient):
    def solo(self, prompt, max_tokens):
        self._prefill([prompt])
        return super().solo(prompt, max_tokens)

    def burst(self, prompts, concurrency, max_tokens, apart):
        self._prefill(prompts)
        return super().burst(prompts, concurrency, max_tokens, apart)

    def _prefill(self, prompts):
        self.world.decoding += math.fsum(len(prompt.text) * 2 // 9 for prompt in prompts) / PREFILL / simulation.TOKENS


def run(case, seed, healthy):
    world = simulation.hidden_fault(seed)
    world.causes = [] if healthy else world.causes
    with simulation.investigating(world, **case) as investigation:
        conclusion = investigation.isolate()
    return {
        "verdict": conclusion.verdict,
        "causes": conclusion.causes if conclusion.complete else None,
        "launches": world.launches,
        "decoding": world.decoding,
    }


if __name__ == "__main__":
    case, seeds, healthy = json.loads(sys.argv[1])
    with patch.multiple(simulation, TOKENS=case["workload"]["max_tokens"], SimulatedClient=Client):
        print(json.dumps([run(case, seed, healthy) for seed in seeds]))
