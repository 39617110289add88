"""Signs of damage that a text shows by itself, in any language."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import regex

from ..records import PART_BREAK, Output

# A sign's strength is a ceiling on how often a healthy server shows it where the solo runs do not.
CLEAR, STRONG, UNFINISHED, SOFT = 1e-6, 5e-3, 0.02, 1.0

SPECIAL_TOKEN = re.compile(
    r"<[|｜][^<>|｜\n]{1,40}[|｜]>|</?s>|<(?:pad|unk|bos|eos|start_of_turn|end_of_turn|unused\d+)>|\[(?:PAD|UNK|/?INST)\]"
)
# Some models answer in such tokens, and a server may be set to show them.
_FORMAT_TOKEN = re.compile(r"channel|message|\|start\||\|end\||tool|call|think|box|python|constrain|ref[_|]|quad|det\|")
_ABOUT_TOKENS = re.compile(r"(?i)\btoken")
_END_TOKEN = re.compile(r"(?i)end|eos|eot|return|</s>")
_BROKEN_CHARACTER = re.compile("[\ufffd\x00-\x08\x0e-\x1a]")
_EMPTY_MARKUP = re.compile(r"(?m)(?<![\w*.:,)])\*\* \*\*|^#{2,}$|\w#{4,}")
_SCRIPTS = "Latin Cyrillic Arabic Hebrew Devanagari Bengali Tamil Thai Hangul Armenian Georgian".split()
_SCRIPT_RUN = regex.compile(
    "|".join(rf"(?P<{name}>\p{{{name}}}[\p{{{name}}}\p{{M}} ]*)" for name in _SCRIPTS)
    + r"|(?P<Han>[\p{Han}\p{Hiragana}\p{Katakana}ー][\p{Han}\p{Hiragana}\p{Katakana}ー ]*)"
)
# These attach foreign words without a space in ordinary writing.
_ATTACHING = {"Han", "Hangul", "Thai", "Arabic", "Hebrew"}
_OPEN_END = regex.compile(r"(?![\p{Thai}\p{Lao}])[\p{L},，、]")  # these two end a sentence with no mark
_LITERALS = re.compile(r"(?i)null|none|nan|true|false|n/a|&nbsp;|\\[a-z]+|0x[\da-f]+|\b[acgtu]{3,}\b|\d[a-z]\b")
_SHORT_PERIOD, _LONG_PERIOD, _MIN_SPAN = 24, 400, 12


@dataclass(frozen=True)
class Sign:
    symptom: str
    reason: str
    at: int
    strength: float
    may_be_style: bool = False  # a healthy model can write this way throughout, which only solo runs would show
    floor: float = CLEAR  # its chance is at least this, however steady the server


def signs(output: Output) -> list[Sign]:
    """The strongest sign of each symptom, strongest first."""
    body, prompt = output.body, output.prompt or ""
    if output.ignore_eos:
        # A model that is made to go on past its end token owes us nothing there.
        end = next((token for token in SPECIAL_TOKEN.finditer(body) if _END_TOKEN.search(token[0])), None)
        body = body[: end.start()] if end else body
    found = [*_special_tokens(body, prompt), *_repetitions(body, prompt), *_soup(body, prompt), *_structure(output)]
    if not body.strip() and output.finish_reason != "length":
        found.append(Sign("early stop", "the answer is empty", 0, STRONG))
    if output.failed_check:
        found.append(Sign("failed check", output.failed_check, 0, STRONG))
    if output.answer and output.answer.lower() not in body.lower():
        found.append(Sign("wrong answer", f"the answer lacks {output.answer!r}", 0, SOFT))
    best: dict[str, Sign] = {}
    for sign in sorted(found, key=lambda sign: (sign.strength, sign.may_be_style, sign.at)):
        best.setdefault(sign.symptom, sign)
    return list(best.values())


def in_code(text: str, at: int) -> bool:
    return text.count("`", 0, at) % 2 == 1


def _special_tokens(body: str, prompt: str) -> Iterator[Sign]:
    for token, _ in zip(SPECIAL_TOKEN.finditer(body), range(50), strict=False):
        closes_answer = not body[token.end() : token.end() + 9].strip() and _END_TOKEN.search(token[0])
        struck_through = token[0] in ("<s>", "</s>") and body.count("<s>") == body.count("</s>")
        quoted = in_code(body, token.start()) and body.find("`", token.end()) > 0
        if not (closes_answer or struck_through or quoted or token[0] in prompt):
            mentioned = body[token.start() - 1 : token.start()] in tuple(" \"'(") and _ABOUT_TOKENS.search(body)
            style = bool(mentioned or _FORMAT_TOKEN.search(token[0]))
            yield Sign(
                "special tokens", f"the text holds {token[0]}", token.start(), STRONG if mentioned else CLEAR, style
            )


def _periodic_runs(text: str) -> Iterator[tuple[int, int, int]]:
    """Start, period and length of each stretch that repeats itself, in time linear in the text."""
    size = len(text)
    codes = np.frombuffer((text + "\0" * _SHORT_PERIOD).encode("utf-32-le", "replace"), np.uint32)
    shifted = np.ndarray((_SHORT_PERIOD, size), np.uint32, codes, 4, (4, 4))
    equal, start, seen = (shifted == codes[:size]).tobytes(), 0, set()
    while (start := equal.find(b"\1" * _MIN_SPAN, start)) >= 0:
        end = equal.index(b"\0", start) if equal[-1] == 0 else start + _MIN_SPAN
        period, at = start // size + 1, start % size
        if at not in seen:  # the same stretch repeats at every multiple of its period
            seen.add(at)
            yield at, period, end - start + period
        start = end
    anchor = 0
    while anchor < size - 3 * _SHORT_PERIOD:
        period = text.find(text[anchor : anchor + _SHORT_PERIOD], anchor + 1, anchor + _LONG_PERIOD) - anchor
        if period > _SHORT_PERIOD and text.startswith(text[anchor : anchor + 2 * period], anchor + period):
            length = 3 * period
            while text.startswith(text[anchor : anchor + period], anchor + length):
                length += period
            yield anchor, period, length
            anchor += length
        anchor += 32


def _repetitions(body: str, prompt: str) -> Iterator[Sign]:
    if len(body) <= _MIN_SPAN:
        return
    for at, period, length in _periodic_runs(body):
        unit, repeats = body[at : at + period], length // period
        if repeats < 3 or unit * 3 in prompt:
            continue
        reason = f"{unit[:40]!r} repeats {repeats} times"
        letters = [c for c in _LITERALS.sub("", unit * 2) if c.isalpha()]
        data = not letters or any(c in unit for c in "|[]{}=\t") and not SPECIAL_TOKEN.search(unit * 2)
        endless = at + length + period >= len(body)
        if period == 1 and unit in "!?" and (length >= 32 or endless and length >= 16) or SPECIAL_TOKEN.fullmatch(unit):
            yield Sign("flood", reason, at, CLEAR if unit not in prompt or period == 1 else SOFT)
        elif data or in_code(body, at):
            if endless and not at and period <= 2 or endless and unit.isspace() and length >= 32:
                yield Sign("flood", reason, at, STRONG)
            elif endless and length >= 200:
                yield Sign("loop", reason, at, SOFT)
        elif period > _SHORT_PERIOD:
            yield Sign("loop", reason, at, SOFT)
        elif repeats >= 4 and (len(set(letters)) > 2 or length >= 32):
            yield Sign("loop", reason, at, STRONG)


def _soup(body: str, prompt: str) -> Iterator[Sign]:
    # The last character may be one that max_tokens cut in two.
    broken = [match.start() for match in _BROKEN_CHARACTER.finditer(body, 0, len(body) - 1)]
    if len(broken) >= 3 and not _BROKEN_CHARACTER.search(prompt):
        yield Sign("soup", f"{len(broken)} characters are not text", broken[0], STRONG)
    if "** **" in body or "###" in body:
        debris = [match.start() for match, _ in zip(_EMPTY_MARKUP.finditer(body), range(50), strict=False)]
        if len(debris) >= 4 and not in_code(body, debris[0]):
            yield Sign("soup", f"{len(debris)} scraps of markup have no content", debris[0], STRONG)
    if not body.isascii():
        yield from _mixed_scripts(body)


def _mixed_scripts(body: str) -> Iterator[Sign]:
    glued: list[int] = []
    spaced: list[int] = []
    scripts, last, last_end = set(), None, -1
    for run in _SCRIPT_RUN.finditer(body):
        script = run.lastgroup
        scripts.add(script)
        if run.start() == last_end and script != last:
            if body[last_end - 1] == " ":
                spaced.append(last_end)
            elif not ("Latin" in (script, last) and _ATTACHING & {script, last}):
                glued.append(last_end)
        last, last_end = script, run.end()
    switches = sorted(glued + spaced)
    dense = [at for at, later in zip(switches, switches[5:], strict=False) if later - at < 80]
    if len(glued) >= 3 and len(scripts) >= 3:
        yield Sign("mixed scripts", f"{len(glued)} words change script halfway", glued[0], STRONG)
    elif dense and len(scripts) >= 3:
        strength = STRONG if len(scripts) >= 4 and len(switches) > 2 * len(scripts) else SOFT
        yield Sign("mixed scripts", f"{len(scripts)} scripts alternate word by word", dense[0], strength)


def scripts_in(text: str) -> set[str | None]:
    return {"Latin"} if text.isascii() else {"Latin", *(run.lastgroup for run in _SCRIPT_RUN.finditer(text))}


def _structure(output: Output) -> Iterator[Sign]:
    if output.finish_reason == "":
        yield Sign("no finish reason", "the stream ended without a finish reason", len(output.body), CLEAR)
    if output.finish_reason not in ("stop", "tool_calls"):
        return
    last_line = output.text[output.text.rfind("\n") + 1 :].rstrip()
    if last_line[:1].isalpha() and (last_line.count(" ") >= 5 or "。" in last_line) and _OPEN_END.match(last_line[-1]):
        if not output.tool_calls and not in_code(output.text, len(output.text)):
            yield Sign("unfinished sentence", "it stops in mid-sentence", len(output.body), UNFINISHED, True)
    documents = [("tool call", call.get("arguments") or "{}") for call in output.tool_calls or []]
    if re.match(r'\s*(\[\s*)?\{\s*"', output.text):
        documents.append(("JSON", output.text))
    for kind, document in documents:
        try:
            json.JSONDecoder().raw_decode(document.lstrip())
        except json.JSONDecodeError as problem:
            at = max(0, output.body.find(document.lstrip()[:50], output.body.find(PART_BREAK) + 1)) + problem.pos
            yield Sign(f"broken {kind}", f"the {kind} does not parse: {problem.msg}", at, STRONG)
        except RecursionError:
            yield Sign(f"broken {kind}", f"the {kind} nests without end", 0, STRONG)
