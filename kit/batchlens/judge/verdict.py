"""From labels to one of three verdicts."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

from ..records import Label, Output, Verdict
from .evidence import CONVICTION, outputs_to_rule_out, upper_bound, wealth
from .labels import Labeller
from .signs import CLEAR, STRONG

SAVED_OUTPUTS = 30
SAVED_RATE = 0.1
_LEVEL_CONVICTION = 20.0
_MANY_ECHOES = 4
_NEVER_HEALTHY = ("flood", "soup", "mixed scripts", "special tokens")
_DAMAGE_IF_USUAL = (*_NEVER_HEALTHY, "loop", "failed check", "early stop")
Labelled = list[tuple[Output, Label]]


@dataclass
class Judgement:
    labels: list[Label]
    verdict: Verdict
    evidence: float = 0  # an e-value; above 1 it leans towards damage
    wants_more: bool = False  # more of the same bursts could settle it


def judge(
    outputs: Sequence[Output],
    borrowed: Sequence[Output] = (),
    rule_out: float | None = None,
    limit: float | None = None,
) -> Judgement:
    """Judge a run. `rule_out` is the rate of damage that "healthy" must exclude; saved files leave it out.

    With the failing setup's `borrowed` solo runs and margin `limit`, the question is whether a known fault is gone.
    """
    labeller = Labeller(outputs, borrowed, limit)
    labels = labeller.labels()
    labelled = list(zip(outputs, labels, strict=True))
    loaded = [(output, label) for output, label in labelled if not output.solo]
    by_level: dict[int | None, Labelled] = defaultdict(list)
    for output, label in loaded:
        by_level[output.concurrency].append((output, label))
    # Half of the stake is on all bursts together and half is split among the levels, since one level may fail alone.
    pooled = wealth(_scores(loaded, labeller.sampled))
    paths = {level: wealth(_scores(alike, labeller.sampled)) for level, alike in by_level.items()}
    levels = {level: float(path.max()) for level, path in paths.items()}
    evidence = (pooled[-1] + fmean([path[-1] for path in paths.values()] or [0])) / 2
    peak = max([pooled.max(), *(strength / len(levels) for strength in levels.values())])
    if alone := _broken_alone(labeller, labelled, under_load=any(label.symptom for _, label in loaded)):
        result = Judgement(labels, _corrupt(alone, sum(output.solo for output in outputs), "even alone", 1), CONVICTION)
    elif (peak >= 2 * CONVICTION or evidence >= CONVICTION) and (damaged := _promoted(loaded, labeller)):
        result = Judgement(labels, _corrupt(damaged, len(loaded), "under load", _threshold(by_level, levels)), evidence)
    else:
        result = Judgement(labels, Verdict("inconclusive", ""), evidence)
        _short_of_conviction(result, labelled, rule_out, known_fault=bool(borrowed))
    result.verdict.margin_limit = labeller.limit
    return result


def _scores(loaded: Labelled, sampled: bool) -> list[list[float]]:
    bursts: dict[object, list[float]] = defaultdict(list)
    seen = set()
    for index, (output, label) in enumerate(loaded):
        if output.after_load:
            continue
        flagged = label.symptom is not None and label.needs_solo is None
        if flagged and output.prompt is not None and not (sampled or output.temperature):
            # A prompt falls into the same trap again, which is no new evidence.
            repeat = (output.prompt, label.symptom, label.chance == CLEAR and label.at)
            if repeat in seen:
                continue
            seen.add(repeat)
        if label.kind != "error":
            burst = ("alone", index) if output.burst is None else output.burst
            bursts[output.concurrency, burst].append(1 / label.chance if flagged else 0)
    return list(bursts.values())


def _broken_alone(labeller: Labeller, labelled: Labelled, under_load: bool) -> Labelled:
    """Solo runs that are damaged beyond what a weak model explains."""
    failed = [(o, label) for o, label in labelled if o.solo and o.failure and not under_load]
    if failed or labeller.borrowed:
        return failed
    solos = [(o, label) for o, label in labelled if id(o) in labeller.group.signs and not o.ignore_eos]
    for symptoms, share in ((_NEVER_HEALTHY, 0.1), (_DAMAGE_IF_USUAL, 0.5)):
        shown = []
        for output, label in solos:
            damning = [s for s in labeller.group.signs_of(output) if s.symptom in symptoms and s.strength <= STRONG]
            shown += [(output, label, sign) for sign in damning if not sign.may_be_style][:1]
        if len(shown) >= max(2, share * len(solos)):
            for _, label, sign in shown:
                label.kind, label.reason, label.symptom, label.at = "corrupt", sign.reason, sign.symptom, sign.at
            return [(output, label) for output, label, _ in shown]
    return []


def _promoted(loaded: Labelled, labeller: Labeller) -> Labelled:
    """A convicted server's damaged outputs. A slight sign counts where it is far commoner than in the solo runs."""
    shown = Counter(label.symptom for _, label in loaded)
    solo_count = len(labeller.group.solos)
    for _, label in loaded:
        if label.kind != "cannot tell" or not label.symptom or not solo_count:
            continue
        commoner = shown[label.symptom] / len(loaded) > 2 * labeller.group.shown[label.symptom] / solo_count
        # One confirmed suspect spares the other strong ones a solo run each.
        if commoner and (label.needs_solo is None or label.chance <= STRONG):
            label.kind = "corrupt"
    return [(output, label) for output, label in loaded if label.kind == "corrupt"]


