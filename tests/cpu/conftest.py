import pytest
from native import Function


@pytest.fixture(autouse=True)
def private_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("CINN_CACHE_DIR", str(tmp_path / "cache"))


@pytest.fixture
def level(request, monkeypatch):
    """Compiles for the level of the architecture that the test is parametrized with."""
    monkeypatch.setenv("CINN_CPU", request.param)
    try:
        Function("fn main(x: f32[n]) {\nreturn x\n}")
    except RuntimeError as error:
        if "CINN_CPU" not in str(error):
            raise
        pytest.skip(str(error))
    return request.param
