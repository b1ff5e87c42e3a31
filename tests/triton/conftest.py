import os

import pytest


@pytest.fixture(scope="session", autouse=True)
def private_triton_cache(tmp_path_factory):
    os.environ["TRITON_CACHE_DIR"] = str(tmp_path_factory.mktemp("triton"))
