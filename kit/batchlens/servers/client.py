"""One server as a trial sees it: solo runs, bursts, and what the engine says of itself."""

import re
import secrets
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from ..masking import Redactor
from ..records import Output
from ..setups.table import Engine, known_engines
from ..traffic.prompts import Prompt
from ..traffic.workload import Workload
from .launch import Server
from .sending import send

FIRST_PATIENCE, MIN_PATIENCE = 300.0, 60.0
_REFUSED = re.compile(r"HTTP (400|422|501)|logprob")


class Client:
    def __init__(
        self,
        server: Server,
        workload: Workload,
        engine: Engine,
        redactor: Redactor,
        setup_text: str = "",
        logprobs: bool | None = None,
        timeout: float | None = None,
    ) -> None:
        self.server, self.workload, self.redactor, self.timeout = server, workload, redactor, timeout
        self.requests = 0
        self.dead = False
        self.timed: list[Output] = []  # solo runs, which show how long a healthy wait is
        models = [model for model in self._json("/v1/models").get("data") or [] if isinstance(model, dict)]
        owner = str(models[0].get("owned_by")) if models else None
        guessed = (known for known in known_engines().values() if owner and known.owned_by == owner)
        self.engine = engine if engine.programs else next(guessed, engine)
        # Among several models that a server merely offers, it must choose, or the user.
        named = models and self.engine.lists_its_model and (len(models) == 1 or self.engine.owned_by)
        self._model = {"model": models[0].get("id")} if named else {}
        if logprobs is None:
            unsafe = self.engine.logprobs_unsafe
            risky = unsafe and (not server.owned or re.search(unsafe, setup_text, re.IGNORECASE))
            logprobs = not risky and (server.owned or server.on_loopback)
        self._scoring = logprobs and "prompt_logprobs" in self.engine.solo_fields and workload.endpoint == "chat"
        self._solo_fields = self._ladder(logprobs)

    def _ladder(self, logprobs: bool) -> list[dict[str, Any]]:
        """Extra fields for solo runs, from most to least, for servers that refuse some."""
        chat = self.workload.endpoint == "chat"
        asks = [{"logprobs": True, "top_logprobs": n} if chat else {"logprobs": n} for n in (10, 5) if logprobs] + [{}]
        # A salt keeps solo runs and bursts out of each other's prefix cache.
        salted = [asks[0] | {"cache_salt": secrets.token_hex(8)}] if "cache_salt" in self.engine.solo_fields else []
        return [*salted, *asks]

    def solo(self, prompt: Prompt, max_tokens: int) -> Output:
        for rung, fields in enumerate(self._solo_fields):
            [output] = self._send([prompt], 1, max_tokens, fields)
            if not output.error:
                self._solo_fields = self._solo_fields[rung : rung + 1]
                self.timed.append(output)
            if output.failure or not _REFUSED.search(output.error or ""):
                break
        return output

    def burst(
        self, prompts: Sequence[Prompt], concurrency: int, max_tokens: int, apart: bool = False
    ) -> tuple[list[Output], int]:
        """The outputs, and the largest batch that the server really ran: 0 if nothing shows it.

        A burst that is kept `apart` shares no cached prefix with other concurrencies, where the server allows.
        """
        salt = self._solo_fields[0].get("cache_salt") if apart else None
        logged = len(self._logged_batches())
        with self._gauge() as readings:
            outputs = self._send(
                prompts, concurrency, max_tokens, {"cache_salt": f"{salt}{concurrency}"} if salt else {}
            )
        return outputs, max(self._logged_batches()[logged:], default=0) or max([decoded_together(outputs), *readings])

    def score(self, prompt: Prompt, output: Output, at: int) -> None:
        """Have the idle server rate an output's tokens after a character, where it can."""
        if not self._scoring or output.body != output.text or len(output.text) - at < 20:
            return
        body: dict[str, Any] = self._model | self.workload.body(prompt, 1) | {"stream": False, "prompt_logprobs": 1}
        body["messages"] = [*body["messages"], {"role": "assistant", "content": output.text}]
        body |= {"continue_final_message": True, "add_generation_prompt": False, "stream_options": None}
        self.requests += 1
        places = self._json(self.workload.path, body).get("prompt_logprobs")
        self._scoring, remaining, scores = bool(places), len(output.text.rstrip()) - at, []
        for place in reversed(places or []):
            tokens = list((place or {}).values())  # the text's own token comes first
            if not tokens or (remaining := remaining - len(tokens[0].get("decoded_token") or "")) <= 0:
                break
            scores.append(round(max(token["logprob"] for token in tokens) - tokens[0]["logprob"], 3))
        output.scores = scores[::-1] or None

    def reset_cache(self) -> None:
        if self.engine.reset_cache and self.server.owned:
            self.server.call(self.engine.reset_cache, {})

    def version(self) -> str | None:
        place = self.engine.version_at
        return str(self._json(place["path"]).get(place["key"], "")) or None if place else None

    def effective_config(self) -> str | None:
        place = self.engine.effective or {}
        if "path" in place:
            response = self.server.call(place["path"])
            return response.text if response and response.is_success else None
        # An engine may print it over several lines.
        shown = re.search(re.escape(place["log"]) + r".*(?:\n.*=.*){0,3}", self.server.log()) if place else None
        return shown[0] if shown else None

    def _send(
        self, prompts: Sequence[Prompt], concurrency: int, max_tokens: int, fields: dict[str, Any]
    ) -> list[Output]:
        requests = []
        for prompt in prompts:
            body = self._model | self.workload.body(prompt, max_tokens) | fields
            output = Output(prompt=prompt.text, concurrency=concurrency, max_tokens=max_tokens)
            output.marker, output.answer = prompt.marker, prompt.answer
            output.temperature, output.ignore_eos = body.get("temperature", 1), bool(body.get("ignore_eos"))
            requests.append((body, output))
        outputs = send(self.server, self.workload.path, requests, concurrency, self._patience(prompts[:concurrency]))
        self.requests += len(outputs)
        failed = [output for output in outputs if output.error and not output.error.startswith("HTTP 4")]
        if failed and self._crashed():
            for output in failed:
                output.failure, output.error = "crash", f"the server died: {output.error}"
        self.dead = any(output.failure for output in outputs)
        for output in outputs:
            self._finish(output)
        return outputs

    def _finish(self, output: Output) -> None:
        if self.workload.check and not output.error and output.max_tokens == self.workload.max_tokens:
            output.failed_check = failed_check(self.workload.check, output)
        self.redactor.mask(output)

    def _patience(self, first: Sequence[Prompt]) -> float:
        """How long no request at all may make progress before it is a hang: far longer than any healthy wait."""
        if self.timeout or not self.timed:
            return self.timeout or FIRST_PATIENCE
        waits = [
            ((solo.first_token or solo.ended or 0) - (solo.started or 0)) / len(solo.prompt or " ")
            for solo in self.timed
        ]
        warming = 0 if self.requests else self.server.launch_seconds
        return MIN_PATIENCE + warming + 3 * min(waits[-8:]) * sum(len(prompt.text) for prompt in first)

    def _crashed(self) -> bool:
        def down() -> bool:
            return not self.server.ready(self.engine) if self.engine.programs else self.server.call("/health") is None

        time.sleep(0.3)  # a dying server may still hold its socket
        for _ in range(4):
            if self.server.exited() or not down():
                return self.server.exited()
            time.sleep(0.5)
        return True

    def _json(self, path: str, body: dict[str, Any] | None = None) -> dict[str, Any]:
        response = self.server.call(path, body, timeout=FIRST_PATIENCE if body else 30)
        try:
            return dict(response.json()) if response and response.is_success else {}
        except (ValueError, TypeError):
            return {}

    def _logged_batches(self) -> list[int]:
        return list(map(int, re.findall(self.engine.batch_log, self.server.log()))) if self.engine.batch_log else []

    @contextmanager
    def _gauge(self) -> Iterator[list[int]]:
        readings, over = [0], threading.Event()

        def watch() -> None:
            while not over.wait(0.25) and (response := self.server.call("/metrics")) and response.is_success:
                values = re.findall(rf"(?m)^{self.engine.batch_metric}(?:\{{.*\}})? ([\d.]+)", response.text)
                readings.extend(int(float(value)) for value in values)

        if self.engine.batch_metric:
            threading.Thread(target=watch, daemon=True).start()
        try:
            yield readings
        finally:
            over.set()


def failed_check(check: Any, output: Output) -> str | None:
    try:
        result = check(output.prompt or "", output.text)
    except (AssertionError, ValueError, KeyError, IndexError) as problem:  # what a parser raises on garbage
        result = f"{type(problem).__name__}: {problem}"
    if isinstance(result, str):
        return result or None
    return None if result is None or result else f"it fails {getattr(check, '__name__', 'the check')}"


def most_at_once(spans: Sequence[tuple[float, float]]) -> int:
    level = peak = 0
    for _, step in sorted([(start, 1) for start, _ in spans] + [(end, -1) for _, end in spans]):
        level += step
        peak = max(peak, level)
    return peak


def decoded_together(outputs: Sequence[Output]) -> int:
    """How many streams gave tokens at the same time; 0 if they were too brief to tell."""
    spans = [(o.first_token, o.ended) for o in outputs if o.first_token and o.ended and o.ended - o.first_token > 0.03]
    if len(spans) < max(2, len(outputs) / 2):
        return 0
    # One stream's tail can meet the next one's head by jitter alone.
    middles = [(start + (end - start) / 4, end - (end - start) / 4) for start, end in spans]
    return 1 if most_at_once(middles) == 1 else most_at_once(spans)
