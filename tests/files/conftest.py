import pytest

from waterspout.connectors.files import lines


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def small_stripes(monkeypatch):
    """Tasks share even a small file."""
    monkeypatch.setattr(lines, "STRIPE_BYTES", 256)
