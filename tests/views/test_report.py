import csv
import re
import subprocess
import sys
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
        not tags(page) & {"script", "link"} and "confidential" in page and page.index("Fix:") < page.index("The sweep")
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
        for fact in ("Cause: --a", "crash", "--kv-cache-dtype fp8", "LEVEL=3", "fast: true"):
            assert fact in text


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
    assert "About gardens, part 7." in bl.Investigation(folder="run").report().read_text().split("<h2>reproduce.py")[1]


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


def test_the_report_opens_with_values_and_its_command_runs_as_printed():
    base = f'{MOCK} --causes dtype --note "it\'s \\$5" --config {{config}}'
    failing = {"command": f"{base} --dtype fp8 --block-size 16", "config": {"at": "{port}"}, "env": {"LEVEL": "a b"}}
    working = failing | {"command": f"{base} --block-size 128"}
    case = bl.Investigation(mock_case("", failing=failing, working=working), "run")
    case.toggle("--block-size", concurrency=6)
    case.isolate()
    text = case.report().with_suffix(".md").read_text()
    assert "Cause: --dtype fp8." in text and "| 6 | with --block-size 128 in place of 16 |" in text
    assert "version are unknown" in text[: text.index("## The fix")]
    script = re.search(r"(?s)```sh\n(.*?)\n```", text)[1]
    echoing = script.replace(sys.executable, 'sh -c \'printf "%s\\n" "$LEVEL" "$@"\' -')
    words = subprocess.run(["sh", "-c", echoing], capture_output=True, text=True, check=True).stdout.splitlines()
    assert words[0] == "a b" and "it's $5" in words and words[words.index("--port") + 1] == "8000"
    assert Path(words[words.index("--config") + 1]).read_text() == "at: 8000\n"


def test_a_long_output_opens_at_its_damage_and_not_at_its_drift():
    run = bl.judge(bl.DATA / "captures" / "held-corrupt-llamacpp-q8-kv8-late-500.jsonl.gz")
    for pair in (pair for pair in run.pairs if pair.label.symptom == "wrong tokens"):
        parts = [pair.stretch(part) for part in ("before", "inside", "after")]
        assert "".join(span.text for spans in parts for span in spans) == pair.output.body
        [onset] = [span for span in parts[1] if span.is_onset]
        assert pair.label.onset > 200 and onset.margin > 0 and pair.expected


def test_a_switch_takes_what_needs_it_along():
    Path("mine.yaml").write_text("name: x\nsuspects: [{name: --a}, {name: --b, needs: --a}]")
    explorer = bl.Investigation(mock_case("--causes a", engine="mine.yaml"), "run").explore()
    needed, needing = explorer.switches["--a"], explorer.switches["--b"]
    explorer.status.value = "Stopped."
    needed.value = False
    assert (needing.value, needing.disabled, explorer.off, explorer.status.value) == (False, True, ["--a", "--b"], "")
    needed.value = True
    assert (needing.value, needing.disabled, explorer.off) == (True, False, [])


def test_the_explorer_launches_at_concurrency_1_where_the_fault_needs_no_load():
    explorer = bl.Investigation(mock_case("--causes a --window 1 99 --rate 1"), "run").explore()
    explorer.switches["--a"].value = False
    explorer.button.click()
    explorer.worker.join(60)
    assert explorer.concurrency.value == 1 and "tag clean" in explorer.result.value


def test_the_browser_searches_what_it_shows_and_filters_by_concurrency():
    rows = [{"prompt": "p", "text": text, "concurrency": level} for text, level in (("sole", 1), ("a", 2), ("b", 4))]
    browser = bl.Browser(bl.judge(rows))
    for words, level, count in (("none", "all", 0), ("sole", "all", 3), ("sole", 4, 1)):
        browser.words.value, browser.level.value = words, level
        assert len(browser.matching) == count


def test_mistakes_get_one_line_of_advice():
    case = bl.example("practice-two-causes")
    sweep, found = case.sweep(), case.isolate()
    assert case.toggle(found.fix).outcomes == ["corrupt", "clean"]
    for mistake, advice in [
        (lambda: sweep.plot("margin"), "did you mean margins"),
        (lambda: sweep.example("Corrupted"), "did you mean corrupt"),
        (lambda: case.toggle(found.next), "names of options"),
        (lambda: case.toggle("fuse-qkv", concurrency=3), "set LIVE = True"),
        (lambda: bl.Browser(case), "shows a run"),
        (lambda: bl.Investigation({"failing": "vllm serve m", "url": "127.0.0.1:1"}), "not both"),
    ]:
        with pytest.raises(bl.InputError, match=advice) as error:
            mistake()
        assert len(error.value._render_traceback_()) == 1


@pytest.mark.filterwarnings("error")
def test_there_is_nothing_to_estimate_for_a_running_server():
    assert "no options to search" in bl.Investigation({"url": "127.0.0.1:1"}).estimate()
