"""Finding the cheapest load that still shows the fault, since every later trial sends it."""

from dataclasses import replace

from ..records import Load
from ..words import Way
from .costs import SHORT_OUTPUT, reading_steps, sending_steps
from .history import History
from .measuring import measure
from .steps import Steps

_LIGHTER_BURSTS = 4
_SEVERAL = 3
_LONG_PROMPT, _SHORT_SHARE = 800, 1 / 16  # tokens; what is kept of them
_RATE_ENOUGH = 0.25  # a trial has two bursts however common the fault is


def best_load(history: History, shape: str) -> Load:
    """The load that shows the most damage for its server time. One that has failed twice beats one that has not."""
    counts, since = {}, history.served_before_damage(Load(0, shape).shapes)
    for load in dict.fromkeys(one.load for one in history.bursts() if one.load.shape == shape):
        bursts = [one for one in history.bursts(load) if one.reaches_past(since)]
        counts[load] = sum(one.damaged for one in bursts), sum(one.examined(history.fluent) for one in bursts)
    failing = [count for count in counts.values() if count[0]] or [(1, 1)]
    usual = sum(hits for hits, _ in failing) / (sum(examined for _, examined in failing) or 1)

    def merit(load: Load) -> tuple[int, float]:
        (hits, examined), outputs = counts[load], history.outputs_by_burst(load)[0]
        rate = (hits + _SEVERAL) / (examined + _SEVERAL / usual)  # a few hits say little, so it leans to the usual
        steps = sending_steps(outputs, load.concurrency)
        if history.fluent:
            steps += sum(reading_steps(output, history.way, load.ends_only) for output in outputs)
        return min(hits, 2), min(rate, _RATE_ENOUGH) * len(outputs) / steps

    return max(counts, key=merit)


def calibrate(history: History, shape: str) -> Steps:
    """Measure the rate, and see whether lighter loads fail too."""
    # A rare fault may have shown at a low level by luck, and a wave at the top has more requests for the same time.
    top = max((one.load for one in history.bursts() if one.load.shape == shape), key=lambda load: load.concurrency)
    if best_load(history, shape).concurrency < top.concurrency:
        yield from measure(history, top, _LIGHTER_BURSTS)
    # Short answers make the other tries cheap, but may have to wait until those have shown enough onsets.
    for lighten in (_with_short_answers, _with_ends_alone, _with_less_to_prefill, _with_short_answers):
        load = best_load(history, shape)
        if (lighter := lighten(history, load)) != load:
            yield from measure(history, lighter, _LIGHTER_BURSTS)
    yield from measure(history, best_load(history, shape))


def _with_less_to_prefill(history: History, load: Load) -> Load:
    """One wave, of short prompts. A user's check may need them whole."""
    workload = history.workload
    if len(workload.prompts) > load.concurrency and not load.requests:
        load = replace(load, requests=load.concurrency)
    if workload.input_tokens > _LONG_PROMPT and not workload.check:
        load = replace(load, prompt_share=_SHORT_SHARE)
    return load


def _with_ends_alone(history: History, load: Load) -> Load:
    long = (history.outputs_by_burst(load)[0][0].max_tokens or 0) > SHORT_OUTPUT
    resumes = history.way in (Way.RESUME, Way.RESUME_TEXT)
    return replace(load, ends_only=True) if history.fluent and resumes and long else load


def _with_short_answers(history: History, load: Load) -> Load:
    """If the onset is early."""
    onsets = history.onsets
    tokens, usual = round(1.25 * max(onsets, default=0)) + 6, history.outputs_by_burst(load)[0][0].max_tokens or 0
    if history.workload.check or len(onsets) < _SEVERAL or tokens > usual / 2:
        return load
    return replace(load, max_tokens=tokens)
