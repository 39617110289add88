"""The client, against servers in this process whose answers each test gives."""

import json
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from batchlens.records import Output, Request, Traits
from batchlens.servers.address import Server
from batchlens.servers.client import Client
from batchlens.setups.table import Engine, named_engine
from batchlens.words import Extent, Symptom

ANSWER = {"choices": [{"message": {"content": "Hello"}, "finish_reason": "stop"}]}
CHAT = "/v1/chat/completions"


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        length = int(self.headers["Content-Length"] or 0)
        body = json.loads(self.rfile.read(length) or "{}")
        self.server.asked.append((self.path, body))
        page = self.server.pages.get(self.path, (404, {}))
        page = page(body) if callable(page) else page
        status, content = page if isinstance(page, tuple) else (200, page)
        self.send_response(status)
        self.end_headers()
        self.wfile.write((content if isinstance(content, str) else json.dumps(content)).encode())

    do_GET = do_POST

    def log_message(self, *arguments):
        pass


@pytest.fixture
def serving():
    """Gives a client of a server with these pages, and the list of what that server is asked."""
    listeners = []

    def serve(pages, engine=None, log="", **arguments):
        listener = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        listener.pages, listener.asked = pages, []
        listeners.append(listener)
        threading.Thread(target=listener.serve_forever, args=[0.01], daemon=True).start()
        server = Server(f"127.0.0.1:{listener.server_port}", log=lambda: log)
        return Client(server, named_engine(engine) if engine else Engine(), **arguments), listener.asked

    yield serve
    for listener in listeners:
        listener.shutdown()
        listener.server_close()


def sent_to(path, asked):
    return [body for place, body in asked if place == path]


def listing(*adapters):
    cards = [{"id": name, "parent": "base", "max_model_len": None} for name in adapters]
    return {"/v1/models": {"data": [*cards, {"id": "base", "parent": None, "max_model_len": 4096}]}}


OLD_METRICS = 'vllm:cache_config_info{block_size="16",mamba_block_size="8",num_gpu_blocks="100"} 1.0'
SLOT = {"/props": {"default_generation_settings": {"n_ctx": 512}}}
UNIFIED = "using n_parallel = 4 and kv_unified = true\nslot load_model: id 0 | new slot, n_ctx = 512"
PAGED = "Allocated 1.28 GiB for max tokens in paged KV cache ({}).\n"


@pytest.mark.parametrize(
    ("engine", "pages", "log", "setup", "traits"),
    [
        ("vllm", listing("sql"), "GPU KV cache size: 23,296 tokens", "", Traits(4096, 23296, ("sql",))),
        ("vllm", {"/metrics": 'x{kv_cache_size_tokens="900"} 1'}, "", "vllm --max-model-len=800", Traits(800, 900)),
        ("vllm", {"/metrics": OLD_METRICS}, "", "vllm serve --max-model-len 32k", Traits(None, 1600)),
        ("sglang", listing("sql"), "max_total_num_tokens=7000, ", "", Traits(4096, 7000, ("base:sql",))),
        ("sglang", {"/server_info": {"max_total_num_tokens": 7000}}, "", "", Traits(None, 7000)),
        ("llama.cpp", SLOT, "", "llama-server -np 4 -c 2048", Traits(512, 2048)),
        ("llama.cpp", SLOT, UNIFIED, "srun -c 8 llama-server", Traits(512, 512)),
        ("trtllm", {}, PAGED.format(64) + PAGED.format(5248), "trtllm-serve\nmax_seq_len: 900", Traits(900, 5248)),
        ("transformers", {}, "", "transformers serve --cb-block-size 16 --cb-num-blocks 256", Traits(None, 4096)),
        ("transformers", {}, "", "transformers serve --cb-num-blocks 4", Traits(None, 1024)),
        ("transformers", {}, "", "transformers serve --cb-block-size 16", Traits()),
        (None, {"/v1/models": {"data": [{"id": "m", "max_model_len": "long"}]}}, "", "", Traits()),
    ],
)
def test_traits(serving, engine, pages, log, setup, traits):
    client, _ = serving(pages, engine, log, setup_text=setup)
    assert client.traits() == traits


