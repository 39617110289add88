"""How long a server may give no token at all before it has hung: far longer than any healthy wait."""

from collections.abc import Sequence

from ..records import Output, Request

FIRST, LEAST = 300.0, 60.0  # seconds


def patience(first_wave: Sequence[Request], timed: Sequence[Output]) -> float:
    """At worst, the requests of the first wave are served one after another, at the pace of the `timed` solo runs."""
    solos = [solo for solo in timed if solo.solo and solo.started and solo.ended and not solo.error]
    if not solos:
        return FIRST
    return LEAST + 3 * min(sum(_wait(request, solo) for request in first_wave) for solo in solos)


def _wait(request: Request, solo: Output) -> float:
    wait = (solo.first_token or solo.ended or 0) - (solo.started or 0)
    longer_prompt = len(request.prompt or " ") / len(solo.prompt or " ")
    if (request.fields or {}).get("stream"):
        return wait * longer_prompt
    # Unstreamed, nothing arrives until the whole answer is written.
    return wait * max(longer_prompt, (request.max_tokens or 0) / solo.tokens)
