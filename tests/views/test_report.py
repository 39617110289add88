import csv
from html.parser import HTMLParser
from pathlib import Path

import batchlens as bl
import pytest
from batchlens.views.report import GITHUB_LIMIT
from support import mock_case

HOSTILE = "=1+1 <script>alert(1)</script> ``` @someone $x$ \x1b[2J <|pad|> and more"


def tags(page):
    found, parser = set(), HTMLParser()
    parser.handle_starttag = lambda tag, attributes: found.add(tag)
    parser.feed(page)
    return found


def test_model_text_stays_text_everywhere():
    run = bl.judge([{"text": HOSTILE, "prompt": HOSTILE[:40], "concurrency": 8}, {"error": HOSTILE}])
    for page in (run.example()._repr_html_(), run._repr_html_(), bl.Browser(run).static()):
        assert "script" not in tags(page) and "\x1b" not in page
    assert "\x1b" not in repr(run) + repr(run.example())
    run.to_csv("o.csv")
    assert next(csv.DictReader(Path("o.csv").read_text("utf-8-sig").splitlines()))["text"].startswith("'=1+1")


@pytest.fixture
def case():
    prompts = [f"{HOSTILE} confidential {index} " + "lorem ipsum " * 900 for index in range(8)]
    case = bl.Investigation(mock_case("--causes '$a$'", "'--$a$' --b", workload={"prompts": prompts}), "run")
    case.isolate()
    return case


def test_reports_are_offline_bounded_and_can_be_private(case):
    page = case.report().read_text()
    text = Path("run/report.md").read_text()
    assert (
        not tags(page) & {"script", "link"} and "confidential" in page and page.index("Fix:") < page.index("Evidence")
    )
    assert len(text) <= GITHUB_LIMIT and "````text" in text and "more times]" in text and "attach reproduce.py" in text
    private = case.report("shared", private=True).read_text() + Path("shared/report.md").read_text()
    assert "confidential" not in private and "!!!!" not in private and "Fix:" in private


def test_the_explorer_launches_and_stops():
    explorer = bl.Investigation(mock_case("--causes a --pace 0.002"), "run").explore()
    assert "tag corrupt" in explorer.result.value and explorer.button.disabled
    explorer.switches["--a"].value = False
    for stops, shown in ((True, "not been tried"), (False, "tag clean")):
        explorer.button.click()
        worker = explorer.worker
        while stops and worker.is_alive():
            explorer.stopper.click()
            worker.join(0.01)
        worker.join(60)
        assert shown in explorer.result.value
    assert "text/html" in explorer._repr_mimebundle_()


def test_the_browser_filters_and_pages():
    browser = bl.Browser(bl.judge([{"text": f"answer {n}" + " <|pad|> x" * (n % 10 == 0)} for n in range(100)]))
    browser.kind.value = "corrupt"
    browser.page.value = 3
    assert "10 of 100" in browser.view.value and "answer 90" in browser.view.value
    browser.words.value = "ANSWER 20"
    assert "1 of 100" in browser.view.value
