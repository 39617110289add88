import pytest


@pytest.fixture(autouse=True)
def own_folder_and_no_keys(tmp_path, tmp_path_factory, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path_factory.getbasetemp() / "state"))
    for name in ("OPENAI_API_KEY", "BATCHLENS_API_KEY"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture
def log(tmp_path):
    """Where a mock server notes its launches and requests."""
    return tmp_path / "journal.jsonl"
