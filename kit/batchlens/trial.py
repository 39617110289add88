"""One trial's loop on a running server: burst, judge, solo runs, stop."""

import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

from .capture.client import Client, most_at_once
from .capture.prompts import Prompt
from .judging.evidence import outputs_to_rule_out
from .judging.verdict import Judgement, judge
from .records import Burst, Capture, Label, Load, Output, Trial, Verdict
from .search.fault import Fault

Say = Callable[[str], None]
MIN_BURSTS = 6
MAX_BURSTS = 40
_SCORED_A_BURST = 4
_FATAL = {"crash", "hang"}


class Session:
    def __init__(
        self, client: Client, rule_out: float, say: Say, borrowed: Sequence[Output] = (), seed: int = 0
    ) -> None:
        self.client, self.workload, self.rule_out, self.say = client, client.workload, rule_out, say
        self.borrowed, self.seed = borrowed, seed
        client.timed += [solo for solo in borrowed if not solo.error]
        self.outputs: list[Output] = []
        self.bursts: list[Burst] = []
        self.fault: Fault | None = None
        self.optional_shapes: set[str] = set()  # the kit's own idea, so their errors are no verdict on the server
        self.judgement = Judgement([], Verdict("inconclusive", "Nothing was sent."))
        self._labels: dict[int, Label] = {}
        self._prompts: dict[int, Prompt] = {}
        self._settled: set[tuple[str, int]] = set()

    @property
    def corrupt(self) -> bool:
        return self.judgement.verdict.kind == "corrupt"

    def label(self, output: Output) -> Label:
        return self._labels.get(id(output)) or Label("error", output.error or "")

    def solo(self, prompts: Iterable[Prompt], max_tokens: int = 0) -> None:
        errors = 0
        for prompt in {prompt.text: prompt for prompt in prompts}.values():
            if errors >= 3 or self.client.dead:
                break
            self.outputs.append(self.client.solo(prompt, max_tokens or self.workload.max_tokens))
            errors = errors + 1 if self.outputs[-1].error else 0

    def burst(self, load: Load) -> list[Output]:
        number = len(self.bursts)
        prompts = self.workload.burst(load, number + self.seed)
        if number % 2 == 0:  # so that both a cold and a warm cache are tried
            self.client.reset_cache()
        began = time.monotonic()
        outputs, batched = self.client.burst(prompts, load.concurrency, load.max_tokens or self.workload.max_tokens)
        for output, prompt in zip(outputs, prompts, strict=False):
            output.burst, output.shape, self._prompts[id(output)] = number, load.shape, prompt
        self.outputs += outputs
        in_flight = most_at_once([(output.started or 0, output.ended or 0) for output in outputs])
        self.bursts.append(Burst(load, len(outputs), in_flight, batched, seconds=time.monotonic() - began))
        self.judge()
        self.look_closer(outputs)
        burst, shape = self.bursts[-1], "" if load.shape == "plain" else f", {load.shape}"
        errors = f", {burst.errors} errors" if burst.errors else ""
        self.say(f"  concurrency {load.concurrency}{shape}: {burst.damaged} of {burst.size} damaged{errors}")
        return outputs

    def prompt_of(self, output: Output) -> Prompt:
        return self._prompts[id(output)]

    def look_closer(self, outputs: list[Output]) -> None:
        """Spend solo runs on suspects, the likeliest first, until one convicts or none is left."""
        while not self.client.dead and not (self.corrupt and self.borrowed):
            wanted = [
                (label.chance, min(label.needs_solo or 10**9, self.workload.max_tokens), index)
                for index, label in enumerate(map(self.label, outputs))
                if label.needs_solo is not None
            ]
            wanted = [w for w in wanted if (self.prompt_of(outputs[w[2]]).text, w[1]) not in self._settled]
            if not wanted or self.corrupt and self.bursts[-1].damaged:
                break
            _, tokens, index = min(wanted)
            self._settled.add((self.prompt_of(outputs[index]).text, tokens))
            self.client.reset_cache()
            self.solo([self.prompt_of(outputs[index])], tokens)
            self.judge()
        # Where noise is wide, damage can hide behind a first difference that looks harmless.
        if not self.corrupt and not self.borrowed and (self.judgement.verdict.margin_limit or 0) > 0.5:
            drifted = [o for o in outputs if self.label(o).kind == "drift" and self.label(o).at is not None]
            for output in drifted[:_SCORED_A_BURST]:
                self.client.score(self.prompt_of(output), output, self.label(output).at or 0)
            if any(output.scores for output in drifted):
                self.judge()

    def judge(self) -> None:
        judged = [o for o in self.outputs if o.failure or not o.error or o.shape not in self.optional_shapes]
        self.judgement = judge(judged, self.borrowed, self.rule_out)
        self._labels = {id(output): label for output, label in zip(judged, self.judgement.labels, strict=True)}
        fluent, onsets = (self.fault.fluent, self.fault.onsets) if self.fault else (self.fluent(), self.onsets())
        for burst in self.bursts:
            burst.damaged = burst.errors = burst.exposed = 0
        for output in self.outputs:
            if not isinstance(output.burst, int):
                continue
            burst, label = self.bursts[output.burst], self.label(output)
            burst.errors += label.kind == "error"
            burst.damaged += self._damaged(label)
            if label.kind == "error":
                # A server that refuses a request has survived it.
                burst.exposed += bool(self.fault and _FATAL.issuperset(self.fault.symptoms))
            elif fluent and onsets and label.onset is not None and not self._damaged(label):
                # Past a harmless difference, fluent damage cannot be seen.
                burst.exposed += sum(onset < label.onset for onset in onsets) / len(onsets)
            else:
                burst.exposed += 1

    def _damaged(self, label: Label) -> bool:
        # Once one suspect is confirmed, the others count towards the rate without a solo run each.
        return label.kind == "corrupt" or self.corrupt and label.needs_solo is not None and label.chance < 0.01

    def onsets(self) -> list[int]:
        return [label.onset for label in self._labels.values() if self._damaged(label) and label.onset is not None]

    def fluent(self) -> bool:
        symptoms = [label.symptom for label in self._labels.values() if self._damaged(label)]
        return symptoms.count("wrong tokens") > len(symptoms) / 2

    def bursts_at(self, load: Load) -> list[Burst]:
        return [burst for burst in self.bursts if burst.load == load]

    def until_healthy(self, load: Load) -> None:
        """Burst until there is a verdict, or until more of the same cannot give one."""
        needed = outputs_to_rule_out(self.rule_out)
        while not self.corrupt and not self.client.dead:
            bursts = self.bursts_at(load)
            sent = sum(burst.size for burst in bursts)
            if any(burst.errors for burst in bursts) and len(bursts) >= 3 or len(bursts) >= 2 and self.never_batched():
                return
            enough = len(bursts) >= (1 if load.shape == "soak" else MIN_BURSTS) and sent >= needed
            if enough and (not self.judgement.wants_more or sent >= 3 * needed):
                return
            if enough and not self.borrowed and self.workload.request.get("temperature", 0) != 0:
                self.solo(
                    self.workload.prompts
                )  # sampled runs are compared as groups, and the solo group is the smaller
            self.burst(load)

    def never_batched(self) -> bool:
        return max((burst.batched for burst in self.bursts if burst.load.concurrency > 1), default=0) == 1

    def capture(self, clean: bool = False, full: bool = False) -> Capture:
        verdict = replace(self.judgement.verdict)
        if not self.corrupt and self.never_batched():
            reason = "The server never decoded two requests together, so batching was not tested. Raise its batch cap."
            verdict, clean = Verdict("inconclusive", reason), False
        elif not self.corrupt and (batched := max((b.batched for b in self.bursts), default=0)) > 0:
            asked = max(burst.load.concurrency for burst in self.bursts)
            verdict.reason += f" The server decoded at most {batched} together." if batched < 0.75 * asked else ""
        trial = Trial(
            "corrupt" if self.corrupt else "clean" if clean else "unresolved", verdict, self.bursts, full=full
        )
        if self.corrupt:
            trial.onsets, trial.fluent = self.onsets(), self.fluent()
        return Capture(trial, self.outputs, [self.label(output) for output in self.outputs])


