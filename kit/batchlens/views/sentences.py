"""A verdict's facts as sentences. Only its `detail` is quoted, so a verdict without one is safe to share."""

from collections.abc import Iterator, Sequence

from ..judge.evidence import upper_bound
from ..records import Coverage, Verdict
from ..words import Health, Way, Why

_FIXED = {
    Why.NEVER_BATCHED: "The server never decoded two requests together, so batching was not tested. "
    "Raise its batch cap.",
    Why.CHANGED: "After the load, the idle server no longer agreed with its own solo runs. It may stay damaged, so its "
    "opinion of the outputs is void. Give a referee.",
    Why.BY_HAND: "Entered by hand.",
    Why.ALL_BY_HAND: "The kit has launched nothing: this rests on trials entered by hand.",
    Why.NOTHING_RUN: "Nothing has run yet. Start with sweep(), or with `batchlens investigate`.",
}


def reason(verdict: Verdict) -> str:
    return " ".join([*_main(verdict), *_asides(verdict)])


def _main(verdict: Verdict) -> Iterator[str]:
    quoted = f" ({verdict.detail})" if verdict.detail else ""
    match verdict.why:
        case Why.DAMAGE:
            yield from _damage(verdict)
        case Why.NO_DAMAGE:
            yield from _healthy(verdict)
        case Why.FAULT_GONE:
            yield f"The damage that the sweep showed is absent from {verdict.outputs} outputs."
            yield f"{verdict.checked} of them were checked to their end, too few to call the server healthy."
        case Why.ERRORS:
            yield f"{verdict.errors} of {verdict.outputs} requests got errors{quoted}. Mend that and run again."
        case Why.SUSPECTS:
            yield f"{verdict.damaged} of {verdict.outputs} outputs look wrong{quoted}, which chance could explain."
            if verdict.undecided > 2 * verdict.damaged:
                yield f"In all, {verdict.undecided} could not be cleared. To re-read them, give a referee."
            else:
                yield "Run more bursts, and the same prompts at concurrency 1."
        case Why.UNDECIDED:
            yield f"No damage is visible, but {verdict.undecided} of {verdict.outputs} outputs are undecided{quoted}."
            if verdict.sampled:
                yield "Sampled outputs cannot be re-read: run at temperature 0."
            else:
                yield "That takes solo runs that match, or a server that can re-read them: give a referee."
        case Why.TOO_FEW:
            more = f"at least {verdict.needed}" if verdict.checked < verdict.needed else "more"
            yield f"No damage so far, but only {verdict.checked} outputs under load were checked. Run {more}."
        case Why.DIED_READING:
            yield f"A server died while it re-read an output or showed logprobs{quoted}."
            yield "That says nothing about the load. Set logprobs: false, or give another referee."
        case Why.DIED_OF_SHAPE:
            yield f"The workload was clean, but one {verdict.fatal_shape} request alone killed the server{quoted}."
            yield "That says nothing about the load. List the other `shapes`, with `hunt: true`."
        case Why.NOT_STARTED:
            yield f"It did not start: {verdict.detail}" if verdict.detail else "It did not start."
            yield "Mend that and run again. The whole log is server.log, in the trial's folder."
        case Why.NOT_AS_GIVEN:
            yield f"The engine did not run this setup as given{quoted}."
        case Why.SCRIPT_RAN:
            runs = "1 run" if verdict.outputs == 1 else f"{verdict.outputs} runs"
            yield f"Against the failing setup, the reproducer showed the fault in {verdict.damaged} of {runs}{quoted}."
            if not verdict.damaged:
                yield "So do not rely on it: send the case file, which `batchlens investigate` runs, or traffic.jsonl."
        case Why.AS_STORED:
            yield verdict.detail or _without_its_sentence(verdict)
        case _:
            yield _FIXED[verdict.why]


