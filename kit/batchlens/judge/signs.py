"""Signs of damage that an output shows by itself, in its text or its stream."""

import json
import re
from collections.abc import Iterator
from itertools import islice

import regex

from ..records import PART_BREAK, Output
from ..words import Symptom
from .continuation import encoded
from .evidence import CLEAR, STRONG, WEAK, Evidence
from .repetition import in_code, repetitions
from .soup import soup_at

UNFINISHED = 0.02
SPECIAL_TOKEN = re.compile(
    r"<[|｜][^<>|｜\n]{1,40}[|｜]>|</?s>|<(?:pad|unk|bos|eos|start_of_turn|end_of_turn|unused\d+)>|\[(?:PAD|UNK|/?INST)\]"
)
# No model answers in these. Other special tokens may be its format, or another model's, quoted as plain text.
_NEVER_IN_AN_ANSWER = re.compile(r"(?i)begin.of.(?:text|sentence)|bos|pad|unk|unused|reserved|fim")
_ABOUT_TOKENS = re.compile(r"(?i)\btoken|template")
_END_TOKEN = re.compile(r"(?i)end|eos|eot|return|</s>")
_OPEN_END = regex.compile(r"(?![\p{Thai}\p{Lao}])[\p{L},，、]")  # these two end a sentence with no mark
_HIDDEN_TOKENS = 8  # the most that a format's own marks explain
# Errors that explain themselves: a request that the server will not take, back-pressure, or a limit that it states.
REFUSAL = re.compile(
    r"(?i)^HTTP (?:4\d\d|503|504)|context (?:size|length|window)|too long|cache is full"
    r"|overloaded|is busy|too many|queue is full|rate.limit"
)


def signs(output: Output) -> list[Evidence]:
    """The strongest sign of each symptom, strongest first."""
    if output.error:
        return list(_errors(output))
    body, prompt = output.body, output.prompt or ""
    if output.ignore_eos:
        # A model that is made to go on past its end token owes us nothing there.
        end = next((token for token in SPECIAL_TOKEN.finditer(body) if _END_TOKEN.search(token[0])), None)
        body = body[: end.start()] if end else body
    found = [
        *_special_tokens(body, prompt),
        *_hidden_tokens(output),
        *repetitions(body, prompt),
        *_ending(output),
        *_broken_json(output),
    ]
    if (soup := soup_at(body)) is not None and soup_at(prompt) is None:
        found.append(Evidence(Symptom.SOUP, "it reads like tokens drawn at random", soup, STRONG))
    if output.failed_check:
        found.append(Evidence(Symptom.FAILED_CHECK, output.failed_check, 0, STRONG))
    if output.answer and output.answer.lower() not in body.lower():
        found.append(Evidence(Symptom.WRONG_ANSWER, f"the answer lacks {output.answer!r}", 0, WEAK))
    best: dict[Symptom, Evidence] = {}
    for sign in sorted(found, key=lambda sign: (sign.chance, sign.may_be_style, sign.at)):
        best.setdefault(sign.symptom, sign)
    return list(best.values())


def is_refusal(error: str) -> bool:
    return bool(REFUSAL.search(error))


def _errors(output: Output) -> Iterator[Evidence]:
    error, end = output.error or "", len(output.body)
    if output.failure:
        yield Evidence(output.failure, error, end, CLEAR, of_text=False)
    elif not output.solo and not is_refusal(error) and "out of memory" not in error.lower():
        yield Evidence(Symptom.ERRORS, error, end, STRONG, of_text=False)


def _special_tokens(body: str, prompt: str) -> Iterator[Evidence]:
    for token in islice(SPECIAL_TOKEN.finditer(body), 50):
        closes_answer = not body[token.end() : token.end() + 9].strip() and _END_TOKEN.search(token[0])
        struck_through = token[0] in ("<s>", "</s>") and body.count("<s>") == body.count("</s>")
        quoted = in_code(body, token.start()) and body.find("`", token.end()) > 0
        if closes_answer or struck_through or quoted or token[0] in prompt:
            continue
        reason = f"the text holds {token[0]}"
        if _NEVER_IN_AN_ANSWER.search(token[0]) and not _ABOUT_TOKENS.search(body):
            yield Evidence(Symptom.SPECIAL_TOKENS, reason, token.start(), CLEAR)
        else:
            yield Evidence(Symptom.SPECIAL_TOKENS, reason, token.start(), STRONG, may_be_style=True)


