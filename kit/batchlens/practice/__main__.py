"""A practice server for SmolLM2-135M-Instruct. It has PLANTED faults: never serve real traffic with it."""

import argparse
import sys
import threading

SWITCHES = {
    "--overlap-scheduler": "prepare the next step's inputs without waiting for this step's results",
    "--graph-padding": "pad each decode batch to the next captured size",
    "--chunked-prefill": "read prompts 32 tokens a step, alongside decoding",
    "--block-reuse": "reuse the cache blocks of a prompt's start",
    "--shortest-first": "put short prompts first in the batch",
    "--fuse-qkv": "one matrix product for queries, keys and values",
    "--fuse-mlp": "one matrix product for the gate and up projections",
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m batchlens.practice", description=__doc__)
    parser.add_argument("--port", type=int, default=8000)
    parser.add_argument("--kv-cache-dtype", choices=["auto", "int8"], default="auto")
    for switch, meaning in SWITCHES.items():
        parser.add_argument(switch, action="store_true", help=meaning)
    options = parser.parse_args()
    try:
        from .model import Model
        from .scheduler import Scheduler
        from .server import Handler, Server
    except ModuleNotFoundError as missing:
        sys.exit(f"error: the practice server needs {missing.name}: in the checkout, run pip install '.[practice]'")
    model = Model(fuse_qkv=options.fuse_qkv, fuse_mlp=options.fuse_mlp, int8_cache=options.kv_cache_dtype == "int8")
    server = Server(("127.0.0.1", options.port), Handler)
    server.scheduler = Scheduler(model, options)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    print(f"Practice server, with planted faults, on http://127.0.0.1:{options.port}", flush=True)
    server.scheduler.run()


if __name__ == "__main__":
    main()
