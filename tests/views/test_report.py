import csv
from html.parser import HTMLParser
from pathlib import Path

import batchlens as bl
import pytest
from batchlens.views.report import GITHUB_LIMIT
from support import MOCK, mock_case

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
    prompts = [f"{HOSTILE} confidential {index} " + "lorem-ipsum," * 900 for index in range(8)]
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


def test_a_private_report_holds_only_known_facts():
    # The mock prints its arguments, so its log ends as one does that quotes a request.
    base = f"{MOCK} --causes a+system-prompt --symptom crash --dsn 'Server=secret-host;Uid=me' --kv-cache-dtype fp8"
    base += """ --extra '{"tenant": "secret-tenant", "size": 12}' --log 'ValueError: bad request secret-prompt'"""
    shared = {"env": {"TEAM": "secret-team", "LEVEL": "3"}, "config": {"headers": ["X-Id: secret-id"], "fast": True}}
    setups = {
        "failing": shared | {"command": f"{base} --system-prompt 'secret-words here' --a"},
        "working": shared | {"command": f"{base} --system-prompt secret-other"},
    }
    case = bl.Investigation(mock_case("", **setups, note="secret-note", workload={"request": {"user": "secret-user"}}))
    case.isolate()
    case.report("public")
    case.report("private", private=True)
    assert "secret-words" in Path("public/report.md").read_text()
    for report in Path("private").iterdir():
        text = report.read_text()
        assert "secret" not in text and "CUDA" not in text and "mock_server" not in text
        assert all(fact in text for fact in ("Cause: --a", "crash", "--kv-cache-dtype fp8", "LEVEL=3", "fast: true"))


def test_a_private_report_does_not_name_an_option_by_its_value():
    case = bl.Investigation(
        {"failing": "server secret-new --port {port}", "working": "server secret-old --port {port}"}
    )
    case.enter("clean", off=case.trials.names)
    assert "secret" not in case.report(private=True).read_text() + (case.folder / "report.md").read_text()


def test_a_report_never_holds_an_earlier_cases_reproducer():
    def swept(topic):
        prompts = [f"About {topic}, part {n}." for n in range(8)]
        case = bl.Investigation(mock_case("--causes a --rate 1", workload={"prompts": prompts}), "run")
        case.sweep()
        return case

    swept("mergers").report()
    case = swept("gardens")
    assert "mergers" not in bl.Investigation(folder="run").report().read_text()
    case.report()
    assert "About gardens, part 7." in bl.Investigation(folder="run").report().read_text().split("Reproducer")[1]


def test_an_open_search_clears_nothing_and_says_how_to_go_on():
    options = " ".join(f"--o{index}" for index in range(24))
    case = bl.Investigation(mock_case("--causes o1,o7+o20 --rate 1", options), "run")
    found = case.isolate(budget=6)
    assert not found.complete and found.cleared == []
    text = bl.Investigation(folder="run").report().with_suffix(".md").read_text()
    assert "Ruled out" not in text and "The budget is spent" in text and "--budget" in repr(found)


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
