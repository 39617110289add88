"""Varying the load on one setup: is the damage real, from where, and how little load shows it?"""

from collections.abc import Sequence
from dataclasses import replace
from math import ceil

from ..records import Capture, Load, Output
from ..search.fault import Fault
from ..search.rates import Rate
from ..traffic.prompts import Prompt
from ..traffic.workload import Workload
from .trial import Session, solo_pass

_SHAPE_BURSTS = 3
_SPOT_CHECKS = 4
_CALIBRATION_BURSTS = 12
_BELOW_THRESHOLD_MISS, _BELOW_THRESHOLD_BURSTS = 0.05, 6
_SHRINK_BURSTS = 4


def sweep(session: Session, levels: Sequence[int], shapes: Sequence[str], calibrate: bool = False) -> Capture:
    """Solo runs come first and levels ascend, because a damaged server can stay damaged."""
    alone = solo_pass(session)
    if session.corrupt or alone.errors == alone.size:
        capture = session.capture()
        capture.trial.bursts, capture.trial.load = [alone], Load(1) if session.corrupt else None
        return capture
    session.optional_shapes = set(shapes[1:])
    tried, shape = [], shapes[0]
    for shape in shapes:
        _try_shape(session, levels, shape, first=shape == shapes[0])
        if session.corrupt or any(burst.errors for burst in session.bursts if burst.load.shape == shapes[0]):
            break
        refused = sum(burst.errors for burst in session.bursts if burst.load.shape == shape)
        tried.append(f"partly refused {shape}" if refused else shape)
    if not session.corrupt:
        capture = session.capture(clean=session.judgement.verdict.kind == "healthy", full=True)
        capture.trial.verdict.reason += _also_tried(levels[:-1], tried[1:]) if capture.trial.outcome == "clean" else ""
        return capture
    return _locate(session, levels, shape, calibrate)


def _also_tried(levels: Sequence[int], shapes: Sequence[str]) -> str:
    tried = [f"concurrency {', '.join(map(str, levels))}"] * bool(levels) + [f"{shape} traffic" for shape in shapes]
    return f" Tried too, but too briefly to rule out a rare or fluent fault: {'; '.join(tried)}." if tried else ""


def _try_shape(session: Session, levels: Sequence[int], shape: str, first: bool) -> None:
    top = Load(levels[-1], shape)
    for level in levels if first else levels[-1:]:
        if session.corrupt:
            return
        outputs = session.burst(Load(level, shape))
    if shape in ("fresh", "prefix") and not session.corrupt:
        # These prompts have no solo runs, and without any a fluent fault would pass.
        session.solo([session.prompt_of(output) for output in outputs if not output.error][-_SPOT_CHECKS:])
        session.judge()
    if first:
        session.until_healthy(top)
    while not first and not session.corrupt and not session.bursts[-1].errors and shape != "soak":
        if len(session.bursts_at(top)) >= _SHAPE_BURSTS * (3 if session.judgement.evidence > 1 else 1):
            return
        session.burst(top)


def _locate(session: Session, levels: Sequence[int], shape: str, calibrate: bool) -> Capture:
    first = next((burst for burst in session.bursts if burst.damaged), session.bursts[-1])
    load, warm_up, needs_no_load = first.load, 0, False
    sent_before = len(session.workload.prompts) + sum(b.size for b in session.bursts[: session.bursts.index(first)])
    if not session.client.dead and (len(levels) > 1 or len(session.bursts) > 1) and _stays_damaged(session):
        warm_up = sent_before
    elif not session.client.dead:
        session.spoiled_at = load.concurrency
        if shape == "prefix":
            session.solo(session.workload.burst(load, 0))
        for level in levels:  # every level, since a larger batch can pass where a smaller one fails
            if not session.client.dead and not session.bursts_at(Load(level, shape)):
                session.burst(Load(level, shape))
        load = _best_load(session, shape)
        _look_below(session, levels, shape)
        load = _calibrated(session, load) if calibrate else load
        if len(levels) > 1 and session.judgement.verdict.threshold == levels[0]:
            needs_no_load = _solos_disagree(session, load)
    capture = session.capture()
    capture.trial.load, capture.trial.top, capture.trial.warm_up = load, levels[-1], warm_up
    verdict = capture.trial.verdict
    if needs_no_load:
        verdict.reason = verdict.reason.replace(f", from concurrency {verdict.threshold}", ", and at times even alone")
        verdict.threshold = 1
    verdict.reason += "" if shape == "plain" else f" The traffic shape is {shape}."
    verdict.reason += " Afterwards it is damaged even alone, so the threshold may be lower." if warm_up else ""
    return capture


def _stays_damaged(session: Session) -> bool:
    damaged = next((o for o in session.outputs if not o.solo and session.label(o).kind == "corrupt"), None)
    if damaged is None:
        return False
    # Two in a row, since a prompt's own cached blocks may be all that is damaged.
    return all(_damaged_alone(session, prompt) for prompt in (session.prompt_of(damaged), session.workload.prompts[-1]))


