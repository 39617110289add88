"""Pasted `docker run` lines, against a stand-in for Docker."""

import os
import subprocess
import sys
import tempfile
import threading
from pathlib import Path

import batchlens as bl
import pytest
from batchlens.case import read_case
from batchlens.servers.deploying import deployed, direct
from batchlens.setups.setup import Setup
from servers import docker_stand_in
from support import eventually

VLLM = "vllm/vllm-openai:v0.11.0"
SGLANG = "lmsysorg/sglang:latest"
QUICK = {"concurrency": [1, 8], "rule_out": 0.2, "workload": {"prompts": 8, "max_tokens": 16}}


@pytest.fixture
def docker(monkeypatch):
    # A socket's path must be short.
    with tempfile.TemporaryDirectory() as folder, docker_stand_in.Daemon(Path(folder, "socket")) as daemon:
        for name in ("docker", "podman"):
            Path(folder, name).write_text(f'#!/bin/sh\nexec "{sys.executable}" "{docker_stand_in.__file__}" "$@"\n')
            Path(folder, name).chmod(0o755)
        monkeypatch.setenv("PATH", f"{folder}{os.pathsep}{os.environ['PATH']}")
        monkeypatch.setenv("DOCKER_HOST", f"unix://{folder}/socket")
        threading.Thread(target=daemon.serve_forever, args=[0.02], daemon=True).start()
        yield daemon
        daemon.shutdown()
        for container in daemon.containers.values():
            container.kill()


@pytest.mark.parametrize(
    "line",
    [
        f"docker run --gpus all -p 8000:8000 --ipc=host {VLLM} --model org/m",
        f"podman run -itd --name vllm -p8080:9000 {VLLM} org/m --host 127.0.0.1 --port 9000",
        f"docker run --rm --network=host {SGLANG} python3 -m sglang.launch_server --host 0.0.0.0 --port 30000",
        f"docker run -p 30000:30000 {SGLANG} python3 -m sglang.launch_server --model org/m",
        f"""docker run --entrypoint /bin/bash {VLLM} -c "export A=1 && vllm serve org/m --port 1" """,
        f"docker run --entrypoint vllm {VLLM} serve org/m",
        "docker run -p 8080:8000 org/other --fast",
    ],
)
def test_it_is_reached_on_loopback_alone_and_then_removed(docker, line):
    with bl.launch(line, ready_timeout=20) as server:
        assert server.call("/v1/models").is_success
    assert [run.listens_on for run in docker.runs] == ["127.0.0.1"] and not docker.containers


def test_variables_and_the_config_get_inside(docker, monkeypatch):
    monkeypatch.setenv("HF_TOKEN", "from outside")
    Path("serve.yaml").write_text("block-size: 32\n")
    script = f"""
        export MINE='a b' NOT_PASSED=1
        docker run -e MINE --env HF_TOKEN=$HF_TOKEN -e UNSET=$UNSET -v $(pwd):/etc/app \\
            {VLLM} org/m --config /etc/app/serve.yaml
    """
    with bl.launch(script, ready_timeout=20):
        [run] = docker.runs
    assert run.env == {"MINE": "a b", "HF_TOKEN": "from outside", "VLLM_SERVER_DEV_MODE": "1"}
    assert run.config == "block-size: 32\n"


def test_a_flag_and_a_variable_are_isolated(docker):
    docker.fault = ["--causes", "quick+FAST"]
    failing = "docker run -p 80:8000 --shm-size 1g -e FAST=1 org/other --quick"
    case = bl.Investigation({"failing": failing, **QUICK}, progress=False)
    assert [sorted(cause) for cause in case.isolate().causes] == [["--quick", "FAST"]]
    assert case.setup("--quick") == "docker run --shm-size 1g -p '127.0.0.1:{port}:8000' -e FAST=1 org/other"
    assert "--shm-size" in case.options.fixed and not docker.containers


def test_the_container_is_removed_when_the_kit_is_killed(docker):
    script = f"import batchlens, time\nwith batchlens.launch('docker run {VLLM} org/m'): time.sleep(99)"
    with subprocess.Popen([sys.executable, "-c", script]) as kit:
        eventually(lambda: docker.containers)
        kit.kill()
    eventually(lambda: not docker.containers)


def test_a_container_that_stays_is_reported(docker):
    docker.refuses_removal = True
    with pytest.raises(bl.InputError, match="(?s)removal failed.*could not kill"), bl.launch(f"docker run {VLLM} m"):
        pass


@pytest.mark.parametrize(
    ("image", "engine", "version"),
    [
        (VLLM, "vllm", "0.11.0"),
        ("vllm/vllm-openai:nightly-4a5b6c", "vllm", None),
        ("registry.example/nvidia/vllm:25.09-py3 vllm serve", "vllm", None),
        ("registry.example/tensorrt-llm/release:1.1.0rc2.post1 trtllm-serve", "tensorrt-llm", "1.1.0rc2"),
        ("lmsysorg/sglang:v0.4.6.post5-cu124 python3 -m sglang.launch_server", "sglang", "0.4.6"),
        ("registry.example/ggml-org/llama.cpp:server-cuda -m", "llama.cpp", None),
        ("ollama/ollama:0.12.3", "ollama", "0.12.3"),
    ],
)
def test_the_image_gives_the_engine_and_its_version(image, engine, version):
    found = read_case({"failing": f"docker run -w /sglang {image} org/m"}).engine
    assert (found.name, found.version) == (engine, version)


def test_another_image_or_runtime_flag_is_a_difference():
    failing = f"docker run --name a -p 1:8000 {VLLM} org/m"
    for working in ("docker run vllm/vllm-openai:v0.10.0 org/m", f"docker run --ipc host {VLLM} org/m"):
        board = read_case({"failing": failing, "working": working}).switchboard()
        assert [option.name for option in board.options] == ["program version"]
        assert board.setup(["program version"]) == read_case({"failing": working}).failing


@pytest.mark.parametrize(
    ("line", "advice"),
    [
        (f"docker run -it --entrypoint bash {VLLM}", "server's own command after the image"),
        (f"docker run --network none {VLLM} org/m", "remove --network"),
        (f"docker run {VLLM} --config /app/x.yaml", "give a copy of it as `config`"),
        ("docker run org/other", "write {port} where `org/other`"),
        ("docker exec box vllm serve org/m", "`start`, `stop` and `url`"),
        ("services:\n  llm:\n    image: vllm/vllm-openai", "as a `docker run` line"),
    ],
)
def test_what_cannot_be_launched_gets_advice(line, advice):
    with pytest.raises(bl.InputError, match=advice):
        read_case({"failing": line})


def test_a_key_stays_off_the_runtimes_command_line(monkeypatch):
    monkeypatch.setenv("HF_TOKEN", "hunter2")
    plan = direct(read_case({"failing": f"docker run -e HF_TOKEN {VLLM} m"}).failing, {"port": "1"})
    assert "HF_TOKEN" in plan.command and "hunter2" not in str(plan.command) and plan.env == {"HF_TOKEN": "hunter2"}


@pytest.mark.parametrize("start", ["kubectl exec pod -- {command}", "docker compose exec llm {command}"])
def test_variables_go_along_into_a_running_container(start):
    plan = deployed(Setup(("serve",), env={"A": "1"}), {}, start, "true", Path("env"))
    assert plan.command[-1].endswith(" env A=1 serve")
