"""The report in a real browser, on a phone and on paper."""

import shutil

import pytest
from playwright.sync_api import sync_playwright
from simulation import World, investigating

pytestmark = pytest.mark.system
OVERFLOWING = """[...document.querySelectorAll('td, th, pre, img')].filter(
    cell => cell.checkVisibility() && cell.getBoundingClientRect().right > document.documentElement.clientWidth + 1
).length"""


@pytest.mark.parametrize(("media", "width"), [("screen", 390), ("print", 718)], ids=["phone", "A4"])
def test_nothing_is_cut_off_with_24_long_names(media, width):
    names = [f"--a-rather-long-name-of-an-engine-option-{number}" for number in range(24)]
    with investigating(World(names, [[names[1]], [names[7], names[20]]])) as case:
        trials = case.isolate().trials.trials
        report = case.report("out").absolute()
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": width, "height": 900})
        page.emulate_media(media=media)
        page.goto(report.as_uri())
        widths = page.locator(".outcome td + td").evaluate_all("cells => cells.map(cell => cell.offsetWidth)")
        assert len(widths) == len(trials) >= 15 and min(widths) >= 12
        assert page.evaluate(OVERFLOWING) == 0 and page.evaluate("document.documentElement.scrollWidth") <= width
        assert page.locator("pre:visible", has_text="def reproduce(").count() == (media == "print")