def chase(session: Session, fault: Fault, load: Load, miss: float, full: bool) -> Capture:
    """Is a known fault present in this setup? One confirmed output says yes; no takes as many bursts as it must."""
    session.fault = fault = replace(fault, load=load)
    if load.concurrency == 1:
        return _chase_alone(session, load)
    load = replace(load, max_tokens=0) if full else load
    session.burst(load)
    if full:
        session.until_healthy(load)
    while not session.corrupt and not session.client.dead and len(session.bursts) < MAX_BURSTS:
        if fault.miss(session.bursts) <= miss and session.judgement.evidence <= 1 and not _suspected(session):
            break
        hidden = (
            len(session.bursts) >= 2
            and sum(b.exposed for b in session.bursts) < sum(b.size for b in session.bursts) / 4
        )
        if hidden and any(burst.errors for burst in session.bursts):
            break
        if hidden and sum(output.solo for output in session.outputs) < len(session.workload.prompts):
            # This setup's numerics are so unlike the borrowed solo runs' that it needs its own.
            session.solo(session.workload.burst(load, 0))
        session.burst(load)
    clean = fault.miss(session.bursts) < 0.5 and session.judgement.evidence <= 1
    capture = session.capture(clean, full)
    trial = capture.trial
    if trial.outcome == "corrupt" and _FATAL.issuperset(trial.verdict.symptoms) and _FATAL.isdisjoint(fault.symptoms):
        trial.outcome = "unresolved"
        trial.verdict.reason += " That is another failure than the one being chased."
    return capture


def _suspected(session: Session) -> bool:
    """Whether the last bursts showed the fault's own symptom, though too faintly to convict."""
    recent = [
        session.label(o) for o in session.outputs if isinstance(o.burst, int) and o.burst >= len(session.bursts) - 2
    ]
    return bool(session.fault) and any(label.kind == "corrupt" for label in recent)


def solo_pass(session: Session) -> Burst:
    """Run every prompt alone. The result has a burst's form, for a server that is broken even then."""
    session.say(f"  {len(session.workload.prompts)} solo runs")
    session.solo(session.workload.prompts)
    session.judge()
    kinds = [session.label(output).kind for output in session.outputs]
    errors, seconds = kinds.count("error"), (session.outputs[-1].ended or 0) - (session.outputs[0].started or 0)
    return Burst(Load(1), len(kinds), 1, 1, kinds.count("corrupt"), errors, seconds, len(kinds) - errors)


def _chase_alone(session: Session, load: Load) -> Capture:
    session.borrowed = ()
    burst = solo_pass(session)
    capture = session.capture(clean=not burst.errors, full=True)
    capture.trial.bursts = [burst]
    if capture.trial.outcome == "clean":
        capture.trial.verdict = Verdict("healthy", f"None of {burst.size} solo runs is damaged. Load was not tried.")
    return capture
