"""Shows outputs that go wrong under load. It needs only Python 3.9.

Start the server, then run: python3 reproduce.py URL [URL of another server of the model, to re-read the outputs]
The status is 1 for damage, 0 for none, and 125 if it could not test. A key is read from BATCHLENS_API_KEY.
"""

from __future__ import annotations

import io
import json
import os
import random
import re
import socket
import sys
import threading
import time
import traceback
import unicodedata
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from functools import partial
from http.client import HTTPConnection, HTTPException, HTTPResponse, HTTPSConnection
from itertools import chain
from typing import Any
from urllib.parse import urlsplit

Json = dict[str, Any]
Marks = list[tuple[int, float]]  # each character at which the idle server disagrees, with the margin there

# What batchlens measured of the fault.
CASE: Json = {}
# Each request's body, and its facts: when to send it and hang up, and whether its tokens should be the likeliest.
BODIES: list[tuple[Json, Json]] = []

DAMAGE, NONE, UNTESTED = 1, 0, 125
FIRST_PATIENCE = 300  # seconds
BREAK = "\x1f"  # between an answer's reasoning, text and tool calls
# A healthy model shows these now and then, so one is not enough.
SLIGHT = {
    "latin soup",
    "loop",
    "unfinished sentence",
    "wrong answer",
    "never stops",
    "dropped words",
    "another request's text",
}


class Server:
    """It uses no proxy and follows no redirect, so the key goes to this address alone."""

    posted: list[str] = []

    def __init__(self, url: str, key_variable: str) -> None:
        self.url = urlsplit(re.sub(r"(/v1)?/?$", "", url if "://" in url else f"http://{url}", count=1))
        is_openai_home = urlsplit(os.environ.get("OPENAI_BASE_URL", ""))[:2] == self.url[:2]
        self.key = os.environ.get(key_variable, "") or os.environ.get("OPENAI_API_KEY", "") * is_openai_home
        self.key = self.key.strip()
        self.patience = max(FIRST_PATIENCE, CASE["patience"])  # until its first token, for which it may compile
        models = [model for model in self.ask("/v1/models").get("data") or [] if not model.get("parent")]
        self.model: Json = {"model": models[0]["id"]} if len(models) == 1 else {}
        self.salt: Json = {}

    def connect(self) -> HTTPConnection:
        connection = (HTTPSConnection if self.url.scheme == "https" else HTTPConnection)(self.url.netloc)
        connection.timeout = 2 * max(FIRST_PATIENCE, CASE["patience"])
        connection.connect()
        return connection

    def send(self, connection: HTTPConnection, path: str, body: Json | None) -> HTTPResponse:
        headers = {"Content-Type": "application/json"} | ({"Authorization": f"Bearer {self.key}"} if self.key else {})
        data = None if body is None else json.dumps(self.model | body).encode()
        if data:
            self.posted.append(path)
        connection.request("POST" if data else "GET", self.url.path + path, data, headers)
        return connection.getresponse()

    def ask(self, path: str, body: Json | None = None) -> Json:
        with closing(self.connect()) as connection, suppress(ValueError, TypeError, HTTPException):
            return dict(json.load(self.send(connection, path, body)))
        return {}

    def is_gone(self) -> bool:
        time.sleep(1)  # a dying server may still hold its socket
        try:
            self.ask("/health")
        except OSError:
            return True
        return False

    def alone(self, body: Json) -> Answer:
        """With logprobs, and apart from the prefix cache that the load wrote, as far as the server allows."""
        salt = {name: value and f"{random.random()}" for name, value in CASE["salt"].items()}
        for logprobs, apart in ((CASE["logprobs"], salt), (CASE["logprobs"], {}), ({}, salt), ({}, {})):
            answer = Answer(self, body | logprobs | apart, {})
            wait([answer], lambda in_flight: not in_flight)
            if not answer.error.startswith("HTTP"):
                self.salt = apart
                break
        return answer


