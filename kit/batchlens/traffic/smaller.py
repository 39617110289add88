"""The loads that shrinking tries, smallest first."""

from dataclasses import replace

from ..records import Load
from .workload import Workload


def fewer_requests(load: Load) -> list[Load]:
    counts = [2]
    while counts[-1] < load.concurrency:
        counts.append(min(load.concurrency, counts[-1] + max(1, counts[-1] // 4)))
    return [replace(load, concurrency=count, requests=count) for count in counts if count <= load.concurrency]


def shorter_prompts(workload: Workload, load: Load) -> list[Load]:
    loads = [replace(load, prompt_share=share) for share in (1 / 64, 1 / 16, 1 / 4, 1 / 2, 1)]
    by_size = {sum(len(prompt.text) for prompt in workload.burst(shorter, 0)): shorter for shorter in loads}
    return [shorter for shorter in by_size.values() if shorter.prompt_share < 1]
