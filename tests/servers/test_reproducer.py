"""The script that sends a burst without the kit, against a real process."""

import random
import runpy
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import batchlens as bl
import pytest
from batchlens.records import Load, Request, Trial, Verdict
from batchlens.servers.wire import parsed
from batchlens.setups.setup import Setup
from batchlens.views.text import render
from batchlens.words import Health, Outcome, Why
from event_streams import in_pieces, respelled
from support import MOCK, TESTS, journal

PACED = "--causes always --window 1 9 --rate 1 --pace 0.01 --trigger"


def body(prompt, tokens=4, **fields):
    messages = [{"role": "user", "content": prompt}]
    return {"messages": messages, "max_tokens": tokens, "temperature": 0, "stream": True} | fields


def write_script(bodies, timings=None, warm_up=0):
    trial = Trial(next(iter(Outcome)), Verdict(next(iter(Health)), next(iter(Why))), setup=Setup(("serve",)))
    values = {"bodies": bodies, "timings": timings or [{}] * len(bodies), "warm_up": warm_up, "load": Load(2)}
    values |= {"path": "/v1/chat/completions", "logprobs": {"logprobs": True, "top_logprobs": 5}, "limit": 1}
    Path("script.py").write_text(render("reproduce.txt", trial=trial, origin="", **values))


def replayed(flags, bodies, timings=None, warm_up=0):
    write_script(bodies, timings, warm_up)
    with bl.launch(f"{MOCK} {flags}") as server:
        run = subprocess.run([sys.executable, "-S", "script.py", server.url], capture_output=True, text=True)
    assert not run.stderr
    return run.stdout


@pytest.fixture
def heard(monkeypatch):
    """What the script makes of a body that a server sends in these pieces."""
    to_send = [b'{"choices": [{"finish_reason": "stop"}]}']  # for the script's own bursts

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.rfile.read(int(self.headers.get("Content-Length", 0)))
            self.wfile.write(b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n")
            self.wfile.write(b"".join(b"%x\r\n%b\r\n" % (len(piece), piece) for piece in [*filter(None, to_send), b""]))

        do_POST = do_GET

    def hear(*pieces):
        to_send[:] = pieces
        return script["alone"](body("One"))

    write_script([body("One")])
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        monkeypatch.setattr(sys, "argv", ["script.py", f"http://127.0.0.1:{server.server_port}"])
        script = runpy.run_path("script.py")
        yield hear
        server.shutdown()


@pytest.mark.parametrize("name", ["chat_stream_logprobs", "completions_stream_multibyte"])
def test_how_a_stream_is_spelled_does_not_matter(heard, name):
    plain, draw = (TESTS / "samples" / "wire" / f"{name}.txt").read_bytes(), random.Random(0)
    expected = parsed(plain, Request())
    for _ in range(30):
        answer = heard(*in_pieces(respelled(plain, draw), draw))
        assert (answer.text, answer.finish, answer.error) == (expected.text, expected.finish_reason, None)


@pytest.mark.parametrize("stream", [b"event: error\rdata: boom\r\r", b"error: boom\n\n", b'data: {"error": "boom"}'])
def test_it_hears_an_error_in_the_stream(heard, stream):
    assert heard(stream).error == "boom"


def test_it_hangs_up_after_some_tokens():
    bodies = [body("One", 100), body("Two", 100)]
    assert "DAMAGED: garbage" in replayed(f"{PACED} cancelled", bodies, [{}, {"cancel_after_tokens": 2}])


def test_it_joins_in_mid_answer():
    bodies = [body("One", 100), body("Two", 20)]
    assert "DAMAGED: garbage" in replayed(f"{PACED} staggered", bodies, [{}, {"send_at_token": 4}])


def test_it_keeps_to_the_clock_and_ignores_what_it_hung_up_on(log):
    timing = {"send_at": 0.03, "cancel_after": 0.02}
    assert replayed(f"--pace 0.05 --journal {log}", [body("One", 999)], [timing]) == "No damage in 20 bursts.\n"
    assert journal(log, "hung_up") and not any("logprobs" in entry["fields"] for entry in journal(log, "batch"))


def test_each_body_is_judged_by_its_own_temperature_and_penalties():
    bodies = [body("One"), body("Two", 9, temperature=1), body("Three", 9, frequency_penalty=1)]
    fault = "--causes always --window 1 9 --symptom 'wrong tokens' --onset 4 4 --gather 0"
    assert replayed(fault, bodies) == "No damage in 20 bursts.\n"
    assert "DAMAGED: it takes a token" in replayed(fault, [bodies[1], body("One", 9, stream=False)])


def test_it_outlasts_the_warm_up():
    fault = "--causes always --window 1 9 --trigger uptime --gather 0"
    assert "DAMAGED" in replayed(fault, [body("One", 12), body("Two", 12)], warm_up=200)
