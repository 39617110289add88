"""From a log with many ranks and stack frames to its first real error, with a cause and a remedy."""

import re
from functools import cache
from pathlib import Path

from ..inputs import parse_yaml
from ..records import Finding

_COLOUR = re.compile(r"\x1b\[[0-9;]*[A-Za-z]")
_FRAME = re.compile(
    r'\s*(#?\d+\s+0x[0-9a-f]+|frame #\d|File ".*", line \d|Traceback \(|raise |[\^~]+$|\S+\(\S*\)\s?\[0x)'
)
_RANK = re.compile(r"^(?:\[(?:rank|default)?\s?\d+(?:,\d+)?\](?:<\w+>)?:?|\(\w+ pid=\d+\))\s?")
_ERROR = re.compile(
    r"(?:Error|Exception)\b|\b(?:ERROR|FATAL|CRITICAL|panic|Aborted|Killed)\b|(?i:\b(?:error|fatal):)|[\d.]+ E "
    r"|Segmentation fault|Assertion .*failed|GGML_ASSERT|not found"
)
_EXCEPTION = re.compile(r"\w(?:Error|Exception): \S")
_HARMLESS = re.compile(r"\b(?:INFO|DEBUG|WARNING|WARN)\b|^[\d.]+ [IWD] |Warning:")


@cache
def _signatures() -> list[tuple[re.Pattern[str], dict[str, str]]]:
    path = Path(__file__).with_name("log_signatures.yaml")
    return [(re.compile(entry["match"]), entry) for entry in parse_yaml(path.read_text("utf-8"), path.name)]


def folded(log: str) -> list[tuple[str, int]]:
    """Each distinct line once, with its count. Ranks and timestamps do not make lines distinct; frames are dropped."""
    seen: dict[str, tuple[str, int]] = {}
    for raw in _COLOUR.sub("", log).splitlines():
        line = _RANK.sub("", raw[:2000]).strip()
        if line and not _FRAME.match(line):
            shape = re.sub(r"\d+", "0", line)
            first, count = seen.get(shape, (line, 0))
            seen[shape] = first, count + 1
    return list(seen.values())


def explain_log(log: str) -> list[Finding]:
    lines = folded(log)
    text = "\n".join(line for line, _ in lines)
    hits: dict[int, tuple[re.Match[str], dict[str, str]]] = {}
    for pattern, entry in _signatures():
        if match := pattern.search(text):
            # The first signature listed for a line is the more specific one.
            hits.setdefault(text.count("\n", 0, match.start()), (match, entry))
    errors = [index for index, (line, _) in enumerate(lines) if _ERROR.search(line) and not _HARMLESS.search(line)]
    first_error = next((index for index in errors if _EXCEPTION.search(lines[index][0])), min(errors, default=None))
    fatal = [index for index in sorted(hits) if not hits[index][1].get("warning")]
    findings = []
    if first_error is not None and (
        not fatal or _EXCEPTION.search(lines[first_error][0]) and first_error < fatal[0] - 3
    ):
        remedy = "Start from this line; later errors usually follow from it."
        findings.append(Finding(f"An error that the kit does not know: {lines[first_error][0][:400]}", remedy))
    # Whatever follows the first fatal error is its echo.
    for index in sorted(i for i in hits if i not in fatal[1:]):
        match, entry = hits[index]
        detail = re.search(entry["detail"], text) if "detail" in entry else None
        cause = detail.expand(entry["detailed"]) if detail else match.expand(entry["cause"])
        line, count = lines[index]
        findings.append(Finding(cause, entry["remedy"], line[:400] + (f" ({count} copies)" if count > 1 else "")))
    return findings


def why_it_failed(log: str) -> str:
    return "\n".join(map(str, explain_log(log))) or "\n".join(line[:400] for line, _ in folded(log[-20000:])[-8:])
