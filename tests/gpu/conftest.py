import sys
from pathlib import Path

import pytest

sys.path.append(str(Path(__file__).parents[1] / "python"))  # for producers
pytest.register_assert_rewrite("support", "card")


@pytest.fixture(autouse=True)
def private_folder(tmp_path, tmp_path_factory, monkeypatch):
    """Each test works in an empty folder. They share a cache, which starts empty."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("CINN_CACHE_DIR", str(tmp_path_factory.getbasetemp() / "cache"))