def _hidden_tokens(output: Output) -> Iterator[Evidence]:
    """Engines leave special tokens out of the text, but count them. Any other token makes at least a byte."""
    if not output.counted_tokens or output.ignore_eos or output.tool_calls or _filtered(output):
        return
    details = (output.usage or {}).get("completion_tokens_details")
    kept_back = details.get("reasoning_tokens") if isinstance(details, dict) else None
    if not kept_back and output.counted_tokens > len(encoded(output.body)) + _HIDDEN_TOKENS:
        reason = f"{output.counted_tokens} tokens were counted for {len(output.body)} characters"
        yield Evidence(Symptom.SPECIAL_TOKENS, reason, len(output.body), STRONG, may_be_style=True, of_text=False)


def _filtered(output: Output) -> bool:
    return output.finish_reason == "content_filter"


def _ending(output: Output) -> Iterator[Evidence]:
    end = len(output.body)
    if output.finish_reason == "":
        reason = "the stream ended without a finish reason"
        yield Evidence(Symptom.NO_FINISH_REASON, reason, end, CLEAR, may_be_style=True, of_text=False)
    if not output.body.strip() and output.finish_reason != "length" and not _filtered(output):
        yield Evidence(Symptom.EARLY_STOP, "the answer is empty", 0, STRONG)
    if output.finish_reason == "length" and 0 < (output.counted_tokens or 0) < (output.max_tokens or 0) - 1:
        reason = f"it is said to reach the limit of {output.max_tokens} tokens, after {output.counted_tokens}"
        yield Evidence(Symptom.EARLY_STOP, reason, end, STRONG, may_be_style=True, of_text=False)
    if output.ends_itself and not (output.tool_calls or output.stop_strings) and _stops_in_mid_sentence(output.text):
        yield Evidence(Symptom.UNFINISHED_SENTENCE, "it stops in mid-sentence", end, UNFINISHED, may_be_style=True)


def _stops_in_mid_sentence(text: str) -> bool:
    line = text[text.rfind("\n") + 1 :].rstrip()
    prose = line[:1].isalpha() and (line.count(" ") >= 5 or "。" in line)
    return prose and bool(_OPEN_END.match(line[-1])) and not in_code(text, len(text))


def _broken_json(output: Output) -> Iterator[Evidence]:
    asked = "json" in str((output.fields or {}).get("response_format")) and output.text.strip()
    if asked and not output.text.lstrip().startswith(("{", "[")):
        yield Evidence(Symptom.BROKEN_JSON, "it was asked for JSON, and is none", 0, STRONG, may_be_style=True)
    # Some servers finish a tool call that the limit has cut as if it were whole.
    if not output.ends_itself or 0 < (output.max_tokens or 0) <= (output.counted_tokens or 0):
        return
    documents = [(Symptom.BROKEN_TOOL_CALL, call.get("arguments") or "{}") for call in output.tool_calls or []]
    if re.match(r'\s*(\[\s*)?\{\s*"', output.text):
        documents.append((Symptom.BROKEN_JSON, output.text))
    for symptom, document in documents:
        try:
            json.JSONDecoder().raw_decode(document.lstrip())
        except json.JSONDecodeError as problem:
            start = max(0, output.body.find(document.lstrip()[:50], output.body.find(PART_BREAK) + 1))
            reason = f"its JSON does not parse: {problem.msg}"
            yield Evidence(symptom, reason, start + problem.pos, STRONG, of_text=not output.tool_calls)
        except RecursionError:
            yield Evidence(symptom, "its JSON nests without end", 0, STRONG)
