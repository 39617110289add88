"""The report's script, against the server that the kit convicted and against the mended one."""

import json
import os
import random
import subprocess
import sys
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import batchlens as bl
import pytest
from batchlens.records import Request
from batchlens.servers.wire import parsed
from batchlens.views import standalone
from event_streams import in_pieces, respelled
from support import MOCK, TESTS, journal

LATE = "--onset 30 36 --noise 0.1 --symptom 'wrong tokens'"
LONG = {"max_tokens": 64}
COMPLETIONS = {"endpoint": "completions"}
PACED = "--pace 0.004 --rate 1 --trigger"


def slow(*values):
    return pytest.param(*values, marks=pytest.mark.slow)


def investigated(flags, workload=None, check=None, **keys):
    base = f"{MOCK} --gather 0.01 --causes a {flags}"
    case = {"failing": f"{base} --a", "working": base, "concurrency": [8], "rule_out": 0.1, "shapes": ["plain"]}
    workload = {"prompts": 8, "max_tokens": 32} | (workload or {})
    case = bl.Investigation(case | {"workload": workload} | keys, "run", check=check, progress=False)
    assert case.sweep().verdict == "corrupt"
    return case, base


def run_against(setup, *more, **env):
    with bl.launch(setup) as server:
        return run_at(server.url, *more, **env)


def run_at(*urls, **env):
    command = [sys.executable, "-I", "-S", "run/reproduce.py", *urls]
    run = subprocess.run(command, capture_output=True, text=True, env=os.environ | env)
    assert not run.stderr
    return run.returncode, run.stdout


def shows_it_and_clears_the_fix(case, fixed):
    verdict = case.reproducer().trial.verdict
    assert verdict.damaged == verdict.outputs > 0, run_against(f"{fixed} --a")
    status, said = run_against(fixed)
    assert (status, said[:9]) == (0, "No damage"), said


@pytest.mark.parametrize(
    ("flags", "workload"),
    [
        ("--symptom flood", {}),
        (f"--reads score {LATE}", LONG),
        slow("--symptom loop --noise 0.1", {}),
        slow("--symptom loop --no-logprobs", {}),
        slow("--symptom 'special tokens' --no-logprobs --noise 0.1", {}),
        slow("--symptom 'hidden tokens' --no-logprobs", {}),
        slow("--symptom 'mixed scripts' --no-logprobs --noise 0.1", {}),
        slow('--symptom "another request\'s text" --no-logprobs', {}),
        slow("--symptom 'early stop' --onset 8 12 --no-logprobs", {}),
        slow("--symptom 'early stop' --onset 40 44 --noise 0.2 --reads score", LONG),
        slow("--symptom 'dropped words' --no-logprobs", {}),
        slow("--symptom 'doubled words' --no-logprobs", {}),
        slow("--symptom 'wrong tokens' --noise 0.1", {}),
        slow("--symptom 'wrong tokens'", COMPLETIONS),
        slow("--symptom 'wrong tokens'", {"request": {"stream": False}}),
        slow("--symptom 'slightly wrong' --reads score", {}),
        slow("--symptom 'one wrong token' --reads resume --noise 0.1", {}),
        slow(f"--reads score {LATE}", LONG | COMPLETIONS),
        slow(f"--reads sglang {LATE}", LONG),
        slow(f"--reads resume {LATE}", LONG),
        slow(f"--reads resume {LATE}", LONG | COMPLETIONS),
        slow(f"--reads resume --no-logprobs {LATE}", LONG),
        slow("--form call --symptom unclosed", {}),
        slow("--form json --symptom unclosed", {}),
        slow("--form sentence --symptom unclosed", {}),
        slow("--form sentence --symptom 'never stops'", {}),
        slow("--form sentence --symptom 'no finish reason'", {}),
        slow("--symptom 500", {}),
        slow("--symptom break", {}),
        slow("--symptom crash", {}),
        slow("--symptom endless", {}),
        slow("--symptom flood --sticky", {}),
        slow("--symptom 'wrong tokens' --cache salted", {}),
        slow("--symptom flood --window 1 99", {}),
    ],
)
def test_each_symptom_and_endpoint(flags, workload):
    shows_it_and_clears_the_fix(*investigated(flags, workload))


