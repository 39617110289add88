"""Server-sent events, as the HTML standard frames them, from bytes that arrive in pieces.

httpx-sse does not serve: it holds an event back while a piece ends in CR, which would shift the recorded times.
"""

import json
from codecs import BOM_UTF8
from typing import NamedTuple


class Event(NamedTuple):
    name: bytes  # empty unless the server gave one
    data: bytes


class EventStream:
    def __init__(self) -> None:
        self.recognised = False  # a comment or a known field has come, so the body is a stream
        self._unended: list[bytes] = []
        self._first_line = True
        self._after_cr = False
        self._name = b""
        self._data: list[bytes] = []

    @property
    def mid_line(self) -> bool:
        return any(self._unended)

    def feed(self, piece: bytes) -> list[Event]:
        """The events that this piece completes."""
        events = []
        for line in self._lines(piece):
            # Some servers leave out the blank line between two chunks.
            ended = not line or line.startswith(b"data:") and len(self._data) == 1 and _is_whole(self._data[0])
            if ended and (self._name or self._data):
                events.append(Event(self._name, b"\n".join(self._data)))
                self._name, self._data = b"", []
            if line:
                self._field(line)
        return events

    def _lines(self, piece: bytes) -> list[bytes]:
        if not piece:
            return []
        # A CR ends its line at once. If an LF opens the next piece, the two were one line end.
        fresh = piece.removeprefix(b"\n") if self._after_cr else piece
        self._after_cr = piece.endswith(b"\r")
        *lines, rest = fresh.replace(b"\r\n", b"\n").replace(b"\r", b"\n").split(b"\n")
        if lines:
            lines[0], self._unended = b"".join([*self._unended, lines[0]]), []
            if self._first_line:
                lines[0], self._first_line = lines[0].removeprefix(BOM_UTF8), False
        self._unended.append(rest)
        return lines

    def _field(self, line: bytes) -> None:
        field, _, value = line.partition(b":")
        value = value.removeprefix(b" ")
        if field == b"data":
            self._data.append(value)
        elif field == b"event":
            self._name = value
        elif field == b"error":  # not in the standard: older llama.cpp reports errors so
            self._name, self._data = field, [value]
        elif field not in (b"", b"id", b"retry"):
            return
        self.recognised = True


def _is_whole(data: bytes) -> bool:
    try:
        return isinstance(json.loads(data), dict)
    except ValueError:
        return False
