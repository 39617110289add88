"""A server over HTTP, as a trial sees it."""

import hashlib
import re
import secrets
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from ..records import TIMING, Output, Reading, Request, Traits
from ..setups.table import Engine, alternatives, known_engines
from ..words import Extent, Symptom, Way
from .address import Server
from .batch_size import wait_until_idle, watching_batches
from .dialects import Line, readers
from .launch import Stopped
from .protocol import Answers, DiedReading, Launch, Reader, ScriptRun, Tick
from .scripts import run_script
from .sending import send
from .traits import adapters_among, read_traits, text_at
from .wire import json_of

READING_SECONDS = 300.0
_REFUSED = re.compile(r"HTTP (400|422|501)|logprob")
_OWN_POLLS = re.compile(r"(?m)^.*\bGET /(?:metrics|health)\b.* 200\b.*\n")
_IDS = {"return_token_ids": True}
_SALTS = ("cache_salt", "cache_prompt")  # they keep solo runs and re-reads out of the prefix cache that a burst wrote
_NO_TIMING: dict[str, Any] = dict.fromkeys(TIMING)
_BUSY_SECONDS = 2.0  # a dead server turns a call down sooner than this


class _Ticker:
    """Passes progress on about once a second, however short or long the requests are."""

    def __init__(self) -> None:
        self._ticked = time.monotonic()

    def following(self, earlier: Sequence[Output], tick: Tick | None) -> Tick:
        """A tick that counts on from the outputs which have ended already."""

        def paced(ended: int, tokens: int) -> None:
            if tick and time.monotonic() - self._ticked >= 1:
                self._ticked = time.monotonic()
                tick(len(earlier) + ended, sum(output.tokens for output in earlier) + tokens)

        return paced


@dataclass(frozen=True)
class _Lacking:
    """A referee's reader. Without an adapter, it would find every answer of that adapter wrong."""

    reader: Reader
    adapters: frozenset[str]

    @property
    def way(self) -> Way:
        return self.reader.way

    def read(self, output: Output, extent: Extent, fork: int | None = None) -> Reading | None:
        if str((output.fields or {}).get("model")) in self.adapters:
            return None
        return self.reader.read(output, extent, fork)


