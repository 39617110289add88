"""Re-reading saved outputs on a referee. Their own server is gone, so its solo runs must calibrate it."""

from collections.abc import Sequence

from ..inputs import InputError
from ..records import Output, Reading
from ..servers.protocol import DiedReading, Reader
from ..words import Extent
from .pulse import Say
from .selftest import best_reader, is_readable

_PROBES = 8


def refereed(readers: Sequence[Reader], outputs: Sequence[Output], say: Say) -> dict[int, Reading]:
    readable = [output for output in outputs if is_readable(output)]
    if not readable:
        raise InputError("a referee re-reads outputs that hold their `prompt` and were made at temperature 0")
    solos = [output for output in readable if output.solo][:_PROBES]
    if not solos:
        raise InputError("a referee is calibrated on solo runs: give a few at concurrency 1, or with --solo")
    try:
        if (found := best_reader(readers, solos)) is None:
            raise InputError("the referee cannot reproduce the solo runs; it must serve the same model and template")
        reader, readings = found
        loaded = [output for output in readable if not output.solo]
        say(f"Re-reading {len(loaded)} outputs by {reader.way}")
        by_answer: dict[tuple[str | None, ...], Reading | None] = {}
        for output in loaded:
            answer = (output.key, output.body, output.finish_reason)
            if answer not in by_answer:
                by_answer[answer] = reader.read(output, Extent.WHOLE)
            if reading := by_answer[answer]:
                readings[output.id] = reading
    except DiedReading:
        raise InputError("the referee stopped answering") from None
    return readings