@pytest.mark.slow
def test_a_hang():
    shows_it_and_clears_the_fix(*investigated("--symptom hang", timeout=2))


@pytest.mark.slow
def test_a_failed_check():
    flags = "--symptom 'early stop' --onset 1 1 --rate 1 --no-logprobs"
    shows_it_and_clears_the_fix(*investigated(flags, check=lambda prompt, text: len(text) > 20))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("flags", "shape"),
    [
        (f"{PACED} cancelled", "cancelled"),
        (f"{PACED} staggered", "staggered"),
        ("--trigger unseen", "fresh"),
        ("--trigger long", "mixed"),
        ("--trigger prefix", "prefix"),
        ("--trigger uptime", "soak"),
    ],
)
def test_each_kind_of_trigger_once_shrunk(flags, shape):
    case, fixed = investigated(flags, {"prompts": 16}, shapes=[shape])
    case.shrink()
    shows_it_and_clears_the_fix(case, fixed)


@pytest.mark.slow
def test_a_referee_reads_for_the_script_too():
    with bl.launch(f"{MOCK} --reads score --gather 0") as referee:
        case, fixed = investigated(f"--no-logprobs {LATE}", LONG, referee=referee.url)
        assert "in 3 of 3 runs" in case.reproducer().record
        assert run_against(fixed, referee.url)[0] == 0
    assert run_against(f"{fixed} --a")[0] == 125


def test_the_report_says_whether_and_how_often_the_script_showed_the_fault(log):
    case, _ = investigated(f"--journal {log}")
    assert "The kit has not run this script" in case.report().read_text() and len(journal(log, "launch")) == 1
    case.reproducer()
    case.reproducer()
    assert len(journal(log, "launch")) == 2
    for investigation in (case, bl.Investigation("run")):
        assert "showed the fault in 3 of 3 runs" in investigation.report().with_suffix(".md").read_text()


@contextmanager
def serving(answer):
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.rfile.read(int(self.headers.get("Content-Length", 0)))
            answer(self)

        do_POST = do_GET

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def test_it_cannot_test_without_its_key_and_sends_that_nowhere_else():
    case, fixed = investigated("--api-key sesame-12345")
    case.report()
    heard = []

    def redirect(request):
        request.send_response(307)
        request.send_header("Location", f"{bystander}{request.path}")
        request.end_headers()

    with serving(heard.append) as bystander, serving(redirect) as redirecting:
        assert run_against(f"{fixed} --a", http_proxy=bystander, BATCHLENS_API_KEY="sesame-12345")[0] == 1
        status, said = run_against(fixed, BATCHLENS_API_KEY="mistyped-123")
        assert status == 125 and "401" in said and "mistyped" not in said
        assert run_at(redirecting, BATCHLENS_API_KEY="sesame-12345")[0] == 125
    assert not heard and run_at(bystander)[0] == run_at()[0] == 125
    assert "sesame" not in Path("run/reproduce.py").read_text()


