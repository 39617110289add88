"""Format 1 as format 2. It is migrated as it is read, and its files are never rewritten."""

from itertools import accumulate
from typing import Any

from ..words import Why

Json = dict[str, Any]


def trial(stored: Json) -> Json:
    verdict = dict(stored["verdict"])
    verdict |= {"why": Why.AS_STORED, "detail": verdict.pop("reason"), "stays_damaged": bool(stored["warm_up"])}
    served = accumulate((burst["size"] for burst in stored["bursts"]), initial=0)
    bursts = [burst | {"read": burst["exposed"], "served": next(served)} for burst in stored["bursts"]]
    kept = {name: value for name, value in stored.items() if name != "rechecked"}
    return kept | {"format": 1, "verdict": verdict, "bursts": bursts}


def label(stored: Json) -> Json:
    return {name: value for name, value in stored.items() if name != "needs_solo"}
