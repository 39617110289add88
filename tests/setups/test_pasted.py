"""Launch commands as people post them."""

import re
from pathlib import Path

import batchlens as bl
import pytest
import yaml

REPORTS = yaml.safe_load(Path(__file__).with_name("pasted.yaml").read_text("utf-8"))


def tried(report):
    """The options of a report's command, or the message that refuses it."""
    for name, text in report.get("files", {}).items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)
    try:
        return bl.Investigation({"failing": report["command"]}, "run").board
    except bl.InputError as refusal:
        return str(refusal)


def has_culprit(board, report):
    def is_option(name):
        try:
            return bool(board.named(name))
        except bl.InputError:
            return False

    return not isinstance(board, str) and all(map(is_option, report["culprit"]))
