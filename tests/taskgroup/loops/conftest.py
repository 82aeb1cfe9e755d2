import types

import pytest

from taskgroup import Context
from taskgroup._core import deadlines
from taskgroup._loops import chunks


@pytest.fixture(autouse=True)
def context():
    """Four workers, whatever the machine. Nothing may be left open in it."""
    with Context(4) as context:
        yield context
    assert context.statistics().active == 0


@pytest.fixture
def clock(monkeypatch):
    """The clock that timeouts read. It stands still until a test sets `now`."""
    clock = types.SimpleNamespace(now=0.0, monotonic=lambda: clock.now)
    monkeypatch.setattr(deadlines, "time", clock)
    monkeypatch.setattr(chunks, "time", clock)
    return clock
