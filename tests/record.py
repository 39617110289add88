"""Record data/ again from real servers, then run the notebooks: make record, or python tests/record.py NAME"""

import gzip
import os
import shutil
import sys
from dataclasses import replace
from functools import partial

import batchlens as bl
import nbformat
from batchlens.masking import Redactor
from batchlens.records import Load
from batchlens.servers.client import Client
from batchlens.setups.table import Engine
from batchlens.traffic.workload import workload_from
from nbclient import NotebookClient
from support import ENGINES, ROOT

PRACTICE = "{python} -m batchlens.practice --port {port}"
TRANSFORMERS = (
    f"{ENGINES}/transformers-5.12.1/bin/transformers serve HuggingFaceTB/SmolLM2-135M-Instruct --device cpu "
    "--dtype float32 --continuous-batching --cb-block-size 16 --cb-max-batch-tokens 64 --cb-num-blocks"
)


def llama(weights, cache="f16"):
    return f"{ENGINES}/llama/bin/llama-server -m {ENGINES}/smol-{weights}.gguf -np 16 -fa on -ctk {cache} -ctv {cache}"


# The judge was tuned on the captures named tune-*. Those named held-* tuned nothing.
CAPTURES = {
    "tune-healthy-llamacpp-q8-kv4": llama("q8_0", "q4_0"),
    "tune-healthy-llamacpp-q4-kv4": llama("q4_0", "q4_0"),
    "tune-corrupt-practice-chunked": f"{PRACTICE} --chunked-prefill",
    "held-healthy-llamacpp-f16": llama("f16"),
    "held-healthy-llamacpp-q8": llama("q8_0"),
    "held-healthy-llamacpp-q8-kv8": llama("q8_0", "q8_0"),
    "held-healthy-llamacpp-q8-kv4": llama("q8_0", "q4_0"),
    "held-healthy-llamacpp-q4-kv4-more": llama("q4_0", "q4_0"),
    "held-healthy-llamacpp-q8-kv4-more": llama("q8_0", "q4_0"),
    "held-healthy-transformers": f"{TRANSFORMERS} 256",
    "held-corrupt-transformers": f"{TRANSFORMERS} 24",
    "held-healthy-practice-kv8": f"{PRACTICE} --kv-cache-dtype int8",
    "held-corrupt-practice-overlap": f"{PRACTICE} --overlap-scheduler --graph-padding",
    "held-corrupt-practice-chunked": f"{PRACTICE} --chunked-prefill",
    "held-corrupt-practice-overlap-kv8": f"{PRACTICE} --overlap-scheduler --graph-padding --kv-cache-dtype int8",
    "held-corrupt-practice-chunked-kv8": f"{PRACTICE} --chunked-prefill --kv-cache-dtype int8",
}


def record_capture(name):
    file = ROOT / "data" / ("more-prompts.txt" if name.endswith("more") else "varied-prompts.txt")
    keys = {"prompts": file} if name.startswith("held") or "q4-kv4" in name else {}
    if name.startswith("held") and "chunked" in name:
        keys = {"seed": 7}  # the varied prompts fit in one chunk
    workload = workload_from(keys, 16)
    with bl.launch(CAPTURES[name]) as server:
        client = Client(server, workload, Engine(), Redactor())
        outputs, prompts = [client.solo(prompt, workload.max_tokens) for prompt in workload.prompts], []
        for number, level in enumerate([8, 16, 16, 16]):
            prompts += workload.burst(Load(level), number)
            outputs += [replace(o, burst=number) for o in client.burst(prompts[-16:], level, workload.max_tokens)[0]]
    lines = [output.line() for output in outputs]
    if "corrupt" in name and "kv8" in name:
        # The truth, where drift hides it: does a healthy float32 server find any token far from its best?
        with bl.launch(PRACTICE) as server:
            oracle = Client(server, workload, Engine(), Redactor())
            for index, (prompt, output) in enumerate(zip(prompts, outputs[16:], strict=True), 16):
                oracle.score(prompt, output, -20)
                lines[index] = lines[index][:-1] + f', "truth": {str(max(output.scores or [99]) > 2).lower()}}}'
    (ROOT / "data" / "captures" / f"{name}.jsonl.gz").write_bytes(gzip.compress("\n".join(lines).encode(), mtime=0))


def first_investigation(case):
    case.toggle_each()
    case.only("--chunked-prefill")


def two_causes(case):
    # isolate goes first, so that it gains nothing from the toggles.
    case.isolate()
    case.toggle_each()
    case.toggle_each("on")


def isolate_and_shrink(case):
    case.isolate()
    case.shrink()


INVESTIGATIONS = {
    "practice-one-cause": first_investigation,
    "practice-two-causes": two_causes,
    "transformers-early-stop": isolate_and_shrink,
    "transformers-versions": lambda case: case.isolate(),
    "llamacpp-crash": lambda case: case.isolate(),
}


def record_investigation(name):
    folder = ROOT / "data" / "recorded" / name
    shutil.rmtree(folder, ignore_errors=True)
    case = bl.example(name, live=True, folder=folder)
    INVESTIGATIONS[name](case)
    print(case.conclusion())
    (folder / ".lock").unlink()
    for log in folder.glob("trials/*/server.log"):
        text = log.read_text()
        for engine in ENGINES.iterdir():
            text = text.replace(str(engine.resolve()), f".engines/{engine.name}")
        log.write_text(text.replace(f"{ROOT}{os.sep}", ""))


def run_notebooks():
    for path in sorted((ROOT / "notebooks").glob("*.ipynb")):
        notebook = nbformat.read(path, as_version=4)
        # Without the widgets' state, viewers fall back on their static HTML.
        NotebookClient(notebook, store_widget_state=False, record_timing=False).execute()
        for output in (output for cell in notebook.cells for output in cell.get("outputs", [])):
            output.get("data", {}).pop("application/vnd.jupyter.widget-view+json", None)
        nbformat.write(notebook, path)


if __name__ == "__main__":
    jobs = {name: partial(record_capture, name) for name in CAPTURES}
    jobs |= {name: partial(record_investigation, name) for name in INVESTIGATIONS}
    jobs["notebooks"] = run_notebooks
    for name in sys.argv[1:] or jobs:
        print(name, flush=True)
        jobs[name]()
