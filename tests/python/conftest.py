import pytest


@pytest.fixture(autouse=True, scope="session")
def private_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CINN_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
        yield
