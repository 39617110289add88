"""A way to re-read is trusted only after it has reproduced the server's own solo runs, from the middle."""

from collections.abc import Iterable, Sequence

from ..judge.continuation import follows_logprobs
from ..judge.margins import reproduces
from ..records import Output, Reading
from ..servers.protocol import Reader
from ..words import Extent, Way


def is_readable(output: Output) -> bool:
    messages = (output.fields or {}).get("messages", ())
    parts = [part for message in messages if isinstance(message.get("content"), list) for part in message["content"]]
    only_text = all(isinstance(part, dict) and part.get("type") == "text" for part in parts)
    whole = not (output.error or output.refusal or output.cancelled) and output.finish_reason != "content_filter"
    return whole and only_text and output.prompt is not None and follows_logprobs(output)


def passing_readings(reader: Reader, solos: Sequence[Output]) -> dict[int, Reading] | None:
    """The reader's readings of solo runs, by id, if it passes."""
    readings: dict[int, Reading] = {}
    for solo in filter(is_readable, solos):
        if reading := reader.read(solo, Extent.FROM_THE_MIDDLE):
            readings[solo.id] = reading
            if reading.expected and not reproduces([reading], fewest=0):
                return None
    return readings if reproduces(list(readings.values())) else None


def best_reader(
    readers: Iterable[Reader], solos: Sequence[Output], best: Way = Way.SCORE
) -> tuple[Reader, dict[int, Reading]] | None:
    ranks = list(Way)
    for reader in sorted(readers, key=lambda reader: ranks.index(reader.way)):
        if ranks.index(reader.way) >= ranks.index(best) and (readings := passing_readings(reader, solos)):
            return reader, readings
    return None
