"""A wheel, installed elsewhere, opened in JupyterLab in a real browser."""

import os
import re
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import httpx
import nbformat
import psutil
import pytest
from batchlens.servers.launch import free_port
from playwright.sync_api import expect, sync_playwright
from support import ENGINES, ROOT, eventually

pytestmark = pytest.mark.engine
expect.set_options(timeout=180_000)
QUIET = [
    "--LabApp.news_url=None",
    "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
    "--LabApp.extension_manager=readonly",
]


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    """The address and the folder of a JupyterLab."""
    home = tmp_path_factory.mktemp("lab")
    subprocess.run([sys.executable, "-m", "build", "--wheel", "--outdir", home, ROOT], check=True, capture_output=True)
    install = ["install", "--quiet", "--no-deps", "--target", home / "site", *home.glob("*.whl")]
    subprocess.run([sys.executable, "-m", "pip", *install], check=True)
    env = os.environ | {"PYTHONPATH": f"{home / 'site'}:{sysconfig.get_path('purelib')}"}
    env |= {name: str(home / name) for name in ("JUPYTERLAB_WORKSPACES_DIR", "JUPYTER_DATA_DIR", "XDG_STATE_HOME")}
    with free_port() as port:
        flags = ["--no-browser", "--ip", "127.0.0.1", "--port", str(port), "--IdentityProvider.token=t", *QUIET]
        with subprocess.Popen([home / "site/bin/batchlens", "lab", home / "mine", *flags], env=env) as server:
            try:
                eventually(lambda: answers(f"http://127.0.0.1:{port}/api"), 90)
                yield f"http://127.0.0.1:{port}", home / "mine"
            finally:
                server.terminate()


def answers(url):
    try:
        return httpx.get(url).is_success
    except httpx.HTTPError:
        return False


@pytest.fixture
def page():
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page(
            viewport={"width": 1300, "height": 6000}
        )
        page.set_default_timeout(120_000)
        yield page


def choose(page, menu, command):
    page.locator(".lm-MenuBar-itemLabel", has_text=re.compile(f"^{menu}$")).click()
    page.locator(".lm-Menu-itemLabel", has_text=re.compile(f"^{command}$")).click()


def test_it_opens_on_the_first_notebook_which_reads_well_untrusted(lab, page):
    url, folder = lab
    assert len(list(folder.glob("notebooks/*.ipynb"))) == 7 and (folder / "data/recorded").is_dir()
    page.goto(f"{url}/?token=t")
    expect(page.get_by_role("heading", name="1. A first investigation")).to_be_visible()
    expect(page.locator(".bl .tag").first).to_have_css("background-color", "rgb(184, 74, 0)")
    expect(page.locator(".bl .onset").first).to_have_css("border-left-width", "3px")
    page.screenshot(path="untrusted.png")


def test_notebook_6_launches_and_stops_a_real_engine(lab, page):
    url, folder = lab
    model = folder / "model.gguf"  # by which this test's servers are known
    model.symlink_to(ENGINES / "smol-q8_0.gguf")
    working = f"{ENGINES}/llama/bin/llama-server -m {model} -np 8 -kvu --spec-ngram-simple-size-n 2"
    working += " --spec-ngram-simple-size-m 16"
    case = {"failing": f"{working} -c 512 --spec-type ngram-simple -ub 256", "working": f"{working} -c 2048"}
    case |= {"concurrency": [8], "workload": {"prompts": str(ROOT / "data/cases/copy-prompts.txt")}, "rule_out": 0.2}
    notebook = nbformat.read(folder / "notebooks/06-your-own-server.ipynb", as_version=4)
    next(cell for cell in notebook.cells if "LIVE = False" in cell.source).source = f"LIVE = True\nCASE = {case}"
    for cell in (cell for cell in notebook.cells if cell.cell_type == "code"):
        # The search is another test's, and would leave no setup untried.
        cell.outputs, cell.source = [], cell.source.replace("case.isolate()", "case.conclusion()")
    nbformat.write(notebook, folder / "notebooks/live.ipynb")

    def servers():
        return [one for one in psutil.process_iter(["cmdline"]) if str(model) in (one.info["cmdline"] or [])]

    page.goto(f"{url}/lab/workspaces/live/tree/notebooks/live.ipynb?token=t")
    page.get_by_text("| Idle").wait_for()
    choose(page, "Run", "Run All Cells")
    launch, stop = (page.get_by_role("button", name=name, exact=True) for name in ("Launch", "Stop"))
    explorer = page.locator(".widget-vbox", has=launch)
    expect(explorer.locator(".tag").first).to_have_text("corrupt", timeout=400_000)

    def start():
        explorer.get_by_label("--spec-type").uncheck()
        expect(launch).to_be_enabled()
        launch.dblclick()
        eventually(servers, 60)
        expect(stop).to_be_enabled()

    def has_stopped():
        expect(explorer).to_contain_text("Stopped.")
        expect(stop).to_be_disabled()
        assert not servers()

    start()
    page.locator(".jp-CodeCell .cm-content").last.click()
    page.keyboard.press("Control+Enter")
    expect(page.locator(".jp-CodeCell .jp-InputPrompt").last).to_have_text(
        f"[{len(page.locator('.jp-CodeCell').all()) + 1}]:"
    )
    assert len(servers()) == 1
    stop.click()
    has_stopped()

    start()
    choose(page, "Kernel", "Interrupt Kernel")
    has_stopped()

    explorer.get_by_label("--spec-type").check()
    explorer.get_by_label("-ub").uncheck()
    expect(explorer).not_to_contain_text("Stopped.")
    launch.click()
    expect(explorer).to_contain_text("Trial 3: without -ub.")
    eventually(lambda: not servers())
    expect(page.locator("[data-mime-type='application/vnd.jupyter.stderr']", has_text="Error")).to_have_count(0)
    explorer.screenshot(path="explorer.png")
    assert Path(folder, "notebooks/runs/my-server/report.html").exists()
