"""The closed sets of words that results use. Each member is its own spelling, in Python, JSON and reports."""

from enum import StrEnum


class Word(StrEnum):
    def __repr__(self) -> str:
        return repr(self.value)


class Kind(Word):
    """What one output is."""

    SAME = "same"
    DRIFT = "drift"
    CANNOT_TELL = "cannot tell"
    CORRUPT = "corrupt"
    ERROR = "error"


class Health(Word):
    """What a run of outputs shows."""

    CORRUPT = "corrupt"
    HEALTHY = "healthy"
    INCONCLUSIVE = "inconclusive"


class Outcome(Word):
    """What a trial tells the search."""

    CLEAN = "clean"
    CORRUPT = "corrupt"
    UNRESOLVED = "unresolved"


class Purpose(Word):
    SWEEP = "sweep"
    TOGGLE = "toggle"
    ISOLATE = "isolate"
    TRIGGER = "trigger"
    CONTROL = "control"
    SHRINK = "shrink"
    REPRODUCE = "reproduce"
    BY_HAND = "by hand"

    @property
    def is_aside(self) -> bool:
        """Whether it serves the reproducer, and so tells the search nothing."""
        return self in (Purpose.SHRINK, Purpose.REPRODUCE)


class Symptom(Word):
    WRONG_TOKENS = "wrong tokens"
    FOREIGN_TEXT = "another request's text"
    SPECIAL_TOKENS = "special tokens"
    FLOOD = "flood"
    LOOP = "loop"
    SOUP = "soup"
    DROPPED_WORDS = "dropped words"
    DOUBLED_WORDS = "doubled words"
    BROKEN_JSON = "broken JSON"
    BROKEN_TOOL_CALL = "broken tool call"
    EARLY_STOP = "early stop"
    UNFINISHED_SENTENCE = "unfinished sentence"
    NEVER_STOPS = "never stops"
    NO_FINISH_REASON = "no finish reason"
    WRONG_ANSWER = "wrong answer"
    FAILED_CHECK = "failed check"
    ERRORS = "errors"
    CRASH = "crash"
    HANG = "hang"
    # Only stored trials of format 1 have these two.
    MIXED_SCRIPTS = "mixed scripts"
    WORD_SALAD = "word salad"


class Way(Word):
    """How an output was re-read, best first."""

    SCORE = "scoring"
    RESUME = "resuming"
    RESUME_TEXT = "resuming without logprobs"
    SOLO = "solo run"
    EARLIER = "an earlier trial"  # which found the same text sound


class Why(Word):
    """The reason for a verdict. views/sentences.py has the wording."""

    DAMAGE = "damage"
    NO_DAMAGE = "no damage"
    FAULT_GONE = "fault gone"
    ERRORS = "errors"
    SUSPECTS = "suspects"
    UNDECIDED = "undecided"
    TOO_FEW = "too few"
    NEVER_BATCHED = "never batched"
    DIED_READING = "died reading"
    DIED_OF_SHAPE = "died of a shape"
    CHANGED = "changed"
    NOT_STARTED = "not started"
    NOT_AS_GIVEN = "not as given"
    SCRIPT_RAN = "script ran"
    BY_HAND = "by hand"
    ALL_BY_HAND = "all by hand"
    NOTHING_RUN = "nothing run"
    AS_STORED = "as stored"  # format 1 kept a sentence and no facts


class Extent(Word):
    """How much of an output to re-read, where reading all of it is dear."""

    END = "end"
    WINDOWS = "windows"
    WHOLE = "whole"
    FROM_THE_MIDDLE = "from the middle"
