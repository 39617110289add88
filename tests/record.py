"""Record data/ again from real servers, then run the notebooks: make record, or python tests/record.py NAME"""

import os
import shutil
import sys
import tempfile
from functools import partial

import batchlens as bl
import nbformat
from captures import RECIPES, record_capture
from nbclient import NotebookClient
from support import ENGINES, ROOT


def first_investigation(case):
    case.toggle_each()
    case.only("--chunked-prefill")
    case.only()
    case.isolate()


def two_causes(case):
    # isolate goes first, so that it gains nothing from the toggles.
    case.isolate()
    case.toggle_each()
    case.toggle_each("on")
    case.reproducer()


def isolate_and_shrink(case):
    case.isolate()
    case.shrink()


def isolate_and_reproduce(case):
    case.isolate()
    case.reproducer()


INVESTIGATIONS = {
    "practice-one-cause": first_investigation,
    "practice-two-causes": two_causes,
    "transformers-early-stop": isolate_and_shrink,
    "transformers-versions": lambda case: case.isolate(),
    "transformers-hunt": lambda case: case.sweep(),
    "llamacpp-crash": isolate_and_reproduce,
    "vllm-slip": isolate_and_reproduce,
}


def record_investigation(name):
    folder = ROOT / "data" / "recorded" / name
    shutil.rmtree(folder, ignore_errors=True)
    case = bl.example(name, live=True, folder=folder)
    INVESTIGATIONS[name](case)
    print(case.conclusion())
    (folder / ".lock").unlink()
    for log in [*folder.glob("trials/*/server.log"), *folder.glob("trials/*/effective-config.txt")]:
        text = log.read_text()
        for engine in ENGINES.iterdir():
            text = text.replace(str(engine.resolve()), f".engines/{engine.name}")
        log.write_text(text.replace(f"{ROOT}{os.sep}", "").replace(f"{tempfile.gettempdir()}/", "$TMPDIR/"))


def run_notebooks():
    for path in sorted((ROOT / "notebooks").glob("*.ipynb")):
        notebook = nbformat.read(path, as_version=4)
        # Without the widgets' state, viewers fall back on their static HTML.
        NotebookClient(notebook, store_widget_state=False, record_timing=False).execute()
        for output in (output for cell in notebook.cells for output in cell.get("outputs", [])):
            output.get("data", {}).pop("application/vnd.jupyter.widget-view+json", None)
        nbformat.write(notebook, path)


if __name__ == "__main__":
    jobs = {name: partial(record_capture, name) for name in RECIPES}
    jobs |= {name: partial(record_investigation, name) for name in INVESTIGATIONS}
    jobs["notebooks"] = run_notebooks
    for name in sys.argv[1:] or jobs:
        print(name, flush=True)
        jobs[name]()
