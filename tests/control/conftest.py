import pytest

from tests.control.counting import Counting


@pytest.fixture(autouse=True)
def _nothing_is_left_running(ends_background_runs):
    pass


@pytest.fixture
def counting(cli):
    return Counting(cli.folder)
