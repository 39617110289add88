"""A wheel, installed elsewhere, opened in JupyterLab in a real browser."""

import shutil
import socket
import subprocess
import sys
import sysconfig
from pathlib import Path

import httpx
import nbformat
import pytest
from playwright.sync_api import expect, sync_playwright
from support import ROOT, eventually

pytestmark = pytest.mark.system


@pytest.fixture
def lab(tmp_path, monkeypatch):
    subprocess.run(
        [sys.executable, "-m", "build", "--wheel", "--outdir", tmp_path, ROOT], check=True, capture_output=True
    )
    install = ["install", "--quiet", "--no-deps", "--target", "site", *tmp_path.glob("*.whl")]
    subprocess.run([sys.executable, "-m", "pip", *install], check=True)
    monkeypatch.setenv("PYTHONPATH", f"{tmp_path / 'site'}:{sysconfig.get_path('purelib')}")
    monkeypatch.setenv("JUPYTERLAB_WORKSPACES_DIR", str(tmp_path / "workspaces"))
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    flags = ["--no-browser", "--allow-root", "--ip", "127.0.0.1", "--port", str(port), "--IdentityProvider.token=t"]
    flags += ["--LabApp.news_url=None", "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate"]
    with subprocess.Popen(
        ["site/bin/batchlens", "lab", "empty", *flags, "--LabApp.extension_manager=readonly"]
    ) as server:

        def answers():
            try:
                return httpx.get(f"http://127.0.0.1:{port}/api").is_success
            except httpx.HTTPError:
                return False

        try:
            eventually(answers, 60)
            yield f"http://127.0.0.1:{port}"
        finally:
            server.terminate()


def test_flipping_a_switch_changes_the_result(lab):
    assert len(list(Path("empty/notebooks").glob("*.ipynb"))) == 6 and Path("empty/data/recorded").is_dir()
    cell = 'import batchlens as bl; assert "bundled" in bl.DATA.parts; bl.example("practice-one-cause").explore()'
    kernel = {"kernelspec": {"name": "python3", "display_name": "Python 3"}}
    nbformat.write(
        nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(cell)], metadata=kernel), "empty/try.ipynb"
    )
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page(
            viewport={"width": 1300, "height": 1100}
        )
        page.goto(f"{lab}/lab/tree/try.ipynb?token=t")
        page.get_by_text("| Idle").wait_for(timeout=90_000)
        page.locator(".jp-Cell .cm-content").first.click()
        page.keyboard.press("Shift+Enter")
        outcome = page.locator(".widget-html .bl .tag").first
        expect(outcome).to_have_text("corrupt", timeout=60_000)
        page.get_by_label("--chunked-prefill").uncheck()
        expect(outcome).to_have_text("clean", timeout=30_000)
        page.screenshot(path="explorer.png")
