"""A capture without keys, fit to store and to show. Until a trial ends it needs its outputs as they came."""

from dataclasses import replace
from typing import Any

from ..masking import Redactor, without_credentials
from ..records import Capture, Label, Output, Reading


def masked(capture: Capture, redactor: Redactor) -> Capture:
    verdict = replace(capture.trial.verdict, detail=redactor.text(capture.trial.verdict.detail))
    outputs = [masked_output(output, redactor) for output in capture.outputs]
    # What the idle server would have written may quote a key in part, from the prompt or from another answer to it.
    pairs = zip(capture.outputs, outputs, strict=True)
    tainted = {raw.key for raw, shown in pairs if (raw.prompt, raw.body) != (shown.prompt, shown.body)}
    labels, readings = [], dict(capture.readings)
    for output, label in zip(capture.outputs, capture.labels, strict=True):
        if output.key in tainted:
            label = replace(label, expected=None)
            if output.id in readings:
                readings[output.id] = wordless(readings[output.id])
        labels.append(_masked_label(label, output, redactor))
    log, effective_config = map(redactor.text, (capture.log, capture.effective_config))
    return Capture(replace(capture.trial, verdict=verdict), outputs, labels, readings, log, effective_config)


def masked_output(output: Output, redactor: Redactor) -> Output:
    changes: dict[str, Any] = {
        "prompt": output.prompt and redactor.prose(output.prompt),
        "fields": output.fields and _prose_in(without_credentials(output.fields), redactor),
        "error": output.error and redactor.text(output.error),
        "failed_check": output.failed_check and redactor.prose(output.failed_check),
        # Tokens would spell out a key.
        "prompt_token_ids": None,
        "token_ids": None,
    }
    if redactor.prose(output.body) != output.body:
        parts = ("text", "reasoning", "refusal", "tool_calls")
        changes |= {part: _prose_in(getattr(output, part), redactor) for part in parts} | {"logprobs": None}
    unchanged = all(getattr(output, name) == value for name, value in changes.items())
    return output if unchanged else replace(output, **changes)


def wordless(reading: Reading) -> Reading:
    return replace(reading, expected=dict.fromkeys(reading.expected, "…"))


def _masked_label(label: Label, output: Output, redactor: Redactor) -> Label:
    if not label.symptom and not output.error:
        return label
    return replace(label, reason=redactor.text(label.reason) if output.error else redactor.prose(label.reason))


def _prose_in(value: Any, redactor: Redactor) -> Any:
    if isinstance(value, dict):
        return {name: _prose_in(item, redactor) for name, item in value.items()}
    if isinstance(value, list):
        return [_prose_in(item, redactor) for item in value]
    return redactor.prose(value) if isinstance(value, str) else value