def events(response: HTTPResponse) -> Iterator[tuple[str, str]]:
    """The name and data of each server-sent event. A body that is not streamed is one event."""
    name, data, others = "", "", ""
    for line in chain(io.TextIOWrapper(response, "utf-8-sig", "replace"), ["\n"]):
        field, _, value = line.partition(":")
        if line == "\n" or field == "data" and is_json(data):
            yield name, data.strip()
            name, data = "", ""
        if field in ("data", "error"):  # older llama.cpp reports errors in a field of their own
            name, data = "error" if field == "error" else name, data + value
        elif field == "event":
            name = value.strip()
        else:
            others += line
    if others.lstrip().startswith("{"):
        yield "", others.strip()


def is_json(text: str) -> bool:
    with suppress(ValueError):
        return json.JSONDecoder().raw_decode(text.lstrip()) is not None
    return False


class Answer(threading.Thread):
    def __init__(self, server: Server, request: Json, facts: Json) -> None:
        super().__init__(daemon=True)
        self.server, self.request, self.facts = server, request, facts
        self.reasoning = self.text = self.finish = self.error = ""
        self.calls: dict[int, str] = {}
        self.tokens: list[tuple[str, dict[str, float]]] = []  # each with the best in its place
        self.prompt_ids: list[int] = []
        self.ids: list[int] = []
        self.pieces = self.counted = 0
        self.hung_up = False
        self.socket: socket.socket | None = None
        self.began = self.heard = time.monotonic()
        self.start()

    @property
    def body(self) -> str:
        return BREAK.join(filter(None, [self.reasoning, self.text, *self.calls.values()]))

    @property
    def ends_itself(self) -> bool:
        return self.finish not in ("length", "content_filter", "")

    def run(self) -> None:
        try:
            with closing(self.server.connect()) as connection:
                self.socket = connection.sock
                self.read(self.server.send(connection, CASE["path"], self.request))
        except (OSError, HTTPException, ValueError) as problem:
            self.error = self.error or ("" if self.finish or self.hung_up else repr(problem))

    def hang_up(self, error: str = "") -> None:
        self.error, self.hung_up = self.error or error, True
        if self.socket:
            with suppress(OSError):
                self.socket.shutdown(socket.SHUT_RDWR)

    def read(self, response: HTTPResponse) -> None:
        if response.status != 200:
            self.error = f"HTTP {response.status}: {response.read(300).decode(errors='replace')}"
            return None
        for name, data in events(response):
            if name == "error":
                self.error = data or name
            elif data.startswith("{") and (name in ("", "message") or re.search('"(choices|error)"', data)):
                self.add(json.loads(data))
            if not self.finish and self.pieces >= self.facts.get("cancel_after_tokens", sys.maxsize):
                return self.hang_up()
            if self.pieces > 2 * self.request["max_tokens"] + 100:
                return self.hang_up("the stream never stops")
        if not (self.finish or self.body or self.hung_up or self.error):
            self.error = "the response holds no answer"
        return None

    def add(self, event: Json) -> None:
        self.error = self.error or str(event.get("error") or "")
        self.counted = (event.get("usage") or {}).get("completion_tokens") or self.counted
        for choice in event.get("choices") or []:
            part, before = choice.get("delta") or choice.get("message") or {}, len(self.body) + len(self.ids)
            self.reasoning += part.get("reasoning_content") or part.get("reasoning") or ""
            self.text += part.get("content") or choice.get("text") or ""
            for place, call in enumerate(part.get("tool_calls") or []):
                index = call.get("index", place)
                self.calls[index] = self.calls.get(index, "") + ((call.get("function") or {}).get("arguments") or "")
            self.prompt_ids = self.prompt_ids or event.get("prompt_token_ids") or choice.get("prompt_token_ids") or []
            self.ids += choice.get("token_ids") or []
            self.tokens += tokens_in(choice.get("logprobs") or {})
            self.finish = choice.get("finish_reason") or self.finish
            if len(self.body) + len(self.ids) > before:
                self.pieces, self.heard = self.pieces + 1, time.monotonic()
                self.server.patience = CASE["patience"]


def tokens_in(logprobs: Json) -> list[tuple[str, dict[str, float]]]:
    if logprobs.get("tokens"):
        return [(token, logprobs["top_logprobs"][place] or {}) for place, token in enumerate(logprobs["tokens"])]
    entries = logprobs.get("content") or []
    return [(e["token"], {top["token"]: top["logprob"] for top in e.get("top_logprobs") or []}) for e in entries]


