import pytest

from stress._diagnosis import live


@pytest.fixture(autouse=True)
def patient(monkeypatch):
    """A quick look gives up on a probe that is slow to answer. A test must not."""
    monkeypatch.setattr(live, "_QUICK_SECONDS", 30.0)
