"""Which key and which proxy a request gets."""

import os

import batchlens as bl
import pytest
from support import MOCK

KEY = "right-key-456"
ELSEWHERE = "http://server.invalid:8000"  # a name that never resolves, so only a proxy can answer for it


@pytest.fixture(autouse=True)
def no_proxies(monkeypatch):
    for name in list(os.environ):
        if name.lower().endswith("_proxy") or name == "OPENAI_BASE_URL":
            monkeypatch.delenv(name)


@pytest.fixture(scope="module")
def guarded():
    """The host and port of a server that wants KEY. It also answers as a proxy."""
    with bl.launch(f"{MOCK} --api-key {KEY}") as server:
        yield server.url.removeprefix("http://")


def failure(url):
    return bl.grid("1:8,2", url=url, progress=False).rows[0]["failure"]


@pytest.mark.parametrize(
    ("base_url", "sent"),
    [
        ("http://server.invalid/v1", True),
        ("http://Server.invalid:80", True),
        ("https://server.invalid/v1", False),
        ("https://server.invalid:80/v1", False),
        ("http://server.invalid:8000/v1", False),
        ("http://other.server.invalid/v1", False),
        ("http://[broken", False),
        (None, False),
    ],
)
def test_openais_key_goes_only_to_its_own_address(base_url, sent, guarded, monkeypatch):
    monkeypatch.setenv("http_proxy", f"http://{guarded}")
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    if base_url:
        monkeypatch.setenv("OPENAI_BASE_URL", base_url)
    assert (failure("http://server.invalid") is None) == sent


def test_a_launched_server_is_not_given_openais_key(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    with bl.launch(MOCK) as server:
        assert server.headers == {}


def test_a_proxy_may_be_written_without_its_scheme(guarded, monkeypatch):
    monkeypatch.setenv("http_proxy", guarded)
    monkeypatch.setenv("BATCHLENS_API_KEY", KEY)
    assert failure(ELSEWHERE) is None


@pytest.mark.parametrize("proxy", ["socks5://me:hunter22@{}", "ftp://{}", "127.0.0.1:port", "127.0.0.1:99999"])
def test_an_unusable_proxy_is_named_but_does_not_matter_on_loopback(proxy, guarded, monkeypatch):
    monkeypatch.setenv("http_proxy", proxy.format(guarded))
    monkeypatch.setenv("BATCHLENS_API_KEY", KEY)
    with pytest.raises(bl.InputError, match="http_proxy must be") as refusal:
        failure(ELSEWHERE)
    assert "hunter22" not in str(refusal.value)
    assert failure(guarded) is None