def _threshold(by_level: dict[int | None, Labelled], strengths: dict[int | None, float]) -> int | None:
    """The lowest level that is convicted, or that has several damaged outputs and about as large a share of them."""
    convicted = [level for level, strength in strengths.items() if strength >= _LEVEL_CONVICTION and level]
    proven = min(convicted, default=max(strengths, key=lambda level: strengths[level]))
    damaged = {
        level: [
            output.prompt or id(output) for output, label in alike if label.kind == "corrupt" and not output.after_load
        ]
        for level, alike in by_level.items()
    }
    least = len(damaged[proven]) / len(by_level[proven]) / 2
    alike = [n for n, prompts in damaged.items() if len(set(prompts)) >= 3 and len(prompts) / len(by_level[n]) >= least]
    return min(filter(None, [proven, *alike]), default=None)


def _corrupt(damaged: Labelled, total: int, where: str, threshold: int | None) -> Verdict:
    symptoms = [symptom for symptom, _ in Counter(label.symptom for _, label in damaged).most_common() if symptom]
    since = f", from concurrency {threshold}" if threshold and threshold > 1 else ""
    reason = f"{len(damaged)} of {total} outputs are damaged {where}{since}: {', '.join(symptoms)}."
    return Verdict("corrupt", reason, symptoms, threshold)


