"""One trial's loop on a running server: burst, judge, solo runs, stop."""

import re
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace

from ..judge.evidence import outputs_to_rule_out
from ..judge.signs import STRONG
from ..judge.verdict import Judgement, judge
from ..records import Burst, Capture, Label, Load, Output, Trial, Verdict
from ..search.fault import Fault
from ..servers.client import Client, most_at_once
from ..traffic.prompts import Prompt

Say = Callable[[str], None]
MIN_BURSTS = 6
MAX_BURSTS = 40
_OTHER_LOAD_MISS, _OTHER_LOAD_BURSTS = 0.1, 3
_SCORED_A_BURST = 4
_TOO_MUCH = re.compile(r"(?i)HTTP 4|context|exceed|too long|cache|memory")
_FATAL = {"crash", "hang"}


@dataclass
class Session:
    client: Client
    rule_out: float
    say: Say
    borrowed: Sequence[Output] = ()  # the failing setup's solo runs
    seed: int = 0
    earlier: Capture | None = None  # a launch of this setup whose solo runs were in doubt
    doubts: bool = True  # until a second launch has shown that options alone move this server's outputs far

    def __post_init__(self) -> None:
        self.workload = self.client.workload
        self.client.timed += [solo for solo in self.borrowed if not solo.error]
        self.outputs: list[Output] = []
        self.bursts: list[Burst] = []
        self.fault: Fault | None = None
        self.optional_shapes: set[str] = set()  # the kit's own idea, so a refusal is no verdict on the server
        self.spoiled_at: int | None = None  # the concurrency whose damage a prefix cache may hold
        self.judgement = Judgement([], Verdict("inconclusive", "Nothing was sent."))
        self._labels: dict[int, Label] = {}
        self._prompts: dict[int, Prompt] = {}
        self._settled: set[tuple[str, int]] = set()

    @property
    def over(self) -> bool:
        return self.corrupt or self.client.dead or bool(self.doubted())

    def doubted(self) -> list[Prompt]:
        """Prompts whose solo run, taken after a burst, looks damaged beside the borrowed one."""
        if not self.borrowed or not self.doubts or self.earlier or self.workload.request.get("temperature", 0) != 0:
            return []
        known = {solo.prompt for solo in self.borrowed}
        late = [(o, self.label(o)) for o in self.outputs if o.after_load and o.prompt in known]
        return [self.prompt_of(output) for output, label in late if label.symptom and label.chance <= STRONG]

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
            output = self.client.solo(prompt, max_tokens or self.workload.max_tokens)
            output.after_load, self._prompts[id(output)] = bool(self.bursts), prompt
            self.outputs.append(output)
            errors = errors + 1 if output.error else 0

    def burst(self, load: Load) -> list[Output]:
        number = len(self.bursts)
        prompts = self.workload.burst(load, number + self.seed)
        apart = self.spoiled_at not in (None, load.concurrency)
        if number % 2 == 0 or apart and not self.bursts_at(load):  # both a cold and a warm cache are tried
            self.client.reset_cache()
        began = time.monotonic()
        outputs, batched = self.client.burst(
            prompts, load.concurrency, load.max_tokens or self.workload.max_tokens, apart
        )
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
        # An earlier output turns suspect once the noise is known better.
        own = [output for output in self.outputs if isinstance(output.burst, int)]
        while not self.client.dead and not (self.borrowed and self.over):
            wanted = [
                (label.chance, min(label.needs_solo or 10**9, self.workload.max_tokens), index)
                for index, label in enumerate(map(self.label, own))
                if label.needs_solo is not None
            ]
            wanted = [w for w in wanted if (self.prompt_of(own[w[2]]).text, w[1]) not in self._settled]
            confirmed = sum(lab.kind == "corrupt" and lab.needs_solo is None for lab in map(self.label, outputs))
            wanted = [w for w in wanted if not self.corrupt or own[w[2]].burst == len(self.bursts) - 1]
            if not wanted or self.corrupt and confirmed >= 2:
                break
            _, tokens, index = min(wanted)
            self._settled.add((self.prompt_of(own[index]).text, tokens))
            self.client.reset_cache()
            self.solo([self.prompt_of(own[index])], tokens)
            self.judge()
        # Where noise is wide, damage can hide behind a first difference that looks harmless.
        if not self.corrupt and not self.borrowed and (self.judgement.verdict.margin_limit or 0) > 0.5:
            drifted = [o for o in outputs if self.label(o).kind == "drift" and self.label(o).at is not None]
            for output in drifted[:_SCORED_A_BURST]:
                self.client.score(self.prompt_of(output), output, self.label(output).at or 0)
            if any(output.scores for output in drifted):
                self.judge()

    def judge(self) -> None:
        judged = [
            output
            for output in self.outputs
            if output.failure or not (output.shape in self.optional_shapes and _TOO_MUCH.search(output.error or ""))
        ]
        self.judgement = judge(judged, self.borrowed, self.rule_out, self.fault.margin_limit if self.fault else None)
        self._labels = {id(output): label for output, label in zip(judged, self.judgement.labels, strict=True)}
        fluent, onsets = (self.fault.fluent, self.fault.onsets) if self.fault else (self.fluent(), self.onsets())
        for burst in self.bursts:
            burst.damaged = burst.errors = burst.exposed = 0
        for output in self.outputs:
            if not isinstance(output.burst, int):
                continue
            burst, label = self.bursts[output.burst], self.label(output)
            burst.errors += label.kind == "error"
            burst.damaged += label.kind == "corrupt"
            if label.kind == "error":
                # A server that refuses a request has survived it.
                burst.exposed += bool(self.fault and _FATAL.issuperset(self.fault.symptoms))
            elif fluent and onsets and label.onset is not None and label.kind != "corrupt":
                # Past a harmless difference, fluent damage cannot be seen.
                burst.exposed += sum(onset < label.onset for onset in onsets) / len(onsets)
            else:
                burst.exposed += 1

    def _damaged(self) -> list[Label]:
        return [label for label in self._labels.values() if label.kind == "corrupt"]

    def onsets(self) -> list[int]:
        return [label.onset for label in self._damaged() if label.onset is not None]

    def fluent(self) -> bool:
        return sum(label.symptom == "wrong tokens" for label in self._damaged()) > len(self._damaged()) / 2

    def bursts_at(self, load: Load) -> list[Burst]:
        return [burst for burst in self.bursts if burst.load == load]

    def until_healthy(self, load: Load) -> None:
        """Burst until there is a verdict, or until more of the same cannot give one."""
        needed = outputs_to_rule_out(self.rule_out)
        while not self.over:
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


