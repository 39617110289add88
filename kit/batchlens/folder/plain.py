"""The plain format: JSON Lines, with one output and its reading on a line. docs/judge.md lists its keys."""

import json
from collections.abc import Iterable, Iterator, Mapping
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ValidationError, model_validator

from ..inputs import InputError
from ..records import Output, Reading
from ..servers.wire import error_message, logprob_entries
from ..words import Symptom, Way

Line = tuple[Output, Reading | None]
_BLANK = vars(Output())
_NOT_KEPT = ("prompt_token_ids", "token_ids")  # they are long, and would spell out a key that is masked in the text


def _in_openais_shape(convert: Any) -> BeforeValidator:
    def converted(value: Any) -> Any:
        try:
            return convert(value) or None
        except TypeError, KeyError, AttributeError, ValueError:
            raise ValueError("is not in OpenAI's shape") from None

    return BeforeValidator(converted)


class _Reading(BaseModel):
    way: Way
    starts: list[int] = []
    leads: list[float] = []
    expected: dict[int, str] = {}
    share: float = 1.0
    from_start: bool = True
    to_end: bool = True
    length: int | None = None

    @model_validator(mode="after")
    def _has_a_start_for_each_lead(self) -> _Reading:
        if len(self.starts) != len(self.leads):
            raise ValueError("needs as many starts as leads")
        return self


class _Line(BaseModel):
    text: str = ""
    prompt: str | None = None
    prompt_id: str | None = None
    endpoint: str = "chat"
    fields: dict[str, Any] | None = None
    max_tokens: int | None = None
    temperature: float | None = None
    ignore_eos: bool = False
    marker: str | None = None
    answer: str | None = None
    send_at: float | None = None
    send_at_token: int | None = None
    cancel_after: float | None = None
    cancel_after_tokens: int | None = None
    shape: str = "plain"
    added: str | None = None
    concurrency: int | None = None
    burst: int | str | None = None
    after_load: bool = False
    reasoning: str = ""
    refusal: str = ""
    tool_calls: Annotated[Any, _in_openais_shape(lambda calls: [dict(c.get("function", c)) for c in calls])] = None
    finish_reason: str | None = None
    error: Annotated[Any, BeforeValidator(lambda e: error_message(json.dumps(e).encode()) if e else None)] = None
    failure: Symptom | None = None
    failed_check: str | None = None
    logprobs: Annotated[Any, _in_openais_shape(logprob_entries)] = None
    usage: dict[str, Any] | None = None
    batched: int = 0
    started: float | None = None
    first_token: float | None = None
    ended: float | None = None
    reading: _Reading | None = None


def read_line(record: Mapping[str, Any], id: int, place: str) -> Line:
    if "text" not in record and not record.get("error"):
        raise InputError(f"{place}: `text` is missing; the keys are {', '.join(record) or 'none'}")
    try:
        line = _Line.model_validate({key: value for key, value in record.items() if value is not None})
    except ValidationError as problem:
        raise InputError(f"{place}: {_explained(problem)}") from None
    if "finish_reason" in record and (line.finish_reason or not line.error):
        line.finish_reason = (line.finish_reason or "").strip().lower()
    values = vars(line)
    reading = values.pop("reading")
    return Output(id=id, **values), reading and Reading(**vars(reading))


def _explained(problem: ValidationError) -> str:
    error = problem.errors()[0]
    if error["type"] == "value_error":
        return f"`{error['loc'][0]}` {error['ctx']['error']}"
    return f"`{error['loc'][0]}` cannot be {str(error['input'])[:60]!r}"


def written_lines(outputs: Iterable[Output], readings: Mapping[int, Reading]) -> Iterator[str]:
    for output in outputs:
        line = {key: value for key, value in vars(output).items() if value != _BLANK[key] and key not in _NOT_KEPT}
        line["text"] = output.text
        if reading := readings.get(output.id):
            line["reading"] = vars(reading)
        yield json.dumps(line) + "\n"
