#!/usr/bin/env python3
# Shows outputs that go wrong under load. Start this server, then run: python3 reproduce.py http://127.0.0.1:PORT
#   {python} mock_server.py --port {port} --causes b+d --gather 0.05 --stop-token REDACTED --a --b --c --d
# Exits with 1 if it sees damage. A key is read from OPENAI_API_KEY.
import json, os, re, sys
from concurrent.futures import ThreadPoolExecutor
from urllib.error import HTTPError
from urllib.request import Request, urlopen

URL = re.sub(r"(/v1)?/?$", "", (sys.argv + ["http://127.0.0.1:8000"])[1], count=1)
CONCURRENCY, BURSTS = 8, 20
SOLO_FIELDS, MARGIN_LIMIT = {'logprobs': True, 'top_logprobs': 5}, 1
BODIES = [
    {'stream_options': {'include_usage': True}, 'messages': [{'role': 'user', 'content': 'The Moxsesetik Club studies bees. Introduce the club by name, and explain why its subject is so interesting.'}], 'temperature': 0, 'stream': True, 'max_tokens': 16},
    {'stream_options': {'include_usage': True}, 'messages': [{'role': 'user', 'content': 'The Pexvalozel Club studies volcanoes. Write a welcome letter to new members that names the club.'}], 'temperature': 0, 'stream': True, 'max_tokens': 16},
    {'stream_options': {'include_usage': True}, 'messages': [{'role': 'user', 'content': 'The Tavkeketik Club studies planets. Name the club, then give three facts about its subject.'}], 'temperature': 0, 'stream': True, 'max_tokens': 16},
    {'stream_options': {'include_usage': True}, 'messages': [{'role': 'user', 'content': 'The Jevkelogast Club studies inflation. Write a short story about the club, and use its name.'}], 'temperature': 0, 'stream': True, 'max_tokens': 16},
    {'stream_options': {'include_usage': True}, 'messages': [{'role': 'user', 'content': 'The Quilnanabrok Club studies chess. Introduce the club by name, and explain why its subject is so interesting.'}], 'temperature': 0, 'stream': True, 'max_tokens': 16},
    {'stream_options': {'include_usage': True}, 'messages': [{'role': 'user', 'content': 'The Felkevavix Club studies glaciers. Write a welcome letter to new members that names the club.'}], 'temperature': 0, 'stream': True, 'max_tokens': 16},
    {'stream_options': {'include_usage': True}, 'messages': [{'role': 'user', 'content': 'The Dunriketik Club studies bread. Name the club, then give three facts about its subject.'}], 'temperature': 0, 'stream': True, 'max_tokens': 16},
    {'stream_options': {'include_usage': True}, 'messages': [{'role': 'user', 'content': 'The Nulnasezel Club studies jazz. Write a short story about the club, and use its name.'}], 'temperature': 0, 'stream': True, 'max_tokens': 16},
]
GARBAGE = re.compile(r"<[|\uff5c][^<>]{1,40}>(?=.)|\ufffd.*\ufffd.|!{16}|([^\W\d].{1,23}?)\1{4}", re.S)


def call(path, body=None):
    key = os.environ.get("OPENAI_API_KEY")
    headers = {"Content-Type": "application/json", **({"Authorization": f"Bearer {key}"} if key else {})}
    raw = urlopen(Request(URL + path, body and json.dumps(body).encode(), headers), timeout=600).read().decode()
    events = re.findall(r"(?m)^data: *(\{.*)", raw)
    return [json.loads(event) for event in events or [raw]]


def ask(body):
    text, tokens, finish = "", [], None
    try:
        for event in call('/v1/chat/completions', {**MODEL, **body}):
            if "error" in event:
                return {"error": event["error"]}
            for choice in event.get("choices") or []:
                part = choice.get("delta") or choice.get("message") or {}
                text += "".join(part.get(key) or "" for key in ("reasoning_content", "content")) + choice.get("text", "")
                tokens += (choice.get("logprobs") or {}).get("content") or []
                finish = choice.get("finish_reason") or finish
    except HTTPError as problem:
        return {"error": problem}
    except Exception as problem:
        return {"text": repr(problem), "finish": None}
    return {"text": text, "tokens": tokens, "finish": finish}


def damage(solo, loaded):
    """Changed text alone is not damage: batching moves near ties."""
    if not loaded["finish"]:
        return "the response broke off"
    if GARBAGE.search(loaded["text"]) and (CONCURRENCY == 1 or not GARBAGE.search(solo["text"])):
        return "garbage"
    rest = loaded["text"]
    if solo["text"].startswith(rest) and solo["text"] != rest and loaded["finish"] == "stop" and rest[-1:] not in tuple(".!?"):
        return "it stops early"
    for token in solo["tokens"] if not BODIES[0].get("temperature") else []:
        if rest and token["token"].isascii() and not rest.startswith(token["token"]):
            near = [t["token"] for t in token["top_logprobs"] if token["logprob"] - t["logprob"] < MARGIN_LIMIT]
            sure = len(near) < len(token["top_logprobs"]) and not any(t and rest.startswith(t) for t in near)
            return "it takes a token that the solo run finds unlikely" if sure and solo["text"] != loaded["text"] else None
        rest = rest[len(token["token"]):]


try:
    listed = call("/v1/models")[0]["data"]
except (HTTPError, KeyError):
    listed = []
MODEL = {"model": listed[0]["id"]} if len(listed) == 1 else {}
solos = None
for _ in range(BURSTS):
    # The first burst comes before the solo runs, which would warm the cache.
    outputs = list(ThreadPoolExecutor(CONCURRENCY).map(ask, BODIES))
    solos = solos or [ask({**body, **SOLO_FIELDS}) for body in BODIES]
    for solo, loaded in zip(solos, outputs):
        if "error" in solo or "error" in loaded:
            print("error:", ascii(loaded.get("error") or solo.get("error")))
        elif why := damage(solo, loaded):
            print(f"DAMAGED: {why}\n  alone:      {solo['text']!r}\n  under load: {loaded['text']!r}")
            sys.exit(1)
print(f"No damage in {BURSTS} bursts.")
