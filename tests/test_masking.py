import json
import shlex

import pytest
from batchlens.masking import Redactor

NESTED = json.dumps({"extra": {"password": "hunter2"}}, separators=(",", ":"))


@pytest.mark.parametrize(
    "text",
    [
        f"--kv-transfer-config {shlex.quote(NESTED)}",
        json.dumps(["--kv-transfer-config", NESTED]),
        repr(["--admin-api-key", "hunter2", "--a"]),
        "Namespace(api_key=['hunter2'], port=1)",
        "api_key: hunter2",
        "redis://me:hunter2@host",
    ],
)
def test_a_key_is_masked_however_it_is_printed(text):
    assert Redactor().text(text).replace("me:", "") == text.replace("me:", "").replace("hunter2", "REDACTED")


@pytest.mark.parametrize(
    "words", [["--fusion-pass", "on"], ["--max-prefill-token", "8192"], ["--per_token", "--a"], ["--max-token=8"]]
)
def test_a_setting_whose_name_ends_like_a_secret_is_kept(words):
    assert Redactor(words).value(words) == words and Redactor().text(" ".join(words)) == " ".join(words)


@pytest.mark.parametrize("name", ["--api-key", "--db-pass", "--admin-token", "DB_PASS"])
def test_a_numeric_key_is_still_a_key(name):
    assert Redactor().value({name: "1234"}) == {name: "REDACTED"}
    assert Redactor().text(f"--max-len 8 {name}=1234") == f"--max-len 8 {name}=REDACTED"


def test_a_key_that_holds_a_quote_is_masked_whole():
    assert Redactor().text(json.dumps({"api_key": 'hun"ter2'})) == '{"api_key": "REDACTED"}'
