"""python -m benchmarks [NAME] [flags]; with no name, all but `capture`, which needs its peers installed."""

import os
import sys
from importlib import import_module

if __name__ == "__main__":
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # the search benchmark runs a process on each core
    for name in sys.argv[1:2] or ["judge", "noise", "speed", "search", "scenarios", "long_prompts"]:
        print(f"\n## {name}\n", flush=True)
        import_module(f"benchmarks.{name}").main(sys.argv[2:])
