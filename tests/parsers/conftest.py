import pytest

pytest.register_assert_rewrite("support")


@pytest.fixture(autouse=True)
def private_folder(tmp_path, monkeypatch):
    """Each test works in an empty folder, with an empty cache."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("CINN_CACHE_DIR", str(tmp_path / "cache"))
