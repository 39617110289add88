"""Keeping N requests in flight, in bounded time and memory."""

import asyncio
import resource
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any

import httpx
from httpx_aiohttp import AiohttpTransport

from ..records import Output, Request
from ..words import Symptom
from .address import Server
from .launch import Stopped
from .wire import Parser, error_message, path_of

Bodies = Sequence[tuple[Request, dict[str, Any]]]
_BYTES_A_TOKEN, _SPARE_TOKENS, _BYTES_AN_ID = 4000, 1000, 8


class _Burst:
    """Only the whole burst can hang. A request may wait in a queue for as long as others move."""

    def __init__(self, server: Server, patience: float) -> None:
        self.server, self.patience = server, patience
        self.progress = time.monotonic()
        self.cancelled = False
        self.outputs: dict[int, Output] = {}

    async def run(self, bodies: Bodies, concurrency: int) -> None:
        # httpx's own pool caps concurrency at 100 and slows down sharply below that. Without keep-alive,
        # a connection that the server closed while idle cannot pass for a failure.
        limits = httpx.Limits(max_connections=None, keepalive_expiry=0)
        proxy = httpx.Proxy(self.server.proxy) if self.server.proxy else None
        transport = AiohttpTransport(verify=self.server.address("").scheme == "https", limits=limits, proxy=proxy)
        async with httpx.AsyncClient(transport=transport, headers=self.server.headers, timeout=None) as client:
            # Built beforehand, so that the first N leave together.
            built = [client.build_request("POST", self.server.address(path_of(r)), json=body) for r, body in bodies]
            queue = iter(enumerate(built))

            async def worker() -> None:
                for index, message in queue:
                    await self.exchange(client, message, bodies[index][0], index)

            workers = asyncio.gather(*(worker() for _ in range(concurrency)))
            self.progress = time.monotonic()
            while not (await asyncio.wait([workers], timeout=0.1))[0]:
                if self.cancelled or self.server.stop.is_set() or time.monotonic() - self.progress > self.patience:
                    workers.cancel()
            with suppress(asyncio.CancelledError):
                workers.result()

    async def exchange(self, client: httpx.AsyncClient, message: httpx.Request, request: Request, index: int) -> None:
        parser, response, times = Parser(), None, {"started": time.time()}
        try:
            response = await client.send(message, stream=True)
            if response.status_code == 200:
                await self.read(response, parser, request, times)
            else:
                parser.error = _refusal(response.status_code, await anext(response.aiter_bytes(8192), b""))
        except (httpx.HTTPError, OSError) as problem:
            # aiohttp appends its parser's own status 400, which reads as the server's.
            detail = str(problem).partition(": <")[0] or type(problem).__name__
            parser.error = parser.error or f"the connection failed: {detail}"
        except asyncio.CancelledError:
            if not parser.finish_reason and not parser.error:
                parser.failure, parser.error = Symptom.HANG, f"no token from the server for {self.patience:.0f} s"
            raise
        finally:
            self.progress = time.monotonic()
            self.outputs[index] = parser.output(request, ended=time.time(), **times)
            if response is not None:
                await response.aclose()

    async def read(self, response: httpx.Response, parser: Parser, request: Request, times: dict[str, float]) -> None:
        allowed, size, pieces = 4 * (request.max_tokens or 0) + _SPARE_TOKENS, 0, 0
        most_bytes = allowed * _BYTES_A_TOKEN + _BYTES_AN_ID * len(request.prompt or "")
        async for data in response.aiter_bytes():
            parser.feed(data)
            size += len(data)
            if parser.pieces > pieces:  # pings are not progress
                pieces, self.progress = parser.pieces, time.monotonic()
                times.setdefault("first_token", time.time())
            if parser.done or parser.error:
                return
            if pieces > allowed or size > most_bytes:
                parser.failure = Symptom.NEVER_STOPS
                parser.error = f"still streaming far past max_tokens {request.max_tokens}"
                return


def _refusal(status: int, body: bytes) -> str:
    advice = " (set BATCHLENS_API_KEY to the server's key)" if status == 401 else ""
    return f"HTTP {status}: {error_message(body)}{advice}"


def send(server: Server, bodies: Bodies, concurrency: int, patience: float) -> list[Output]:
    """The outputs of the requests that were sent, in their order: a hang ends the burst."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = concurrency + 200
    if 0 <= soft < wanted:
        resource.setrlimit(resource.RLIMIT_NOFILE, (wanted if hard < 0 else min(wanted, hard), hard))
    burst = _Burst(server, patience)
    # A thread of its own, because a kernel's thread already runs a loop.
    with ThreadPoolExecutor(1) as thread:
        try:
            thread.submit(lambda: asyncio.run(burst.run(bodies, concurrency))).result()
        finally:
            burst.cancelled = True
    if server.stop.is_set():
        raise Stopped
    return [burst.outputs[index] for index in sorted(burst.outputs)]
