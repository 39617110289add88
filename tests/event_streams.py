"""The many ways in which the standard for server-sent events lets one stream be written."""

import json
import re

_IGNORED_LINES = [":", ": data: {", "id: 7", "id", "retry: 500", "x-trace: {", "Data: {", " data: {"]
_IGNORED_EVENTS = [
    [],
    ["data"],
    [": ping"],
    ["event: ping"],
    ["event: ping", "data: still here"],
    ["data: {'at': 1}", "event:heartbeat"],
    ["event: ping", 'data: {"type": "ping"}'],
]


def respelled(body, draw):
    """A body of plain `data:` lines, in another spelling that means the same."""
    lines = []
    for payload in re.findall(r"(?m)^data: (.*)", body.decode()):
        if draw.random() < 0.3:
            lines += [*draw.choice(_IGNORED_EVENTS), ""]
        lines += [*_event(payload, draw), ""]
    ends = draw.choice([["\n"], ["\r"], ["\r\n"], ["\n", "\r", "\r\n"]])
    text = draw.choice(["", "\ufeff"])
    for line in lines:
        end = draw.choice(ends)
        would_join_the_last_end = text.endswith("\r") and line + end == "\n"
        text += "\r" if would_join_the_last_end else line + end
    return text.encode()


def _event(payload, draw):
    if payload != "[DONE]":
        payload = json.dumps(json.loads(payload), indent=draw.choice([None, 1]), ensure_ascii=False)
    lines = [draw.choice(["data:", "data: "]) + line for line in payload.split("\n")]
    name = draw.choice([[], [], ["event: message"], ["event:"], ["event: chunk"]])
    for line in name + draw.sample(_IGNORED_LINES, draw.randrange(3)):
        lines.insert(draw.randint(0, len(lines)), line)
    return lines


def in_pieces(body, draw):
    """Cut anywhere, and often inside a BOM or a CRLF."""
    delicate = [1, 2, *(match.end() for match in re.finditer(b"\r", body))]
    cuts = [0, *sorted(draw.choices(range(len(body)), k=12) + draw.choices(delicate, k=12)), len(body)]
    return [body[start:end] for start, end in zip(cuts, cuts[1:], strict=False)]
