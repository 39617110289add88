"""Keeping up to N requests in flight, each from its send time to its end or hang-up, in bounded time and memory."""

import asyncio
import resource
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from typing import Any

import httpx
from httpx_aiohttp import AiohttpTransport

from ..records import Output, Request
from ..words import Symptom
from .address import Server
from .launch import Stopped
from .protocol import Tick
from .wire import Parser, error_message, path_of

Bodies = Sequence[tuple[Request, dict[str, Any]]]
_BYTES_A_TOKEN, _SPARE_TOKENS, _BYTES_AN_ID = 4000, 1000, 8


class _Burst:
    """Only the whole burst can hang. A request may wait in a queue for as long as others move."""

    def __init__(self, server: Server, patience: float) -> None:
        self.server, self.patience = server, patience
        self.progress = time.monotonic()
        self.abandoned = False
        self.outputs: dict[int, Output] = {}
        self.tokens = 0
        self.in_flight: dict[int, Parser] = {}
        self.moved = asyncio.Event()  # a token has come, or a request has ended

    async def run(self, bodies: Bodies, concurrency: int) -> None:
        # httpx's own pool caps concurrency at 100 and slows down sharply below that. Without keep-alive,
        # a connection that the server closed while idle cannot pass for a failure.
        limits = httpx.Limits(max_connections=None, keepalive_expiry=0)
        proxy = httpx.Proxy(self.server.proxy) if self.server.proxy else None
        transport = AiohttpTransport(verify=self.server.address("").scheme == "https", limits=limits, proxy=proxy)
        async with httpx.AsyncClient(transport=transport, headers=self.server.headers, timeout=None) as client:
            # Built beforehand, so that the first N leave together.
            built = [client.build_request("POST", self.server.address(path_of(r)), json=body) for r, body in bodies]
            sending = asyncio.create_task(self.send_in_order(client, built, bodies, concurrency))
            self.progress = time.monotonic()
            while not (await asyncio.wait([sending], timeout=0.1))[0]:
                hung = self.in_flight and time.monotonic() - self.progress > self.patience
                if hung or self.abandoned or self.server.stop.is_set():
                    sending.cancel()
            with suppress(asyncio.CancelledError):
                sending.result()

    async def send_in_order(
        self, client: httpx.AsyncClient, messages: Sequence[httpx.Request], bodies: Bodies, concurrency: int
    ) -> None:
        began = time.monotonic()
        async with asyncio.TaskGroup() as exchanges:
            for index, (request, _) in enumerate(bodies):
                if request.send_at:
                    await asyncio.sleep(began + request.send_at - time.monotonic())
                while len(self.in_flight) >= concurrency or self.waits_for_a_token(request):
                    self.moved.clear()
                    await self.moved.wait()
                self.in_flight[index], self.progress = Parser(), time.monotonic()
                exchanges.create_task(self.exchange(client, messages[index], request, index))

    def waits_for_a_token(self, request: Request) -> bool:
        if not request.send_at_token or not self.in_flight:
            return False
        return all(parser.tokens < request.send_at_token for parser in self.in_flight.values())

    async def exchange(self, client: httpx.AsyncClient, message: httpx.Request, request: Request, index: int) -> None:
        parser, response, times = self.in_flight[index], None, {"started": time.time()}
        deadline = asyncio.timeout(request.cancel_after)
        try:
            async with deadline:
                response = await client.send(message, stream=True)
                if response.status_code == 200:
                    await self.read(response, parser, request, times)
                else:
                    parser.error = _refusal(response.status_code, await anext(response.aiter_bytes(8192), b""))
        except (httpx.HTTPError, OSError) as problem:  # the deadline's TimeoutError is an OSError
            if deadline.expired():
                parser.hang_up()
            else:
                parser.error = parser.error or _failed_connection(problem)
        except asyncio.CancelledError:
            if not parser.finish_reason and not parser.error:
                parser.failure, parser.error = Symptom.HANG, f"no token from the server for {self.patience:.0f} s"
            raise
        finally:
            self.progress = time.monotonic()
            self.outputs[index] = parser.output(request, ended=time.time(), **times)
            if response is not None:
                await response.aclose()
            del self.in_flight[index]
            self.moved.set()

    async def read(self, response: httpx.Response, parser: Parser, request: Request, times: dict[str, float]) -> None:
        allowed, size, pieces = 4 * (request.max_tokens or 0) + _SPARE_TOKENS, 0, 0
        most_bytes = allowed * _BYTES_A_TOKEN + _BYTES_AN_ID * len(request.prompt or "")
        async for data in response.aiter_bytes():
            had = parser.tokens
            parser.feed(data)
            self.tokens += parser.tokens - had
            size += len(data)
            if parser.pieces > pieces:  # pings are not progress
                pieces, self.progress = parser.pieces, time.monotonic()
                times.setdefault("first_token", time.time())
                self.moved.set()
            if parser.done or parser.error:
                return
            heard_enough = request.cancel_after_tokens is not None and parser.tokens >= request.cancel_after_tokens
            if heard_enough and not parser.finish_reason:
                parser.hang_up()
                return
            if pieces > allowed or size > most_bytes:
                parser.failure = Symptom.NEVER_STOPS
                parser.error = f"still streaming far past max_tokens {request.max_tokens}"
                return


def _failed_connection(problem: Exception) -> str:
    # aiohttp appends its parser's own status 400, which reads as the server's.
    detail = str(problem).partition(": <")[0] or type(problem).__name__
    return f"the connection failed: {detail}"


def _refusal(status: int, body: bytes) -> str:
    advice = " (set BATCHLENS_API_KEY to the server's key)" if status == 401 else ""
    return f"HTTP {status}: {error_message(body)}{advice}"


def send(server: Server, bodies: Bodies, concurrency: int, patience: float, tick: Tick) -> list[Output]:
    """The outputs of the requests that were sent, in their order: a hang ends the burst.

    `tick` is called on the caller's thread, several times a second.
    """
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = concurrency + 200
    if 0 <= soft < wanted:
        resource.setrlimit(resource.RLIMIT_NOFILE, (wanted if hard < 0 else min(wanted, hard), hard))
    burst = _Burst(server, patience)
    # A thread of its own, because a kernel's thread already runs a loop.
    with ThreadPoolExecutor(1) as thread:
        try:
            running = thread.submit(lambda: asyncio.run(burst.run(bodies, concurrency)))
            while not running.done():
                wait([running], timeout=0.25)
                tick(len(burst.outputs), burst.tokens)
            running.result()
        finally:
            burst.abandoned = True
    if server.stop.is_set():
        raise Stopped
    return [burst.outputs[index] for index in sorted(burst.outputs)]
