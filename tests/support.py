import json
import shlex
import signal
import subprocess
import sys
import time
from pathlib import Path

import psutil

TESTS = Path(__file__).parent
ROOT = TESTS.parent
ENGINES = ROOT / ".engines"
MOCK = f"{shlex.quote(sys.executable)} {shlex.quote(str(TESTS / 'mock_server.py'))} --port {{port}}"
# A healthy vLLM on the CPU. The variables keep it small, on loopback, and from sending usage statistics.
# Even with --enforce-eager, its first logprobs would wait for a C++ compiler.
VLLM_ENV = dict(
    pair.split("=")
    for pair in (
        "VLLM_CPU_KVCACHE_SPACE=1 VLLM_CPU_OMP_THREADS_BIND=nobind OMP_NUM_THREADS=1 VLLM_ENABLE_V1_MULTIPROCESSING=0 "
        "VLLM_HOST_IP=127.0.0.1 GLOO_SOCKET_IFNAME=lo VLLM_NO_USAGE_STATS=1 DO_NOT_TRACK=1 TORCH_COMPILE_DISABLE=1"
    ).split()
)
VLLM_SERVE = f"{shlex.quote(str(ENGINES / 'vllm/bin/vllm'))} serve HuggingFaceTB/SmolLM2-135M-Instruct"
VLLM = f"{VLLM_SERVE} --enforce-eager --max-model-len 4096 --dtype float32"
PRACTICE = "{python} -m batchlens.practice --port {port}"
TRANSFORMERS = (
    f"{ENGINES}/transformers-5.12.1/bin/transformers serve HuggingFaceTB/SmolLM2-135M-Instruct --device cpu "
    "--dtype float32 --continuous-batching --cb-block-size 16 --cb-max-batch-tokens 64 --cb-num-blocks"
)


def mock_case(fault, options="--a --b --c", **keys):
    base = f"{MOCK} {fault}"
    return {"failing": f"{base} {options}", "working": base, "concurrency": [1, 8], "rule_out": 0.1} | keys


def cli(*words, **arguments):
    command = [sys.executable, "-m", "batchlens", *map(str, words)]
    return subprocess.run(command, capture_output=True, text=True, check=False, **arguments)


def interruptible():
    """A shell starts its background jobs with Ctrl-C ignored, and their children inherit that."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)


def journal(path, key):
    entries = map(json.loads, path.read_text().splitlines()) if path.exists() else []
    return [entry for entry in entries if key in entry]


def survivors(path):
    """The journal's server processes that are still running."""

    def running(pid):
        try:
            return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    return [pid for entry in journal(path, "pids") for pid in entry["pids"] if running(pid)]


def eventually(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "it did not happen in time"
        time.sleep(0.02)
