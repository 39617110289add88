import gzip
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient
from support import ROOT

NOTEBOOKS = sorted((ROOT / "notebooks").glob("*.ipynb"))


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_a_notebook_has_its_outputs_and_runs(path):
    notebook = nbformat.read(path, as_version=4)
    assert all(cell.execution_count for cell in notebook.cells if cell.cell_type == "code")
    NotebookClient(notebook, timeout=120).execute()
    # A result that fails to draw itself does not fail its cell.
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    assert not [output for output in outputs if output.output_type == "error" or "Traceback" in output.get("text", "")]


def test_nothing_recorded_holds_a_path_of_the_machine():
    for path in [*NOTEBOOKS, *(path for path in (ROOT / "data").rglob("*") if path.is_file())]:
        content = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
        assert f"{ROOT}/".encode() not in content and f"{Path.home()}/".encode() not in content, path


@pytest.mark.engine
def test_the_first_notebook_runs_live():
    notebook = nbformat.read(NOTEBOOKS[0], as_version=4)
    for cell in notebook.cells:
        cell.source = cell.source.replace("LIVE = False", "LIVE = True")
    NotebookClient(notebook, timeout=900).execute()
    assert len(list(Path("runs/practice-one-cause/trials").iterdir())) >= 7
