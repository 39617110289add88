"""Launch commands as people post them."""

from pathlib import Path

import batchlens as bl
import pytest
import yaml

REPORTS = yaml.safe_load(Path(__file__).with_name("pasted.yaml").read_text("utf-8"))


def board_of(report):
    for name, text in report.get("files", {}).items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)
    return bl.Investigation({"failing": report["command"]}, "run").board


@pytest.mark.parametrize("report", REPORTS, ids=lambda report: report["report"])
def test_the_culprit_is_an_option_or_the_message_says_what_to_write(report):
    if "advice" in report:
        with pytest.raises(bl.InputError) as refusal:
            board_of(report)
        assert report["advice"] in str(refusal.value)
    elif "missed" in report:
        board = board_of(report)
        with pytest.raises(bl.InputError, match="not one option"):
            board.named(report["culprit"][0])
    else:
        assert all(map(board_of(report).named, report["culprit"]))


@pytest.mark.parametrize(("later", "found", "commands"), [(False, 29, 32), (True, 14, 20)])
def test_the_shares_that_the_manual_states(later, found, commands):
    launches = [report for report in REPORTS if report.get("later", False) == later and "holds" not in report]
    assert (sum(report.keys().isdisjoint({"advice", "missed"}) for report in launches), len(launches)) == (
        found,
        commands,
    )