def wait(answers: list[Answer], until: Callable[[list[Answer]], bool]) -> None:
    while not until(in_flight := [answer for answer in answers if answer.is_alive()]):
        now, heard = time.monotonic(), max((answer.heard for answer in answers), default=0)
        for answer in in_flight:
            if now - heard > answer.server.patience:
                answer.hang_up(f"no token from the server for {answer.server.patience} s")
            elif now - answer.began > answer.facts.get("cancel_after", sys.maxsize):
                answer.hang_up()
        time.sleep(0.002)


def burst(server: Server, requests: list[tuple[Json, Json]], fields: Json) -> list[Answer]:
    began, answers = time.monotonic(), list[Answer]()

    def is_due(facts: Json, in_flight: list[Answer]) -> bool:
        far_enough = not in_flight or max(answer.pieces for answer in in_flight) >= facts.get("send_at_token", 0)
        has_room = len(in_flight) < CASE["concurrency"]
        return bool(far_enough and has_room and time.monotonic() - began >= facts.get("send_at", 0))

    for body, facts in requests:
        wait(answers, partial(is_due, facts))
        answers.append(Answer(server, body | fields, facts))
    wait(answers, lambda in_flight: not in_flight)
    return answers


# Re-reading. Changed text is no damage, since batching moves near ties. So the idle server is asked what it would have
# written at each place. A token's margin is how far it falls behind that, in nats.


def margin(best: dict[str, float], rest: str) -> float:
    """Of going on with this text. If no listed token does so, the margin is at least that of the last."""

    def fits(token: str) -> bool:
        if not rest.strip():
            return not token.strip() or token.startswith("<")  # the end token
        is_part_of_a_character = token in ("", "\ufffd") or token.startswith("bytes:")
        return not rest[0].isascii() if is_part_of_a_character else rest.startswith(token) or token.startswith(rest)

    fitting = [logprob for token, logprob in best.items() if fits(token)]
    return max(best.values()) - max(fitting, default=min(best.values())) if best else 0


def shared(one: str, other: str) -> int:
    length = min(len(one), len(other))
    return next((at for at in range(length) if one[at] != other[at]), length)


def margin_of_leaving(idle: Answer, text: str) -> float | None:
    """At the first difference from an answer of the idle server. None where its logprobs do not reach."""
    at, spelt = shared(idle.body, text), "".join(token for token, _ in idle.tokens)
    before = idle.body[:at].rpartition(BREAK)[2]  # the tokens also hold the marks between the parts
    found, start = spelt.find(before + idle.body[at : at + 8].partition(BREAK)[0]), 0
    for token, best in idle.tokens if found >= 0 else []:
        if start + len(token) > found + len(before):
            return margin(best, spelt[start : found + len(before)] + text[at:]) if best else None
        start += len(token)
    return None


def by_resuming(idle: Server, continuing: Json, answer: Answer, done: int = 0) -> Marks | None:
    body: Json = answer.request | {"max_tokens": 24, "stream": True}
    text, marks = answer.text, Marks()
    cuts = [cut.start() for cut in re.finditer(r"(?<=\S) (?=\S)|\Z", text)]  # where tokenizers end a token
    while answer.body == text:
        if "prompt" in body:
            ahead = idle.alone(body | {"prompt": body["prompt"] + text[:done]})
        else:
            so_far = {"messages": [*body["messages"], {"role": "assistant", "content": text[:done]}], **continuing}
            ahead = idle.alone(body | (so_far if done else {}))
        if ahead.error or CASE["logprobs"] and ahead.body and not ahead.tokens:
            break
        same = done + shared(ahead.body, text[done:])
        further = ahead.body[same - done :].rstrip("\ufffd")
        disagrees = (further.strip() and answer.ends_itself) if same == len(text) else (further or ahead.ends_itself)
        if disagrees:
            marks.append((same, margin_of_leaving(ahead, text[done:]) or 0))
        else:
            same = max([done, *(cut - 1 for cut in cuts if cut <= same)]) if same < len(text) else same
        if same == len(text):
            return marks
        done = next(cut for cut in cuts if cut > same)
    return None


