"""Single toggles, ddmin and QuickXplain, with the kit's own judge and re-reading."""

from dataclasses import dataclass, replace
from functools import cache

from batchlens.records import Load
from batchlens.search.fault import measured
from batchlens.trials.chasing import prepare, scrutiny_for
from batchlens.trials.concluding import concluded
from batchlens.trials.examining import Scrutiny, burst, self_test, solo_pass
from batchlens.trials.launching import Order
from batchlens.trials.sweeping import PROBE_TOKENS, PROBES, Sweep
from batchlens.words import Purpose, Way
from simulation import PROMPTS

BURSTS = 5


@dataclass
class FixedSample:
    """The same number of bursts in every trial, stopping at a hit."""

    fault: object = None  # None in the first trial

    @property
    def load(self):
        return self.fault.load if self.fault else Load(PROMPTS)

    def steps(self, history):
        if self.fault:
            yield from prepare(history, self.fault, self.load)
        else:
            yield from self_test(history, PROBES, PROBE_TOKENS)
            yield from solo_pass(history, Load(1)) if history.way is Way.SOLO else ()
        for _ in range(BURSTS):
            if not history.corrupt:
                yield from burst(history, self.load, scrutiny_for(self.fault) if self.fault else Scrutiny(once_hit=0))

    def conclusion(self, history):
        return replace(concluded(history, clean=True), load=self.load)


class HuntAlone(Sweep):
    """The kit's hunt, up to its first conviction. A baseline could not meet most faults without it."""

    def steps(self, history):
        return self.find(history)


def search(method, investigation, first):
    """The causes; None if the first launch, with the policy `first`, shows nothing."""
    runner = investigation._runner
    if runner.run([Order([], Purpose.SWEEP, first)])[0].outcome != "corrupt":
        return None
    board, fault, passed = investigation.board, measured(runner.trials), []

    @cache
    def launched(off):
        if off and runner.run([Order(list(off), Purpose.TOGGLE, FixedSample(fault))])[0].outcome != "corrupt":
            passed.append(off)
        return off not in passed

    def fails(on):
        return launched(tuple(board.with_dependents(option.name for option in board.options if option.name not in on)))

    def needs_no_option():
        """Like the kit, a baseline launches the safe setup only if nothing else has passed."""
        return not passed and fails([])

    return method([option.name for option in board.options], fails, needs_no_option)


def single_toggles(options, fails, needs_no_option):
    cures = [option for option in options if not fails(set(options) - {option})]
    return [cures] if cures else None


def ddmin(options, fails):
    parts = 2
    while len(options) > 1:
        chunks = [options[len(options) * i // parts : len(options) * (i + 1) // parts] for i in range(parts)]
        rests = [[option for option in options if option not in chunk] for chunk in chunks]
        if smaller := next(filter(fails, chunks), None):
            options, parts = smaller, 2
        elif smaller := next(filter(fails, rests), None):
            options, parts = smaller, max(2, parts - 1)
        elif parts >= len(options):
            break
        else:
            parts = min(len(options), 2 * parts)
    return options


def quickxplain(options, fails, background=(), changed=False):
    if changed and fails(background):
        return []
    if len(options) == 1:
        return options
    first, second = options[: len(options) // 2], options[len(options) // 2 :]
    from_second = quickxplain(second, fails, [*background, *first], True)
    return quickxplain(first, fails, [*background, *from_second], bool(from_second)) + from_second


def repeated(minimise, options, fails, needs_no_option):
    """Find a cause, take it away, and go on while the rest still fails."""
    causes = []
    while options and fails(options):
        causes.append(minimise(options, fails))
        if needs_no_option():
            return []
        options = [option for option in options if option not in causes[-1]]
    return causes
