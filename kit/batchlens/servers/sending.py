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

from ..records import Output
from .launch import Server, Stopped
from .wire import Reader, error_message

Request = tuple[dict[str, Any], Output]
_BYTES_A_TOKEN, _SPARE_TOKENS = 4000, 1000
_TRICKLE = 30  # times the patience: the most that one request may take


class _Burst:
    def __init__(self, server: Server, path: str, patience: float) -> None:
        self.server, self.url, self.patience = server, server.address(path), patience
        self.progress = time.monotonic()
        self.cancelled = False

    async def run(self, requests: Sequence[Request], concurrency: int) -> None:
        # httpx's own pool caps concurrency at 100 and slows down sharply below that. Without keep-alive,
        # a connection that the server closed while idle cannot pass for a failure.
        limits = httpx.Limits(max_connections=None, keepalive_expiry=0)
        proxy = httpx.Proxy(self.server.proxy) if self.server.proxy else None
        transport = AiohttpTransport(verify=self.url.scheme == "https", limits=limits, proxy=proxy)
        async with httpx.AsyncClient(transport=transport, headers=self.server.headers, timeout=None) as client:
            # Built beforehand, so that the first N leave together.
            queue = iter([(client.build_request("POST", self.url, json=body), output) for body, output in requests])

            async def worker() -> None:
                for request, output in queue:
                    await self.exchange(client, request, output)

            workers = asyncio.gather(*(worker() for _ in range(concurrency)))
            self.progress = time.monotonic()
            while not (await asyncio.wait([workers], timeout=0.1))[0]:
                if self.cancelled or self.server.stop.is_set() or time.monotonic() - self.progress > self.patience:
                    workers.cancel()
            with suppress(asyncio.CancelledError):
                workers.result()

    async def exchange(self, client: httpx.AsyncClient, request: httpx.Request, output: Output) -> None:
        reader, response = Reader(output), None
        output.started = time.time()
        try:
            async with asyncio.timeout(self.patience * _TRICKLE):
                response = await client.send(request, stream=True)
                if response.status_code == 200:
                    await self.read(response, reader, output)
                else:
                    body = await anext(response.aiter_bytes(8192), b"")
                    output.error = f"HTTP {response.status_code}: {error_message(body)}"
                    if response.status_code == 401:
                        output.error += " (set BATCHLENS_API_KEY to the server's key)"
        except (httpx.HTTPError, OSError) as problem:
            if isinstance(problem, TimeoutError):
                output.failure, output.error = "hang", f"unfinished after {self.patience * _TRICKLE:.0f} s"
            else:
                # aiohttp appends its parser's own status 400, which reads as the server's.
                detail = str(problem).partition(": <")[0] or type(problem).__name__
                output.error = output.error or f"the connection failed: {detail}"
        except asyncio.CancelledError:
            if not output.finish_reason and not output.error:
                output.failure, output.error = "hang", f"no token from the server for {self.patience:.0f} s"
            raise
        finally:
            output.ended, self.progress = time.time(), time.monotonic()
            reader.close()
            if response is not None:
                await response.aclose()

    async def read(self, response: httpx.Response, reader: Reader, output: Output) -> None:
        allowed, size, pieces = 4 * (output.max_tokens or 0) + _SPARE_TOKENS, 0, 0
        async for data in response.aiter_bytes():
            reader.feed(data)
            size += len(data)
            if reader.pieces > pieces:  # pings are not progress
                pieces, self.progress = reader.pieces, time.monotonic()
                output.first_token = output.first_token or time.time()
            if reader.done or output.error:
                return
            if pieces > allowed or size > allowed * _BYTES_A_TOKEN:
                output.failure, output.error = "never stops", f"still streaming far past max_tokens {output.max_tokens}"
                return


def send(server: Server, path: str, requests: Sequence[Request], concurrency: int, patience: float) -> list[Output]:
    """Fill each request's output, and return those that were sent: a hang ends the burst."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if 0 <= soft < concurrency + 200:
        resource.setrlimit(
            resource.RLIMIT_NOFILE, (concurrency + 200 if hard < 0 else min(concurrency + 200, hard), hard)
        )
    burst = _Burst(server, path, patience)
    # A thread of its own, because a kernel's thread already runs a loop.
    with ThreadPoolExecutor(1) as thread:
        try:
            thread.submit(lambda: asyncio.run(burst.run(requests, concurrency))).result()
        finally:
            burst.cancelled = True
    if server.stop.is_set():
        raise Stopped
    return [output for _, output in requests if output.started]