class Client:
    def __init__(
        self,
        server: Server,
        engine: Engine,
        setup_text: str = "",
        logprobs: bool | None = None,
        timeout: float | None = None,
        referee: Client | None = None,
        is_referee: bool = False,
    ) -> None:
        self._server, self._timeout, self._referee = server, timeout, referee
        self._is_referee, self.requests = is_referee, 0
        models = [model for model in self._get("/v1/models").get("data") or [] if isinstance(model, dict)]
        owner = str(models[0].get("owned_by")) if models else None
        guessed = (known for known in known_engines().values() if owner and known.owned_by == owner)
        self.engine = engine if engine.programs else next(guessed, engine)
        # Among several models that a server merely offers, it must choose, or the user.
        bases = [model for model in models if not model.get("parent")]
        named = bases and self.engine.lists_its_model and (len(bases) == 1 or self.engine.owned_by)
        self._model = {"model": bases[0].get("id")} if named else {}
        self._models, self._adapters = models, adapters_among(models, self.engine)
        self._listed = [*(model.get("id") for model in bases), *self._adapters]
        self._version, self._effective_config = self._read_version(), self._read_effective_config()
        setup_text += f"\n{self._effective_config or ''}"  # a wrapper may hide the config from the command
        self._logprobs = self._logprobs_are_safe(setup_text) if logprobs is None else logprobs
        self._scores = self._logprobs and ("prompt_logprobs" in self.engine.solo_fields or self.engine.name == "sglang")
        self._offers = self._solo_offers()
        self._offer_worked = self._gives_ids = False
        self._setup_text, self._ticker = setup_text, _Ticker()

    def _logprobs_are_safe(self, setup_text: str) -> bool:
        unsafe = self.engine.logprobs_unsafe
        risky = unsafe and (not self._server.owned or re.search(unsafe, setup_text, re.IGNORECASE))
        return not risky and (self._server.owned or self._server.on_loopback or self._is_referee)

    def _solo_offers(self) -> list[tuple[int, dict[str, Any]]]:
        """How many rivals a solo run asks for, and what else. From most to least, for servers that refuse some."""
        extras: list[dict[str, Any]] = [{}]
        salts = {"cache_salt": secrets.token_hex(8), "cache_prompt": False}
        if salt := {name: salts[name] for name in _SALTS if name in self.engine.solo_fields}:
            extras.insert(0, salt)
        if self._scores and "prompt_logprobs" in self.engine.solo_fields:
            extras.insert(0, extras[0] | _IDS)
        return [(rivals, extra) for rivals in ((10, 5, 0) if self._logprobs else (0,)) for extra in extras]

    def traits(self) -> Traits:
        return read_traits(self._server, self.engine, self._models, self._setup_text)

    def send(
        self,
        requests: Sequence[Request],
        concurrency: int,
        patience: float,
        apart: bool = False,
        tick: Tick | None = None,
    ) -> Answers:
        if concurrency == 1:
            outputs: list[Output] = []
            while len(outputs) < len(requests) and not any(output.failure for output in outputs[-1:]):
                at_once = replace(requests[len(outputs)], **_NO_TIMING)
                outputs.append(self._solo(at_once, patience, self._ticker.following(outputs, tick)))
            return Answers(outputs, 1)
        # A burst keeps to the user's own code path, so it asks for no logprobs.
        fields: dict[str, Any] = dict(_IDS) if self._gives_ids else {}
        # Nor does it get cache_prompt, which would switch off the cache that may be at fault.
        if apart and requests and (salt := self._salt().get("cache_salt")):
            load = f"{salt} {concurrency} {requests[0].shape}"
            fields["cache_salt"] = hashlib.sha256(load.encode()).hexdigest()[:16]
        with watching_batches(self._server, self.engine) as largest_batch:
            outputs = self._send(requests, concurrency, fields, patience, self._ticker.following([], tick))
        if any(output.cancelled for output in outputs):
            wait_until_idle(self._server, self.engine)
        return Answers(outputs, largest_batch(outputs))

    def _solo(self, request: Request, patience: float, tick: Tick) -> Output:
        offers = list(self._offers)
        rivals, extra = offers[0]
        if self._offer_worked and rivals:
            offers.append((0, extra))  # for this request alone: llama.cpp refuses logprobs with streamed tools
        for offer in offers:
            rivals, extra = offer
            [output] = self._send([request], 1, _asking_for(rivals, request) | extra, patience, tick)
            if output.failure is Symptom.CRASH and rivals and not self._offer_worked:
                raise DiedReading  # asking for logprobs can crash a server, and nothing shows that it did not
            if not output.error and not self._offer_worked:
                self._offers, self._offer_worked = [offer], True
            self._gives_ids |= not output.error and bool(output.token_ids)
            if output.failure or not _REFUSED.search(output.error or ""):
                break
        return output

    def _send(
        self, requests: Sequence[Request], concurrency: int, fields: dict[str, Any], patience: float, tick: Tick
    ) -> list[Output]:
        warming = 0 if self.requests else self._server.launch_seconds
        bodies = [(request, self._model | request.payload() | fields) for request in requests]
        outputs = send(self._server, bodies, concurrency, self._timeout or patience + warming, tick)
        self.requests += len(outputs)
        if any(map(_cut_off, outputs)) and self._crashed():
            return [_died(output) if _cut_off(output) else output for output in outputs]
        return outputs

    def _crashed(self) -> bool:
        server = self._server
        time.sleep(0.3)  # a dying server may still hold its socket
        for _ in range(4):
            asked = time.monotonic()
            up = server.ready(self.engine) if self.engine.programs else server.call("/health") is not None
            if server.exited() or up:
                return server.exited()
            if time.monotonic() - asked > _BUSY_SECONDS:  # a long prefill can hold up a health check, and fail it
                return server.refuses_connections() or server.exited()
            time.sleep(0.5)
        return True

    def readers(self) -> list[Reader]:
        line = Line(self._post, self._model_for, partial(_asking_for, self._offers[0][0]), self._salt())
        return list(readers(line, self.engine.name, self._scores))

    def referees(self) -> list[Reader]:
        if not self._referee:
            return []
        lacking = frozenset(self._adapters) - frozenset(self._referee._adapters)
        return [_Lacking(reader, lacking) for reader in self._referee.readers()]

    def _model_for(self, request: Request) -> dict[str, Any]:
        """A referee may know the same model by another name."""
        own = (request.fields or {}).get("model")
        unknown_here = self._is_referee and self._model and own not in self._listed
        return {"model": own} if own and not unknown_here else self._model

    def _salt(self) -> dict[str, Any]:
        return {name: value for name, value in self._offers[0][1].items() if name in _SALTS}

    def _post(self, path: str, body: dict[str, Any]) -> bytes | None:
        if self._server.stop.is_set():
            raise Stopped
        response = self._server.call(path, body, timeout=max(self._timeout or 0, READING_SECONDS))
        self.requests += 1
        # Some servers hang up on a path that they do not know.
        if (response is None or response.status_code == 500) and self._crashed():
            raise DiedReading
        return response.content if response and response.is_success else None

    def reset_cache(self) -> str | None:
        if not (self.engine.reset_cache and self._server.owned):
            return None
        response = self._server.call(self.engine.reset_cache, {})
        if response is None or response.is_success:
            return None
        needs = "".join(f"; it needs {name}={value}" for name, value in self.engine.launch_env.items())
        return f"{self.engine.reset_cache} answered {response.status_code}, so the cache was not emptied{needs}"

    def run_script(self, source: str, beat: Callable[[], None]) -> ScriptRun:
        run = run_script(source, self._server, self._referee._server if self._referee else None, beat)
        self.requests += run.requests
        return run

    def launch(self) -> Launch:
        server = self._server
        engine = f"{self.engine.name} {self._version or self.engine.version or ''}".strip()
        environment = {"engine": engine, **server.environment}
        log = _OWN_POLLS.sub("", server.log())
        return Launch(server.launch_seconds, self.requests, self._version, self._effective_config, environment, log)

    def _read_version(self) -> str | None:
        place = self.engine.version_at
        return str(self._get(place["path"]).get(place["key"], "")) or None if place else None

    def _read_effective_config(self) -> str | None:
        place = self.engine.effective or {}
        if answered := text_at(self._server, place.get("path", [])):
            return answered
        for opening in alternatives(place.get("log", [])):
            # An engine may print it over several lines.
            if shown := re.search(re.escape(opening) + r".*(?:\n.*=.*){0,3}", self._server.log()):
                return shown[0]
        return None

    def _get(self, paths: str | list[str]) -> dict[str, Any]:
        return json_of(text_at(self._server, paths).encode())


def _asking_for(rivals: int, request: Request) -> dict[str, Any]:
    if not rivals:
        return {}
    return {"logprobs": True, "top_logprobs": rivals} if request.endpoint == "chat" else {"logprobs": rivals}


def _cut_off(output: Output) -> bool:
    return bool(output.error) and not str(output.error).startswith("HTTP 4")


def _died(output: Output) -> Output:
    return replace(output, failure=Symptom.CRASH, error=f"the server died: {output.error}")
