"""Client cost beside aiperf and guidellm, against one paced mock. Give the peers' programs, from their own venvs."""

import argparse
import asyncio
import json
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import batchlens as bl
import httpx
import psutil
from aiohttp import web

TOKENS, PACE, SOLOS = 100, 0.02, 16
MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


def serve(port):
    arrivals, active = [], set()

    def event(delta, finish=None, **more):
        chunk = {"id": "1", "object": "chat.completion.chunk", "model": MODEL, **more}
        chunk["choices"] = [{"index": 0, "delta": delta, "finish_reason": finish}]
        return f"data: {json.dumps(chunk)}\n\n".encode()

    words = [event({"content": f" word{index}"}) for index in range(TOKENS)]
    usage = {"prompt_tokens": 32, "completion_tokens": TOKENS, "total_tokens": 32 + TOKENS}

    async def chat(request):
        active.add(id(request))
        arrivals.append((time.time(), len(active)))
        await request.read()
        response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
        await response.prepare(request)
        await asyncio.sleep(0.3)
        for word in words:
            await response.write(word)
            await asyncio.sleep(PACE)
        active.discard(id(request))
        await response.write(event({}, "length", usage=usage) + b"data: [DONE]\n\n")
        return response

    async def other(request):
        if request.path != "/arrivals":
            return web.json_response({"data": [{"id": MODEL}]})
        reply = web.json_response(arrivals)
        arrivals.clear()
        return reply

    app = web.Application()
    app.add_routes([web.post("/v1/chat/completions", chat), web.get("/{path:.*}", other)])
    web.run_app(app, host="127.0.0.1", port=port, backlog=4096)


def cost(command):
    """CPU seconds and peak proportional memory of a whole process tree."""
    seconds, peak = {}, 0
    with tempfile.TemporaryDirectory() as folder, Path(folder, "log").open("w+") as log:
        root = psutil.Popen(list(map(str, command)), cwd=folder, stdout=log, stderr=log)
        while root.poll() is None:
            memory = 0
            with suppress(psutil.Error):
                for process in [root, *root.children(recursive=True)]:
                    seconds[process.pid] = sum(process.cpu_times()[:2])
                    memory += process.memory_full_info().pss
            peak = max(peak, memory)
            time.sleep(0.2)
        assert root.returncode == 0, Path(folder, "log").read_text()[-3000:]
    return sum(seconds.values()), peak / 2**20


def main(arguments):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--aiperf", type=Path, required=True)
    parser.add_argument("--guidellm", type=Path, required=True)
    peers = parser.parse_args(arguments)
    print(
        "| Concurrency | Client | Requests | CPU seconds | Peak MB | Arrival spread, ms | Reached |\n"
        + "|---" * 7
        + "|"
    )
    with bl.launch(f"{{python}} {__file__} {{port}}") as server:
        url = server.url
        for level, count in ((16, SOLOS + 7 * 16), (256, SOLOS + 6 * 256)):
            commands = {
                "batchlens": f"{sys.executable} -m batchlens check {url} --concurrency {level} --prompts {SOLOS} "
                f"--max-tokens {TOKENS} --shapes plain",
                "aiperf": f"{peers.aiperf.absolute()} profile --model {MODEL} --url {url} --endpoint-type chat "
                f"--streaming --concurrency {level} --request-count {count} --isl 32 --osl {TOKENS} --ui-type none "
                "--no-gpu-telemetry --no-server-metrics",
                "guidellm": f"{peers.guidellm.absolute()} run --backend kind=openai_http,target={url},model={MODEL} "
                f"--profile kind=concurrent,streams={level} --constraint kind=max_requests,count={count} "
                f"--data kind=synthetic_text,prompt_tokens=32,output_tokens={TOKENS} --disable-console",
            }
            for name, command in commands.items():
                seconds, megabytes = cost(command.split())
                arrivals = httpx.get(f"{url}/arrivals").json()
                wave = [moment for moment, _ in arrivals[SOLOS if name == "batchlens" else 0 :][:level]]
                figures = f"{seconds:.1f} | {megabytes:.0f} | {1000 * (wave[-1] - wave[0]):.0f}"
                print(f"| {level} | {name} | {len(arrivals)} | {figures} | {max(n for _, n in arrivals)} |", flush=True)


if __name__ == "__main__":
    serve(int(sys.argv[1]))
