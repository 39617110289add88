"""Docker as its manual describes it, with the mock server as every image.

Run as a script, this is the client. A container belongs to the daemon, so it outlives a client that is killed.
"""

import argparse
import json
import os
import socket
import socketserver
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

MOCK = [sys.executable, str(Path(__file__).parents[1] / "mock_server.py")]
ENTRY_POINTS = {"vllm/vllm-openai": ["vllm", "serve"], "lmsysorg/sglang": [], "org/other": ["other-server"]}
PROGRAMS = (["vllm", "serve"], ["python3", "-m", "sglang.launch_server"], ["other-server"])


class Refused(Exception):
    pass


def parse_run(words):
    parser = argparse.ArgumentParser(allow_abbrev=False)
    for names in ("-e --env", "-v --volume", "-p --publish"):
        parser.add_argument(*names.split(), action="append", default=[])
    for names in ("--name", "--network --net", "--gpus", "--ipc", "--shm-size", "--entrypoint", "-w --workdir"):
        parser.add_argument(*names.split())
    for names in ("--rm", "-d --detach", "-i --interactive", "-t --tty"):
        parser.add_argument(*names.split(), action="store_true")
    parser.add_argument("image")
    parser.add_argument("arguments", nargs=argparse.REMAINDER)
    return parser.parse_args(words)


def parse_server(words):
    parser = argparse.ArgumentParser(allow_abbrev=False)
    parser.add_argument("--host", default="0.0.0.0" if words[0] == "other-server" else "127.0.0.1")
    parser.add_argument("--port", default="8000")
    parser.add_argument("--config")
    return parser.parse_known_args(words)


class Daemon(socketserver.ThreadingUnixStreamServer):
    daemon_threads = True

    def __init__(self, path):
        super().__init__(str(path), Call)
        self.fault = []  # the mock's flags
        self.containers, self.runs, self.refuses_removal = {}, [], False

    def run(self, words):
        run = parse_run(words)
        if run.name in self.containers:
            raise Refused(f"Conflict. The container name {run.name} is already in use")
        if run.tty and run.interactive:
            raise Refused("the input device is not a TTY")
        entry = ENTRY_POINTS[run.image.partition(":")[0]] if run.entrypoint is None else run.entrypoint.split()
        command = [*entry, *run.arguments]
        program = next((known for known in PROGRAMS if command[: len(known)] == known), None)
        if program is None or command[len(program) :][: len(program)] == program:
            raise Refused(f"cannot run {' '.join(command)}")
        server, rest = parse_server(command)
        mounts = {volume.split(":")[1]: volume.split(":")[0] for volume in run.volume}
        if server.config and server.config not in mounts:
            raise Refused(f"No such file or directory: {server.config}")

        run.env = dict(variable.split("=", 1) for variable in run.env)
        run.config = server.config and Path(mounts[server.config]).read_text()
        run.listens_on, port = self.outside(run, server)
        self.runs.append(run)
        variables = [f"--{name}" for name, value in run.env.items() if value == "1"]
        mock = [*MOCK, "--port", port, *self.fault, *rest, *variables]
        self.containers[run.name] = subprocess.Popen(mock, env={})
        return 0 if run.detach else self.containers[run.name].wait()

    @staticmethod
    def outside(run, server):
        """The address and the port at which the host would reach it."""
        if run.network == "host":
            return server.host, server.port
        for *address, outer, inner in (published.split(":") for published in run.publish):
            if inner == server.port and server.host == "0.0.0.0":
                return "".join(address) or "0.0.0.0", outer
        return None, "0"

    def remove(self, name):
        if self.refuses_removal:
            raise Refused("could not kill: tried to kill container, but did not receive an exit event")
        self.inspect(name)
        container = self.containers.pop(name)
        container.kill()
        container.wait()
        return 0

    def inspect(self, name):
        if name not in self.containers:
            raise Refused(f"No such container: {name}")
        return 0


class Call(socketserver.StreamRequestHandler):
    def handle(self):
        try:
            match json.loads(self.rfile.readline()):
                case ["run", *words]:
                    answer = self.server.run(words), ""
                case ["rm", "-f", name]:
                    answer = self.server.remove(name), ""
                case ["container", "inspect", name]:
                    answer = self.server.inspect(name), ""
        except Refused as refusal:
            answer = 125, f"Error response from daemon: {refusal}"
        with suppress(BrokenPipeError):  # the client was killed
            self.wfile.write(json.dumps(answer).encode())


if __name__ == "__main__":
    with socket.socket(socket.AF_UNIX) as line:
        line.connect(os.environ["DOCKER_HOST"].removeprefix("unix://"))
        # The client fills in the value of a bare -e NAME.
        pairs = zip(sys.argv, sys.argv[1:], strict=False)
        words = [f"{word}={os.environ[word]}" if flag == "-e" and "=" not in word else word for flag, word in pairs]
        line.sendall(json.dumps(words).encode() + b"\n")
        status, message = json.load(line.makefile())
    print(message, file=sys.stderr)
    sys.exit(status)