def test_the_default_model_is_the_base_wherever_it_is_listed(serving):
    client, asked = serving(listing("sql") | {CHAT: ANSWER})
    client.send([Request(prompt="Hi")], 1, 30)
    assert sent_to(CHAT, asked)[0]["model"] == "base"


def test_each_load_that_is_kept_apart_has_a_salt_of_its_own(serving):
    client, asked = serving({CHAT: ANSWER})
    for concurrency, shape in [(1, "plain"), (2, "plain"), (4, "plain"), (2, "prefix"), (2, "plain")]:
        client.send([Request(prompt="Hi", shape=shape)], concurrency, 30, apart=True)
    salts = [body["cache_salt"] for body in sent_to(CHAT, asked)]
    assert len(set(salts)) == 4 and salts[1] == salts[4]


def test_a_request_that_is_refused_with_logprobs_goes_without_and_later_ones_keep_them(serving):
    def chat(body):
        refusal = (400, {"error": "logprobs is not supported with tools + stream"})
        return refusal if "tools" in body and "logprobs" in body else ANSWER

    client, asked = serving({CHAT: chat})
    plain = Request(prompt="Hi")
    outputs = client.send([plain, Request(prompt="Hi", fields={"tools": []}), plain], 1, 30).outputs
    assert [output.text for output in outputs] == ["Hello"] * 3
    assert ["logprobs" in body for body in sent_to(CHAT, asked)] == [True, True, False, True]


@pytest.mark.parametrize(("seconds", "failure"), [(2.1, None), (0, Symptom.CRASH)])
def test_a_server_whose_health_check_is_slow_is_busy_and_not_dead(serving, seconds, failure):
    def health(body):
        time.sleep(seconds)
        return 503, {}

    client, _ = serving({CHAT: (500, {}), "/health": health}, "vllm")
    [output] = client.send([Request(prompt="Hi")], 2, 30).outputs
    assert output.error and output.failure is failure


def test_after_a_hang_up_the_server_is_given_time_to_go_idle(serving):
    hung_up, looks = threading.Event(), []

    def metrics(body):
        looks.append(1)
        return f'vllm:num_requests_running{{engine="0"}} {int(len(looks) < 6)}.0'

    client, _ = serving({CHAT: lambda body: hung_up.wait(30) and "", "/metrics": metrics}, "vllm")
    [output] = client.send([Request(prompt="Hi", cancel_after=0.05)], 2, 30).outputs
    assert output.cancelled and len(looks) >= 6
    hung_up.set()


def written_by(**fields):
    return Output(prompt="Hi", text="Hello", fields=fields, prompt_token_ids=[1], token_ids=[2], max_tokens=9)


@pytest.mark.parametrize(
    ("engine", "fields", "path", "expected"),
    [
        ("vllm", {"model": "sql"}, "/v1/completions", {"model": "sql"}),
        ("sglang", {"model": "base:sql"}, "/generate", {"lora_path": "sql"}),
        ("sglang", {"lora_path": "sql"}, "/generate", {"lora_path": "sql"}),
        ("sglang", {}, "/generate", {"lora_path": None}),
        ("llama.cpp", {"lora": [{"id": 0, "scale": 1}]}, "/completion", {"lora": [{"id": 0, "scale": 1}]}),
    ],
)
def test_an_adapters_answer_is_reread_by_that_adapter(serving, engine, fields, path, expected):
    client, asked = serving(listing("sql") | {"/apply-template": {"prompt": "Hi"}}, engine)
    client.readers()[0].read(written_by(**fields), Extent.WHOLE)
    assert {name: sent_to(path, asked)[0].get(name) for name in expected} == expected


def test_a_referee_reads_only_for_the_adapters_that_it_has(serving):
    referee, asked = serving(listing("sql"), "vllm", is_referee=True)
    client, _ = serving(listing("sql", "law"), "vllm", referee=referee)
    for model in ("law", "sql", "another name for the base"):
        client.referees()[0].read(written_by(model=model), Extent.WHOLE)
    assert [body["model"] for body in sent_to("/v1/completions", asked)] == ["sql", "base"]