Rated = list[tuple[str, float, dict[str, float]]]  # each token, its logprob, and the best in its place


def rated_as_by_vllm(idle: Server, model: Json, prompt: list[int], ids: list[int]) -> Rated:
    body = {"prompt": prompt + ids, "max_tokens": 1, "temperature": 0, "prompt_logprobs": 2, "logprobs": 5}
    choice = idle.ask("/v1/completions", body | model | idle.salt | {"skip_special_tokens": False})["choices"][0]
    rated = []
    for index, id in enumerate(ids):
        place = choice["prompt_logprobs"][len(prompt) + index]
        best = {entry["decoded_token"]: entry["logprob"] for entry in place.values()}
        rated.append((place[str(id)]["decoded_token"], place[str(id)]["logprob"], best))
    return [*rated, ("", 0, tokens_in(choice["logprobs"])[0][1])]


def rated_as_by_sglang(idle: Server, model: Json, prompt: list[int], ids: list[int]) -> Rated:
    body = {
        "input_ids": prompt + ids,
        "sampling_params": {"max_new_tokens": 1, "temperature": 0},
        "top_logprobs_num": 5,
    }
    body |= {"return_logprob": True, "return_text_in_logprobs": True, "logprob_start_len": 0}
    adapter = model.get("model", "").partition(":")[2]
    meta = idle.ask("/generate", body | ({"lora_path": adapter} if adapter else {}))["meta_info"]
    tops = meta["input_top_logprobs"][len(prompt) :] + meta["output_top_logprobs"]
    written = enumerate([*meta["input_token_logprobs"][len(prompt) :], (0, 0, "")])
    return [(token, logprob, {top[2]: top[0] for top in tops[index]}) for index, (logprob, _, token) in written]


def by_scoring(idle: Server, rate: Callable[..., Rated], answer: Answer, done: int = 0) -> Marks | None:
    question = {name: value for name, value in answer.request.items() if not name.startswith("stream")}
    model = {"model": question["model"]} if "model" in question else {}
    prompt, ids = answer.prompt_ids, answer.ids
    recut = not (prompt and ids)
    try:
        if recut:
            prompt = idle.ask("/tokenize", question)["tokens"]
            ids = idle.ask("/tokenize", model | {"prompt": answer.text, "add_special_tokens": False})["tokens"]
        *rated, (_, _, following) = rate(idle, model, prompt, ids)
    except (KeyError, IndexError, TypeError):
        return None
    marks, at, trusted_from = [], 0, 0
    for index, (token, logprob, best) in enumerate(rated):
        first = max(best, key=best.__getitem__)
        # Cut into other tokens than the model's own, a sound text has large margins for a few tokens.
        if recut and first != token and (answer.text.startswith(first, at) or not (token or "\ufffd").isascii()):
            trusted_from = index + 4
        if index >= trusted_from and best[first] > logprob:
            marks.append((at, best[first] - logprob))
        at += len(token)
    has_its_end = rated and re.fullmatch(r"<.+>|", rated[-1][0])
    if answer.ends_itself and not has_its_end and not answer.request.get("stop"):
        marks.append((at, margin(following, "")))
    return None if recut and answer.body != answer.text else marks


def badness(marks: Marks, by_words: bool) -> float:
    """The largest margin. Without logprobs, the most words that the idle server disagrees with in 120 characters."""
    if by_words:
        return max((sum(at <= other < at + 120 for other, _ in marks) for at, _ in marks), default=0)
    return max((size for _, size in marks), default=0)