def _solos_disagree(session: Session, load: Load) -> bool:
    """A fault that strikes now and then, whatever the load, shows between two solo runs of a prompt no cache has."""
    bursts = session.bursts_at(load)
    rate = sum(burst.damaged for burst in bursts) / sum(burst.size for burst in bursts)
    # Three expected hits miss it one time in twenty.
    for prompt in session.workload.burst(Load(1, "fresh"), -1)[: ceil(3 / max(rate, 0.01))]:
        session.solo([prompt])
        if not session.client.dead and _damaged_alone(session, prompt):
            return True
    return False


def _best_load(session: Session, shape: str) -> Load:
    """The level that shows the most damage for its decoding time."""

    def yield_of(load: Load) -> float:
        bursts = session.bursts_at(load)
        return load.concurrency * min(0.25, sum(b.damaged for b in bursts) / sum(b.size for b in bursts))

    return max({burst.load for burst in session.bursts if burst.load.shape == shape}, key=yield_of)


def _look_below(session: Session, levels: Sequence[int], shape: str) -> None:
    """One clean burst says little of a rare fault, so the level below the threshold gets as many as its rate needs."""
    while not session.client.dead:
        threshold = session.judgement.verdict.threshold or 0
        below = [Load(level, shape) for level in levels if level < threshold][-1:]
        bursts = session.bursts_at(below[0]) if below else []
        if not below or len(bursts) >= _BELOW_THRESHOLD_BURSTS:
            return
        rate = Rate(session.bursts_at(Load(threshold, shape)))
        if rate.miss([burst.exposed for burst in bursts]) <= _BELOW_THRESHOLD_MISS and len(bursts) > 1:
            return
        outputs = session.burst(below[0])
        if _damaged_alone_too(session, outputs):
            for output in outputs:
                output.after_load = True
            session.judge()
            return


def _damaged_alone_too(session: Session, outputs: Sequence[Output]) -> bool:
    """Then the damage is left over from an earlier burst, and says nothing of this one's concurrency."""
    damaged = [output for output in outputs if session.label(output).kind == "corrupt"]
    return bool(damaged) and _damaged_alone(session, session.prompt_of(damaged[-1]))


def _damaged_alone(session: Session, prompt: Prompt) -> bool:
    session.solo([prompt])
    session.judge()
    return session.label(session.outputs[-1]).kind == "corrupt"


def _calibrated(session: Session, load: Load) -> Load:
    """Measure the rate, and shorten the requests if the onset is early and short ones really fail."""
    may_shorten = not session.workload.check
    for _ in range(_CALIBRATION_BURSTS):
        onsets = session.onsets()
        short = replace(load, max_tokens=round(1.25 * max(onsets, default=0)) + 6)
        if session.client.dead:
            break
        if may_shorten and len(onsets) >= 3 and short.max_tokens <= session.workload.max_tokens / 2:
            may_shorten, bursts = False, session.bursts_at(load)
            expected = sum(burst.damaged for burst in bursts) / len(bursts)
            for _ in range(2 if expected > 2 else 4):
                session.burst(short)
            if sum(burst.damaged for burst in session.bursts_at(short)) >= max(1.5, expected):
                return short
        if sum(bool(burst.damaged) for burst in session.bursts_at(load)) >= 2 and len(onsets) >= 3:
            break
        session.burst(load)
    return load


def fewer_requests(load: Load) -> list[Load]:
    counts = [2]
    while counts[-1] < load.concurrency:
        counts.append(min(load.concurrency, counts[-1] + max(1, counts[-1] // 4)))
    return [replace(load, concurrency=count, requests=count) for count in counts if count <= load.concurrency]


def shorter_prompts(workload: Workload, load: Load) -> list[Load]:
    loads = [replace(load, prompt_share=share) for share in (1 / 64, 1 / 16, 1 / 4, 1 / 2, 1)]
    by_size = {sum(len(prompt.text) for prompt in workload.burst(shorter, 0)): shorter for shorter in loads}
    return [shorter for shorter in by_size.values() if shorter.prompt_share < 1]


def shrink(session: Session, fault: Fault, loads: Sequence[Load]) -> Capture:
    """The first of these loads that shows the fault. They come smallest first, so no order of badness is assumed."""
    session.fault = fault
    for load in loads:
        session.seed = -len(session.bursts)  # each load starts from the workload's own order
        for number in range(_SHRINK_BURSTS):
            if load.prompt_share < 1:
                known = {output.prompt for output in session.outputs if output.solo}
                session.solo(prompt for prompt in session.workload.burst(load, number) if prompt.text not in known)
            session.burst(load)
            if session.corrupt:
                capture = session.capture()
                capture.trial.load = load
                return capture
    return session.capture(clean=True)
