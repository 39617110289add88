"""Progress within a long step."""

import time
from collections.abc import Callable

Say = Callable[[str], None]
_QUIET_SECONDS = 10


class Pulse:
    """Passes every line on, and a beat only if nothing has been said for a while."""

    def __init__(self, say: Say) -> None:
        self._say, self._last = say, time.monotonic()

    def __call__(self, line: str) -> None:
        self._last = time.monotonic()
        self._say(line)

    def beat(self, line: str) -> None:
        if time.monotonic() - self._last >= _QUIET_SECONDS:
            self(line)
