"""The judge on real servers' outputs."""

import pytest
from benchmarks.judge import CAPTURES, Capture


@pytest.mark.parametrize("path", CAPTURES, ids=lambda path: path.name)
def test_no_verdict_is_wrong_with_logprobs_or_without(path):
    capture = Capture(path)
    (verdict, labels), wrong = capture.by_batchlens(), "healthy" if "corrupt" in path.name else "corrupt"
    assert wrong not in (verdict, capture.unread())
    if "corrupt" in path.name:
        assert verdict == "corrupt"
    if capture.has_truth:
        assert capture.errors([label.kind == "corrupt" for label in labels])["false"] <= 1
    if "transformers" in path.name:  # some of its early stops fall at the end of a sentence
        assert not capture.errors([label.kind == "corrupt" for label in labels])["missed"]
