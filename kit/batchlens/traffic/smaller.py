"""The loads that shrinking tries."""

from dataclasses import replace

from ..records import Load, Traits
from .workload import Workload


def fewer_requests(workload: Workload, load: Load) -> list[Load]:
    """Smallest first, and ending with the load itself. A trace keeps its order, so it is cut from its end."""
    if workload.is_trace and not load.requests:
        counts = [2**power for power in range(1, (len(workload.prompts) - 1).bit_length())]
        return [*(replace(load, rows=tuple(range(count))) for count in counts), load]
    counts = [2]
    while counts[-1] < load.concurrency:
        counts.append(min(load.concurrency, counts[-1] + max(1, counts[-1] // 4)))
    fewer = [replace(load, concurrency=count, requests=count) for count in counts]
    return list(dict.fromkeys([*fewer, load])) if load.concurrency > 1 else []


def without_a_part(load: Load, parts: int) -> list[Load]:
    """For each of so many parts of a load's rows, the load without it."""
    count, loads = len(load.rows), []
    for part in range(parts):
        rows = load.rows[: count * part // parts] + load.rows[count * (part + 1) // parts :]
        if 2 <= len(rows) < count:
            concurrency = min(load.concurrency, len(rows))
            loads.append(replace(load, rows=rows, concurrency=concurrency, requests=load.requests and len(rows)))
    return loads


def shorter_prompts(workload: Workload, load: Load, traits: Traits) -> list[Load]:
    """Shortest first."""
    shares = [share for share in (1 / 64, 1 / 16, 1 / 4, 1 / 2) if share < load.prompt_share]
    loads = [*(replace(load, prompt_share=share) for share in shares), load]
    by_size = {sum(len(prompt.text) for prompt in workload.burst(shorter, 0, traits)): shorter for shorter in loads}
    return [shorter for shorter in by_size.values() if shorter != load]