def _short_of_conviction(result: Judgement, labelled: Labelled, rule_out: float | None, known_fault: bool) -> None:
    loaded = [(output, label) for output, label in labelled if not output.solo]
    errors = [label.reason for _, label in labelled if label.kind == "error"]
    suspects = {(o.prompt or i, label.symptom): label for i, (o, label) in enumerate(loaded) if label.symptom}
    unclear = [label for _, label in loaded if label.kind == "cannot tell" and not label.symptom]
    # One load says little about another, so a live bound is for the one that was tried most.
    sizes = Counter((output.concurrency or 0, output.shape) for output, _ in loaded)
    main = max(sizes, key=lambda load: (sizes[load], load), default=None)
    counted = [(o, label) for o, label in loaded if not rule_out or (o.concurrency or 0, o.shape) == main]
    # A fault that was seen without deciding such outputs can be seen to be gone without deciding them.
    passing = ("same", "drift", "cannot tell") if known_fault else ("same", "drift")
    decided = sum(label.kind in passing and not label.symptom for _, label in counted)
    allowed, needed = (rule_out, outputs_to_rule_out(rule_out)) if rule_out else (SAVED_RATE, SAVED_OUTPUTS)
    flagged = sum(label.symptom is not None for _, label in loaded)
    # What could not be cleared may be damage, and counts against the bound.
    doubtful = max(len(suspects), sum(label.kind == "corrupt" for _, label in counted))
    doubtful += 0 if known_fault else sum(label.kind == "cannot tell" and not label.symptom for _, label in counted)
    bound = upper_bound(doubtful, decided + doubtful)
    # Weak models get long prompts wrong, and wander in circles, without any fault.
    echoes = [
        lab
        for o, lab in labelled
        if o.after_load and lab.symptom and not (lab.symptom in ("wrong answer", "loop") and lab.chance > STRONG)
    ]
    verdict = result.verdict
    if errors:
        commonest = Counter(errors).most_common(1)[0][0]
        verdict.reason = f"{len(errors)} of {len(labelled)} requests got errors ({commonest}). Mend that and run again."
    elif len(echoes) >= _MANY_ECHOES and not known_fault:
        verdict.reason = (
            f"{len(echoes)} new prompts went wrong under load and then alone too ({echoes[0].reason}), "
            "unlike those run alone first. The cache may be keeping damage. Run again with prefix caching off."
        )
    elif suspects and (
        bound > allowed
        and rule_out
        or len(suspects) > allowed * decided / 3
        or result.evidence > 1
        or any(s.chance == CLEAR for s in suspects.values())
    ):
        example = next(iter(suspects.values())).reason
        more = "more bursts" if any(output.solo for output, _ in labelled) else "the same load at concurrency 1 too"
        verdict.reason = (
            f"{flagged} of {len(loaded)} outputs look wrong ({example}), which chance could explain. Run {more}."
        )
        result.wants_more = True
    elif len(unclear) > allowed * len(loaded) and not known_fault:
        verdict.reason = (
            f"No damage is visible, but {len(unclear)} of {len(loaded)} outputs cannot be decided: "
            f"{unclear[0].reason}. That takes greedy solo runs with logprobs, or prompts whose answers come last."
        )
    elif decided < needed or rule_out and bound > allowed:
        more = f"at least {needed}" if decided < needed else "more"
        verdict.reason = f"No damage so far, but only {decided} outputs under load are decided. Run {more}."
        result.wants_more = True
    else:
        for _, label in loaded:
            label.kind = "cannot tell" if label.symptom else label.kind
        verdict.kind, verdict.reason = "healthy", _healthy(counted, decided, bound)
        verdict.reason += f" Outputs that could not be decided: {len(unclear) + flagged}." if unclear or flagged else ""
        solos = [o for o, _ in labelled if o.solo and o.answer and not o.after_load]
        if sum((solo.answer or "").lower() not in solo.body.lower() for solo in solos) > len(solos) / 2:
            verdict.reason += " Most solo runs lack their checkable answer, though: read a few."


def _healthy(loaded: Labelled, decided: int, bound: float) -> str:
    bursts = len({(output.concurrency, output.burst) for output, _ in loaded if output.burst is not None})
    together = f", or {upper_bound(0, bursts):.0%} of bursts if they fail whole" if bursts else ""
    levels = ", ".join(map(str, sorted({output.concurrency for output, _ in loaded if output.concurrency})))
    length = max(output.max_tokens or 0 for output, _ in loaded)
    load = (f" of up to {length} tokens" if length else "") + (f" at concurrency {levels}" if levels else "")
    used = {label.evidence for _, label in loaded}
    blind = "" if used - {"signs", "solo runs as a group"} else " A fluent wrong answer would pass unseen."
    return (
        f"No damage in {decided} outputs{load}. That rules out a rate above {bound:.1%} of requests{together}, "
        f"at 95% confidence. Evidence: {', '.join(sorted(used | {'signs'}))}.{blind}"
    )
