import importlib.util
import os
from contextlib import ExitStack

import pytest
from hypothesis import settings
from media import snowy_pair, write_video

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


def pytest_configure(config):
    """Other tests expect what desnow chooses on a CPU, so only `-m gpu` sees a GPU."""
    if config.option.markexpr != "gpu":
        os.environ["CUDA_VISIBLE_DEVICES"] = "-1"


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not has_cuda():
        (pytest.fail if os.environ.get("DESNOW_REQUIRE_GPU") else pytest.skip)("needs a CUDA device, and -m gpu")


def has_cuda():
    return importlib.util.find_spec("torch") and importlib.import_module("torch").cuda.is_available()


@pytest.fixture(scope="session", autouse=True)
def own_cache(tmp_path_factory):
    """Engines and converted checkpoints stay out of the cache of whoever runs the tests."""
    os.environ["DESNOW_CACHE"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(scope="session")
def pair():
    """A snowy clip and the same clip without snow."""
    return snowy_pair()


@pytest.fixture(scope="session")
def snowy_file(pair, tmp_path_factory):
    return write_video(tmp_path_factory.mktemp("media") / "snowy.y4m", pair.snowy)


@pytest.fixture
def rig(tmp_path):
    """Call it with anything that has `stop`, to have that stopped when the test ends."""
    import rig as parts

    def own(part):
        running.callback(part.stop)
        return part

    def new_server():
        if not parts.MEDIAMTX:
            pytest.skip("needs mediamtx on the PATH")
        return own(parts.Server(tmp_path))

    with ExitStack() as running:
        own.folder, own.server = tmp_path, new_server
        own.desnow = lambda *arguments, **options: own(parts.Desnow(tmp_path, *arguments, **options))
        yield own


@pytest.fixture
def server(rig):
    return rig.server().start()
