"""Token soup: text that looks like tokens drawn at random from a vocabulary.

Writing has short words, punctuation and lines, and it repeats itself. Soup has little of that, and its pieces are
run together whatever their case or script. So each piece of the text, and each joint between two pieces, is a clue
that scores points for soup or against it. Soup is a stretch whose points add up to `_ENOUGH`. Most clues for soup
count only a few times in a stretch, so a list of names or identifiers, with one clue over and over, falls short.
"""

import math
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

import regex


@dataclass(frozen=True, eq=False)
class _Clue:
    points: int
    limit: float = math.inf  # how many times it counts in one stretch


# The points were fitted to draws from real vocabularies, against prose in many languages, code, data and lists.
_ENOUGH = 100
_NOTHING = _Clue(0)
# Pieces
_BROKEN_CHARACTER = _Clue(45)
_VERY_LONG_WORD = _Clue(9, limit=4)
_LOWER_CASE_WORD = _Clue(2, limit=15)
_SHORT_WORD = _Clue(-5)
_REPEATED_WORD = _Clue(-15)
# Joints
_NEW_SCRIPTS_GLUED = _Clue(32)  # котقط
_USUAL_SCRIPTS_GLUED = _Clue(5, limit=2)  # 用Python, or two scripts that were glued before
_CAPITAL_GLUED = _Clue(18, limit=3)  # harborClean
_NAME = _Clue(-4)  # JavaScript, iPhone
_LOOK_CHANGES = _Clue(3, limit=10)  # two words start differently: harbor Clean, harbor кот
_DIGITS = _Clue(5, limit=2)
_SYMBOLS = _Clue(-1)
_PAUSE = _Clue(-15)  # punctuation or a new line

_ALPHABETS = (
    "Latin Cyrillic Greek Armenian Georgian Arabic Hebrew Ethiopic Devanagari Bengali Gurmukhi Gujarati Oriya Tamil "
    "Telugu Kannada Malayalam Sinhala Thai Lao Khmer Myanmar Hangul"
).split()
_SCRIPTS = {name: rf"\p{{{name}}}" for name in _ALPHABETS} | {"Han": r"\p{Han}\p{Hiragana}\p{Katakana}ー"}
# In ordinary writing these touch Latin letters with no space between.
_TOUCH_LATIN = {"Han", "Hangul", "Thai", "Lao", "Khmer", "Myanmar", "Arabic", "Hebrew", "Greek"}
_BROKEN = r"\ufffd\x00-\x08\x0e-\x1a"
# A piece is one broken character, or letters of one script: any capitals, then anything but capitals.
_WORDS = "|".join(
    rf"(?P<{name}>(?=[{letters}])[[{letters}]&&\p{{Lu}}]*[[{letters}\p{{M}}]--\p{{Lu}}]*)"
    for name, letters in _SCRIPTS.items()
)
_PIECE = regex.compile(rf"(?=\p{{L}})(?:{_WORDS})|(?P<broken>[{_BROKEN}])", regex.VERSION1)
_PAUSE_MARK = regex.compile(r"\n|\p{Terminal_Punctuation}\S*\s|(?!\p{ASCII})\p{Terminal_Punctuation}")
_BROKEN_OR_NOT_LATIN = re.compile(rf"[{_BROKEN}\u0370-\u1dff\u3040-\ud7ff]")
_CAPITAL_AFTER_LOWER = re.compile(r"[A-Z](?<=[a-z].)")
_LONG_CLAUSE = 80


def soup_at(text: str) -> int | None:
    """The character at which `text` starts to look like tokens drawn at random, or None."""
    text = text.rstrip("\ufffd")  # the token limit may have cut the last character in two
    if not _may_be_soup(text):
        return None
    start, score = 0, 0
    counted: Counter[_Clue] = Counter()
    for at, clues in _clues(text):
        if score <= 0:
            start, score = at, 0
            counted.clear()
        for clue in clues:
            counted[clue] += 1
            if counted[clue] <= clue.limit:
                score += clue.points
        if score >= _ENOUGH:
            return start
    return None


def _may_be_soup(text: str) -> bool:
    """A quick look, to spare most healthy text the slow one. Latin soup has a long clause with a glued capital."""
    if _BROKEN_OR_NOT_LATIN.search(text):
        return True
    if not _CAPITAL_AFTER_LOWER.search(text):
        return False
    for pause in (". ", ", ", " the ", " and ", " to ", " of "):
        text = text.replace(pause, "\n")
    return any(_CAPITAL_AFTER_LOWER.search(clause) for clause in text.split("\n") if len(clause) >= _LONG_CLAUSE)


def _clues(text: str) -> Iterator[tuple[int, tuple[_Clue, _Clue]]]:
    """Where each piece starts, with what its joint to the last piece shows and what it shows itself."""
    words_seen: set[str] = set()
    scripts_glued: set[frozenset[str | None]] = set()
    last = word_start = None  # the last piece, and the first piece of its word
    for piece in _PIECE.finditer(text):
        if piece.lastgroup == "broken":
            yield piece.start(), (_NOTHING, _BROKEN_CHARACTER)
            last = None
            continue
        if last is None or word_start is None:
            joint, word_start = _NOTHING, piece
        elif last.end() < piece.start():
            joint, word_start = _gap_clue(text[last.end() : piece.start()], word_start, piece), piece
        else:
            joint = _glue_clue(last, piece, scripts_glued)
        yield piece.start(), (joint, _word_clue(piece[0], words_seen))
        last = piece


def _word_clue(word: str, words_seen: set[str]) -> _Clue:
    if word.lower() in words_seen:
        return _REPEATED_WORD
    words_seen.add(word.lower())
    has_case = word.lower() != word.upper()
    if has_case and len(word) >= 13:
        return _VERY_LONG_WORD
    if word.islower():
        return _SHORT_WORD if len(word) <= 3 else _LOWER_CASE_WORD
    return _NOTHING


def _gap_clue(gap: str, before: regex.Match[str], after: regex.Match[str]) -> _Clue:
    if gap == " ":
        alike = before.lastgroup == after.lastgroup and before[0].islower() == after[0].islower()
        return _NOTHING if alike else _LOOK_CHANGES
    if _PAUSE_MARK.search(gap):
        return _PAUSE
    return _DIGITS if gap.strip().isdigit() else _SYMBOLS


def _glue_clue(last: regex.Match[str], piece: regex.Match[str], scripts_glued: set[frozenset[str | None]]) -> _Clue:
    scripts = frozenset((last.lastgroup, piece.lastgroup))
    if len(scripts) == 2:
        if scripts in scripts_glued or ("Latin" in scripts and scripts & _TOUCH_LATIN):
            return _USUAL_SCRIPTS_GLUED
        scripts_glued.add(scripts)
        return _NEW_SCRIPTS_GLUED
    if last[0].islower() and len(last[0]) > 2:
        return _CAPITAL_GLUED
    return _NAME