def trusted_reader(servers: list[Server], solo: Answer) -> Callable[[Answer], Marks | None] | None:
    """The first way to re-read that agrees with an answer which the idle server wrote itself."""
    continuing = {"continue_final_message": True, "add_generation_prompt": False}
    middle = max(0, solo.text.find(" ", len(solo.text) // 3))
    for idle in servers:
        ways = [partial(by_resuming, idle, fields) for fields in (continuing, {})]
        if CASE["way"] == "scoring":
            ways = [partial(by_scoring, idle, rate) for rate in (rated_as_by_vllm, rated_as_by_sglang)]
        for way in ways:
            marks = way(solo, middle)
            if marks is not None and badness(marks, not CASE["logprobs"]) <= CASE["limit"]:
                return way
    return None


# Signs. Only those that batchlens saw in this fault are looked for.


def own_signs(answer: Answer) -> Iterator[tuple[str, str]]:
    return chain(signs_of_garbage(answer), signs_of_a_bad_ending(answer), signs_of_a_wrong_answer(answer))


def signs_of_garbage(answer: Answer) -> Iterator[tuple[str, str]]:
    body, prompt = answer.body, json.dumps(answer.request, ensure_ascii=False)
    if token := next((t for t in re.finditer(CASE["special"] + r"(?=\s*\S)", body) if t[0] not in prompt), None):
        yield "special tokens", f"the text holds {token[0]}"
    if not answer.calls and answer.counted > len(body.encode(errors="replace")) + 8:
        yield "special tokens", f"{answer.counted} tokens were counted for {len(body)} characters"
    if re.search(r"([!?])\1{15}|\s{32}\Z|\A(..?)\2{6,}.?\Z", body, re.DOTALL):
        yield "flood", "one character repeats itself"
    if loop := re.search(r"(?=.{0,23}[^\W\d])(.{2,24}?)\1{3}|(.{25,400}?)\2{2}", body, re.DOTALL):
        yield "loop", f"{(loop[1] or loop[2])[:40]!r} repeats itself"
    if is_soup(body) and not is_soup(prompt):
        yield "latin soup" if body.isascii() else "soup", "it reads like tokens drawn at random"


def signs_of_a_bad_ending(answer: Answer) -> Iterator[tuple[str, str]]:
    wants_json = "json" in str(answer.request.get("response_format")) or re.match(r'\s*(\[\s*)?\{\s*"', answer.text)
    if answer.ends_itself and not 0 < answer.request["max_tokens"] <= answer.counted:
        if wants_json and not is_json(answer.text):
            yield "broken JSON", "its JSON does not parse"
        if not all(is_json(arguments or "{}") for arguments in answer.calls.values()):
            yield "broken tool call", "the arguments of its tool call do not parse"
    if answer.ends_itself and not answer.body.strip() and not answer.calls:
        yield "early stop", "the answer is empty"
    if answer.finish == "length" and 0 < answer.counted < answer.request["max_tokens"] - 1:
        yield "early stop", f"it is said to reach its limit after {answer.counted} tokens"
    if answer.ends_itself and re.search(r"(\S+ ){5}\S*[\w,]\Z", answer.text):
        yield "unfinished sentence", "it stops in mid-sentence"
    if not answer.finish:
        yield "no finish reason", "the stream ended without a finish reason"


def signs_of_a_wrong_answer(answer: Answer) -> Iterator[tuple[str, str]]:
    body, prompt = answer.body, json.dumps(answer.request, ensure_ascii=False)
    if answer.facts.get("answer", "").lower() not in body.lower():
        yield "wrong answer", f"the answer lacks {answer.facts['answer']!r}"
    if answer.text in CASE["failed_check"]:
        yield "failed check", "it is a text that failed the reporter's own check"
    markers = (facts["marker"] for _, facts in BODIES if "marker" in facts)
    if marker := next((marker for marker in markers if marker in body and marker not in prompt), None):
        yield "another request's text", f"{marker} is in another request's prompt, and not in its own"


def is_soup(text: str) -> bool:
    """Whether broken characters, and scripts or capitals glued together, come thick and fast somewhere."""
    joints = [found.start() for found in re.finditer(r"\ufffd(?=.)|[a-z]{3}[A-Z][a-z]", text)]
    scripts = [unicodedata.name(letter, "").split(" ")[0] if letter.isalpha() else "" for letter in text]
    scripts = ["CJK" if script.startswith(("HIRAGANA", "KATAKANA")) else script for script in scripts]
    joints += [at for at in range(1, len(text)) if "" != scripts[at - 1] != scripts[at] != ""]
    return badness([(at, 1) for at in joints], by_words=True) >= 4


def signs_beside(answer: Answer, solo: Answer, others: Iterator[Answer]) -> Iterator[tuple[str, str]]:
    at = shared(answer.body, solo.body)
    rest, solo_rest = answer.body[at:], solo.body[at:]
    if not rest.strip() and len(solo_rest.strip()) > 2 and answer.ends_itself:
        at_a_pause = re.search(CASE["sentence_end"], answer.body[-12:]) or solo_rest.lstrip(" ").startswith("\n")
        is_terse = len(answer.body) < 24 and len(solo_rest) < 60  # as "Paris" beside "Paris is the capital."
        yield (
            "unfinished sentence" if at_a_pause or is_terse else "early stop",
            "it stops early, where the solo run goes on",
        )
    if not rest.strip() and len(solo_rest) > 30 and answer.finish == "length":
        yield "special tokens", "its text ends where the solo run goes on, yet its tokens ran to the limit"
    if solo.ends_itself and answer.finish == "length" and (not solo_rest.strip() or len(rest) > 3 * len(solo.body)):
        yield "never stops", "it goes on where the solo run stops"
    if len(rest) >= 20 and solo_rest.find(rest[:40], 0, 70) > 0:
        yield "dropped words", "it skips part of the solo run and then rejoins it"
    extra = rest.find(solo_rest[:20], 0, 50) if len(solo_rest) >= 20 else 0
    if extra > 1 and answer.body.endswith(rest[:extra], 0, at):
        yield "doubled words", f"{rest[:extra].strip()!r} is written twice"
    if "another request's text" in CASE["symptoms"] and len(tail := rest[8:48]) >= 24 and tail not in solo.body:
        if any(tail in other.body for other in others):
            yield "another request's text", "it goes on as the answer to another request does"


class Examiner:
    def __init__(self, servers: list[Server]) -> None:
        self.servers, self.symptoms = servers, set(CASE["symptoms"])
        self.symptoms |= {"unfinished sentence"} if "early stop" in self.symptoms else set()
        self.symptoms |= {"latin soup"} if "soup" in self.symptoms else set()  # which code can look like
        self.habits: dict[int, set[str]] = {}  # by request, the signs of its first solo run
        self.cleared: set[int] = set()
        self.solos: dict[str, Answer] = {}
        self.reader: Callable[[Answer], Marks | None] | None = None
        self.seeks_a_reader = CASE["way"] != "solo run"
        self.examined = self.slight = 0
        self.unread: list[str] = []

    def solo(self, body: Json, facts: Json) -> Answer:
        if (key := json.dumps(body)) not in self.solos:
            self.solos[key] = solo = self.servers[0].alone(body | CASE["fields"])
            solo.facts = facts
            self.habits.setdefault(facts["id"], {symptom for symptom, _ in own_signs(solo)})
            if self.seeks_a_reader and facts["greedy"] and solo.text.count(" ") >= 3:
                self.reader = trusted_reader(self.servers, solo)
                self.seeks_a_reader = not self.reader and len(self.solos) < 4
        return self.solos[key]

    def damage(self, answer: Answer, body: Json, requests: list[tuple[Json, Json]]) -> str | None:
        if answer.error:
            return self.failure(answer, body)
        solo = self.solo(body, answer.facts)
        if solo.error:
            self.unread.append(solo.error)
            return None
        own = self.habits[answer.facts["id"]] if CASE["lasts"] else {symptom for symptom, _ in own_signs(solo)}
        own = own if CASE["concurrency"] > 1 else set()
        signs = [sign for sign in own_signs(answer) if sign[0] not in own]
        differs = answer.body != solo.body and not body.get("temperature", 1)
        if differs:
            signs += signs_beside(answer, solo, (self.solo(*other) for other in requests if other[0] != body))
        signs = [sign for sign in signs if sign[0] in self.symptoms]
        if plain := next((why for symptom, why in signs if symptom not in SLIGHT), None):
            return plain
        bad = self.opinion(answer, solo) if differs and answer.facts["greedy"] else None
        if bad is not None and bad > CASE["limit"]:
            if CASE["logprobs"]:
                return f"the idle server rates one of its tokens {bad:.2f} nats behind the best"
            return f"the idle server disagrees with {bad:.0f} words in a short stretch"
        if signs and bad is None:
            self.slight += 1
            self.cleared.add(answer.facts["id"])
            return signs[0][1] if self.slight >= max(3, CASE["rate"] / 4 * self.examined) else None
        if spoilt := own & self.symptoms - SLIGHT:
            self.unread.append(f"the server shows {min(spoilt)} even alone; restart it")
        elif differs and (CASE["needs_rereading"] and not self.reader or bad is None and self.is_invisible()):
            self.unread.append("it differs from its solo run, and nothing could tell drift from damage")
        else:
            self.examined += 1
            self.cleared.add(answer.facts["id"])
        return None

    def is_invisible(self) -> bool:
        return self.symptoms <= {"wrong tokens", "failed check"}

    def opinion(self, answer: Answer, solo: Answer) -> float | None:
        marks = self.reader(answer) if self.reader else None
        return margin_of_leaving(solo, answer.body) if marks is None else badness(marks, not CASE["logprobs"])

    def failure(self, answer: Answer, body: Json) -> str | None:
        if self.symptoms & {"crash", "hang", "errors", "never stops"} and not re.search(CASE["refusal"], answer.error):
            if self.servers[0].is_gone():
                return f"the server died: {answer.error}"
            if answer.hung_up or not self.solo(body, answer.facts).error:
                return answer.error
        self.unread.append(answer.error)
        return None


def freshened(body: Json) -> Json:
    """With an opening that no cache has seen, if it had one."""
    return dict(json.loads(re.sub(CASE["fresh"], f"{random.randrange(10**6)}", json.dumps(body))))


def reproduce(servers: list[Server]) -> int:
    server, examiner = servers[0], Examiner(servers)
    # Solo runs would warm the cache, so they follow the load, unless the server stays damaged.
    for request in BODIES if CASE["lasts"] else []:
        examiner.solo(*request)
    for number in range(CASE["bursts"]):
        requests = [(freshened(body), facts) for body, facts in BODIES]
        cold = {"cache_salt": f"{random.random()}"} if number % 2 and "cache_salt" in server.salt else {}
        answers = burst(server, requests, CASE["fields"] | cold)
        for index in sorted(range(len(answers)), key=lambda index: not answers[index].error):
            answer, body = answers[index], requests[index][0]
            is_cancelled = answer.hung_up and not (answer.finish or answer.error)
            if not is_cancelled and (why := examiner.damage(answer, body, requests)):
                print(f"DAMAGED: {ascii(why)[1:-1]}, in request {index + 1} of burst {number + 1}")
                if solo := examiner.solos.get(json.dumps(body)):
                    print(f"  alone:      {solo.body!a}")
                print(f"  under load: {answer.body!a}")
                return DAMAGE
        if number and not examiner.cleared:
            break
    wanted = {facts["id"] for _, facts in BODIES if facts["answerable"]}
    is_down = all(answer.error or answer.hung_up for answer in answers)
    if len(examiner.unread) >= examiner.examined or is_down or not wanted <= examiner.cleared:
        why = examiner.unread[-1] if examiner.unread else "no answer came to its end"
        print(f"COULD NOT TEST: {why.replace(server.key, 'REDACTED') if server.key else why!a}")
        return UNTESTED
    print(f"No damage in {examiner.examined} outputs of {CASE['bursts']} bursts.")
    return NONE


def main(urls: list[str]) -> int:
    if not 1 <= len(urls) <= 2 or urls[0].startswith("-"):
        print(__doc__)
        return UNTESTED
    try:
        variables = ("BATCHLENS_API_KEY", "BATCHLENS_REFEREE_KEY")
        return reproduce([Server(url, variables[index]) for index, url in enumerate(urls)])
    except (OSError, HTTPException) as problem:
        print(f"COULD NOT TEST: {problem!a}")
    except Exception:  # Python's own status, 1, would mean damage
        traceback.print_exc()
    return UNTESTED


if __name__ == "__main__":
    status = main(sys.argv[1:])
    print(f"Requests sent: {len(Server.posted)}")
    sys.exit(status)
