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
    NotebookClient(notebook, timeout=60).execute()


def test_nothing_recorded_holds_a_path_of_the_machine():
    for path in [*NOTEBOOKS, *(path for path in (ROOT / "data").rglob("*") if path.is_file())]:
        content = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
        assert f"{ROOT}/".encode() not in content and f"{Path.home()}/".encode() not in content, path