def _damage(verdict: Verdict) -> Iterator[str]:
    if verdict.intermittent:
        where = "under load, and at times even alone"
    elif verdict.threshold == 1:
        where = "even alone"
    else:
        where = f"under load, from concurrency {verdict.threshold}" if verdict.threshold else "under load"
    yield f"{verdict.damaged} of {verdict.outputs} outputs are damaged {where}: {', '.join(verdict.symptoms)}."
    if verdict.stays_damaged:
        yield "Afterwards it is damaged even alone, so the threshold may be lower."
    if verdict.other_failure:
        yield "That is another failure than the one being chased."
    if verdict.detail:
        yield verdict.detail


def _healthy(verdict: Verdict) -> Iterator[str]:
    length = f" of up to {verdict.max_tokens} tokens" if verdict.max_tokens else ""
    levels = f" at concurrency {', '.join(map(str, verdict.levels))}" if verdict.levels else ""
    yield f"No damage in {verdict.checked} outputs{length}{levels}."
    # Rounded down, so that 100% means every token.
    share = f"{int(100 * verdict.share_read)}% of the tokens were read"
    yield f"Each was checked to its end, and {share}, by {' and '.join(verdict.ways)}."
    whole = f", or {upper_bound(0, verdict.bursts):.0%} of bursts if they fail whole" if verdict.bursts else ""
    yield f"That rules out a rate above {verdict.bound or 0:.1%} of requests{whole}, at 95% confidence."
    if Way.RESUME_TEXT in verdict.ways:
        yield "Without logprobs, one wrong word looks like drift, and would pass. To catch it, give a referee."
    if verdict.undecided:
        yield f"That counts {verdict.undecided} more that could not be cleared."
    if verdict.unanswered:
        yield "Most solo runs lack their checkable answer, though: read a few."
    if verdict.brief_levels:
        yield f"Concurrency {listed(verdict.brief_levels)} had only a few requests."
    if verdict.coverage:
        yield from _coverage(verdict.coverage, max(verdict.levels, default=0))


def _coverage(coverage: Coverage, top: int) -> Iterator[str]:
    if coverage.tried:
        visible, fluent = (upper_bound(0, count) for count in (coverage.fewest_sent, coverage.fewest_checked))
        rates = f"{visible:.0%} of requests" + (
            f", or {fluent:.0%} if it reads fluently" if fluent > visible + 0.01 else ""
        )
        yield f"Also tried: {listed(coverage.tried)} traffic, in {coverage.requests} requests in all."
        yield f"A fault that needs one of these shapes can hide below {rates}."
    if coverage.suspects:
        yield f"{coverage.suspects} of those outputs looked wrong, but that did not recur."
    reasons = {
        "which the server refused or ignored": coverage.refused,
        "which cannot be made for this server and workload": coverage.impossible,
        "which nothing asked for": coverage.unasked,
    }
    if missing := [f"{listed(shapes)}, {why}" for why, shapes in reasons.items() if shapes]:
        yield f"Not tried: {'; '.join(missing)}."
    yield f"No prompt had over {coverage.longest_prompt} tokens, and no answer over {coverage.longest_output}."
    hunt = "set `hunt: true` (`--hunt`)" if coverage.unasked else "set `hunt: 30 minutes` for a rarer fault"
    yield f"To look further, {hunt}, raise `concurrency` above {top}, or give your real traffic as `prompts`."


def listed(items: Sequence[object], last: str = "and") -> str:
    *others, final = map(str, items)
    return f"{', '.join(others)} {last} {final}" if others else final


def _asides(verdict: Verdict) -> Iterator[str]:
    if verdict.batched:
        yield f"The server decoded at most {verdict.batched} together."
    if verdict.referee_failed:
        yield "The referee could not reproduce this server's solo runs, and was not used. Is it the same model?"


def _without_its_sentence(verdict: Verdict) -> str:
    if verdict.kind is Health.CORRUPT:
        start = f", from concurrency {verdict.threshold}" if verdict.threshold else ""
        return f"Outputs are damaged{start}: {', '.join(verdict.symptoms)}."
    if verdict.kind is Health.HEALTHY:
        return "No damage was found in the outputs that are counted here."
    return "There is no verdict. The reason is left out, since it may quote prompts or outputs."