@pytest.fixture
def heard(monkeypatch):
    """What the script makes of a body that a server sends in these pieces."""
    to_send = [b"{}"]
    monkeypatch.setattr(standalone, "CASE", {"path": "/", "patience": 60, "salt": {}, "logprobs": {}})

    def answer(request):
        request.wfile.write(b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n")
        request.wfile.write(b"".join(b"%x\r\n%b\r\n" % (len(piece), piece) for piece in [*filter(None, to_send), b""]))

    def hear(*pieces):
        to_send[:] = pieces
        return server.alone({"max_tokens": 999})

    with serving(answer) as url:
        server = standalone.Server(url, "NO_KEY")
        yield hear


@pytest.mark.parametrize("sample", sorted((TESTS / "samples" / "wire").glob("c*_stream*")), ids=lambda path: path.stem)
def test_it_reads_a_stream_as_the_kit_does(heard, sample):
    plain, draw = sample.read_bytes(), random.Random(0)
    kits = parsed(plain, Request())
    for pieces in [[plain.replace(b"\n\n", b"\n")], *(in_pieces(respelled(plain, draw), draw) for _ in range(10))]:
        answer = heard(*pieces)
        assert (answer.text, answer.reasoning, bool(answer.error)) == (kits.text, kits.reasoning, bool(kits.error))
        assert list(answer.calls.values()) == [call["arguments"] for call in kits.tool_calls or []]
        assert [token for token, _ in answer.tokens] == [entry["token"] for entry in kits.logprobs or []]


@pytest.mark.parametrize("stream", [b"event: error\rdata: boom\r\r", b"error: boom\n\n", b'data: {"error": "boom"}'])
def test_it_hears_an_error_in_the_stream(heard, stream):
    assert heard(stream).error == "boom"


def test_hostile_text_stays_data():
    prompts = [f'{n} """\nCASE: Json = {{}} \u2028 \\ {json.dumps(chr(0))} \'' for n in range(8)]
    shows_it_and_clears_the_fix(*investigated("--note '\nimport sys; sys.exit(7)'", {"prompts": prompts}))


@pytest.mark.slow
def test_a_server_that_stays_damaged_is_never_cleared():
    case, fixed = investigated("--sticky --trigger unseen", shapes=["fresh"])
    case.report()
    with bl.launch(f"{fixed} --a") as server:
        assert run_at(server.url)[0] == 1 and run_at(server.url)[0] != 0


@pytest.mark.slow
def test_a_server_that_refuses_one_of_the_requests_is_not_cleared():
    picture = {"messages": [{"role": "user", "content": [{"type": "image_url", "image_url": {"url": "data:,"}}]}]}
    case, fixed = investigated("--sees", {"prompts": [picture, *(f"Question {n}" for n in range(7))]})
    case.report()
    assert run_against(fixed.replace("--sees", ""))[0] == 125


@pytest.mark.slow
def test_a_server_that_cannot_re_read_as_it_did_is_not_cleared():
    case, fixed = investigated(f"--reads resume {LATE}", LONG)
    case.report()
    for lacking in (f"{fixed} --no-logprobs", fixed.replace("--reads resume", "")):
        assert run_against(f"{lacking} --a")[0] != 0


@pytest.mark.parametrize(
    ("loaded", "alone"),
    [("Paris", "Paris is the capital."), ("Use getElementById, addEventListener, removeChild.", "Use the DOM.")],
)
def test_one_terse_answer_or_one_line_of_code_is_only_a_slight_sign(heard, loaded, alone):
    standalone.CASE |= {"special": "<x>", "sentence_end": "[.]$", "failed_check": [], "symptoms": []}
    choices = ({"choices": [{"text": text, "finish_reason": "stop"}]} for text in (loaded, alone))
    answer, solo = (heard(json.dumps(choice).encode()) for choice in choices)
    signs = {symptom for symptom, _ in (*standalone.own_signs(answer), *standalone.signs_beside(answer, solo, []))}
    assert signs and signs <= standalone.SLIGHT


def test_a_slow_first_token_is_no_hang(monkeypatch):
    monkeypatch.setattr(standalone, "CASE", {"path": "/v1/completions", "patience": 0.05, "salt": {}, "logprobs": {}})
    with bl.launch(f"{MOCK} --gather 0.3") as server:
        idle = standalone.Server(server.url, "NO_KEY")
        first, second = (idle.alone({"prompt": "One", "max_tokens": 4}) for _ in range(2))
    assert not first.error and "no token" in second.error
