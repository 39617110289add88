"""A server as an address to call, with the key and the proxy that go with it."""

import os
import re
import threading
import urllib.request
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import httpx

from ..inputs import InputError
from ..masking import Redactor
from ..setups.table import Engine


@dataclass
class Server:
    url: str
    owned: bool = False  # the kit started it, so nobody else is using it
    api_key: str | None = field(default=None, repr=False)
    key_variable: str = field(default="BATCHLENS_API_KEY", repr=False)
    log: Callable[[], str] = field(default=str, repr=False)
    exited: Callable[[], bool] = field(default=bool, repr=False)
    launch_seconds: float = 0
    environment: dict[str, str] = field(default_factory=dict, repr=False)
    stop: threading.Event = field(default_factory=threading.Event, repr=False)

    def __post_init__(self) -> None:
        address = _http_url(self.url)
        if address is None:
            raise InputError(f"{Redactor().text(self.url)!r} is not a URL such as http://127.0.0.1:8000")
        root = re.sub(r"(/v1(/chat/completions|/completions|/models)?)?/?$", "", address.path, count=1)
        self._root = address.copy_with(path=root or "/")
        self.on_loopback = bool(re.fullmatch(r"localhost|127(\.\d+){3}|::1|0\.0\.0\.0", address.host))
        self.proxy = None if self.on_loopback else _proxy_for(address)
        self.api_key = self.api_key or _key_for(address, self.key_variable)
        self.headers = {"Authorization": f"Bearer {self.api_key.strip()}"} if self.api_key else {}

    def address(self, path: str) -> httpx.URL:
        path, _, query = path.partition("?")
        address = self._root.copy_with(path=self._root.path.rstrip("/") + path)
        return address.copy_merge_params(query) if query else address

    def call(self, path: str, body: dict[str, Any] | None = None, timeout: float = 10) -> httpx.Response | None:
        """A side request, whose failure is an answer too."""
        try:
            return self._request(path, body, timeout)
        except httpx.HTTPError:
            return None

    def refuses_connections(self) -> bool:
        """Whether nothing listens there. A server that hangs, or answers with errors, still does."""
        try:
            self._request("/health", None, timeout=2)
        except httpx.HTTPError as problem:
            return isinstance(problem, httpx.ConnectError)
        return False

    def ready(self, engine: Engine) -> bool:
        for path in dict.fromkeys([engine.ready, "/health", "/v1/models"]):
            response = self.call(path)
            if response is None or response.status_code not in (404, 405, 501):
                return response is not None and response.status_code < 500
        return True

    def _request(self, path: str, body: dict[str, Any] | None, timeout: float) -> httpx.Response:
        # Loading certificates takes longer than the whole request.
        verify = self._root.scheme == "https"
        transport = httpx.HTTPTransport(verify=verify, proxy=self.proxy)
        with httpx.Client(transport=transport, headers=self.headers, timeout=timeout) as client:
            return client.request("GET" if body is None else "POST", self.address(path), json=body)


def _http_url(text: str) -> httpx.URL | None:
    """The URL that a text names, if it names one. A bare host:port means HTTP."""
    try:
        url = httpx.URL(text if "://" in text else f"http://{text}")
    except httpx.InvalidURL:
        return None
    if url.scheme in ("http", "https") and url.host and 0 <= (url.port or 0) <= 65535:
        return url
    return None


def _key_for(address: httpx.URL, variable: str) -> str | None:
    if key := os.environ.get(variable):
        return key
    # This key was set for another program, and for one service. Another port or plain HTTP is another listener.
    home = _http_url(os.environ.get("OPENAI_BASE_URL", ""))
    if home and (home.scheme, home.host, home.port) == (address.scheme, address.host, address.port):
        return os.environ.get("OPENAI_API_KEY")
    return None


def _proxy_for(address: httpx.URL) -> str | None:
    given = urllib.request.getproxies().get(address.scheme)
    if not given or urllib.request.proxy_bypass(address.host):
        return None
    proxy = _http_url(given)
    if proxy is None:
        # Its value may hold a password, so it is not shown.
        raise InputError(
            f"{address.scheme}_proxy must be an HTTP proxy, such as http://proxy:3128; "
            f"mend it, or add {address.host} to no_proxy"
        )
    return str(proxy)