def chase(session: Session, fault: Fault, miss: float, full: bool) -> Capture:
    """Is a known fault present in this setup? One confirmed output says yes; no takes as many bursts as it must."""
    session.fault = fault
    if fault.load.concurrency == 1:
        return _chase_alone(session)
    if session.earlier or fault.warm_up:
        # Solo runs first, while the server cannot be damaged yet.
        earlier = session.earlier or Capture(Trial("unresolved", session.judgement.verdict))
        session.solo([*earlier.doubted, *session.workload.prompts])
        session.outputs += [replace(o, burst=f"earlier {o.burst}") for o in earlier.outputs if not o.solo]
        session.judge()
    for load in fault.loads:
        load = replace(load, max_tokens=0) if full else load
        if full and not session.bursts:
            session.until_healthy(load)
        _until_unlikely(session, fault, load, miss, MAX_BURSTS)
    for load in fault.other_loads if full else ():
        _until_unlikely(session, fault, load, _OTHER_LOAD_MISS, _OTHER_LOAD_BURSTS)
    # A flag that keeps coming back is too little to convict, and too much to acquit.
    suspected = session.judgement.evidence > 1 or sum(bool(burst.damaged) for burst in session.bursts) > 2
    capture = session.capture(fault.miss(session.bursts) < 0.5 and not suspected, full)
    trial = capture.trial
    trial.rechecked = session.earlier is not None
    if trial.outcome != "corrupt" and (doubted := session.doubted()):
        reason = "Its solo runs are far from the failing setup's, perhaps because the bursts left damage behind."
        trial.outcome, trial.verdict, capture.doubted = "unresolved", Verdict("inconclusive", reason), doubted
    if trial.outcome == "corrupt" and _FATAL.issuperset(trial.verdict.symptoms) and _FATAL.isdisjoint(fault.symptoms):
        trial.outcome = "unresolved"
        trial.verdict.reason += " That is another failure than the one being chased."
    return capture


def _until_unlikely(session: Session, fault: Fault, load: Load, miss: float, most: int) -> None:
    while not session.over and len(bursts := session.bursts_at(load)) < most:
        recent = [o for o in session.outputs if isinstance(o.burst, int) and o.burst >= len(session.bursts) - 2]
        suspected = session.judgement.evidence > 1 or any(session.label(o).kind == "corrupt" for o in recent)
        if fault.miss_at(load, session.bursts) <= miss and not suspected:
            return
        if len(bursts) >= 2 and sum(b.exposed for b in bursts) < sum(b.size for b in bursts) / 4:
            if any(burst.errors for burst in bursts):
                return
            # This setup's numerics are so unlike the borrowed solo runs' that it needs its own.
            whole = {o.prompt for o in session.outputs if o.solo and o.max_tokens == session.workload.max_tokens}
            session.solo(prompt for prompt in session.workload.burst(load, 0) if prompt.text not in whole)
        session.burst(load)


def solo_pass(session: Session) -> Burst:
    """Run every prompt alone. The result has a burst's form, for a server that is broken even then."""
    session.say(f"  {len(session.workload.prompts)} solo runs")
    session.solo(session.workload.prompts)
    session.judge()
    kinds = [session.label(output).kind for output in session.outputs]
    errors, seconds = kinds.count("error"), (session.outputs[-1].ended or 0) - (session.outputs[0].started or 0)
    return Burst(Load(1), len(kinds), 1, 1, kinds.count("corrupt"), errors, seconds, len(kinds) - errors)


def _chase_alone(session: Session) -> Capture:
    session.borrowed = ()
    burst = solo_pass(session)
    capture = session.capture(clean=not burst.errors, full=True)
    capture.trial.bursts = [burst]
    if capture.trial.outcome == "clean":
        capture.trial.verdict = Verdict("healthy", f"None of {burst.size} solo runs is damaged. Load was not tried.")
    return capture
