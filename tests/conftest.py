import os
import signal
from pathlib import Path

import pytest
from hypothesis import settings

from tests.noise import assert_pool_holds_level

settings.register_profile("quick", derandomize=True, max_examples=25, deadline=None, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def real_data():
    folder = Path(os.environ.get("MEGDASK_TEST_DATA", Path(__file__).parents[2] / "shared" / "data"))
    if not folder.is_dir():
        pytest.skip(f"no real recordings at {folder}; set MEGDASK_TEST_DATA")
    return folder


@pytest.fixture(scope="module", autouse=True)
def pooled_false_positives():
    yield
    assert_pool_holds_level()


def pytest_configure():
    """A shell's background jobs ignore Ctrl-C, and so would the drivers that the tests interrupt."""
    if signal.getsignal(signal.SIGINT) == signal.SIG_IGN:
        signal.signal(signal.SIGINT, signal.default_int_handler)
