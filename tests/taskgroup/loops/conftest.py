import pytest

from taskgroup import Context


@pytest.fixture(autouse=True)
def context():
    """Four workers, whatever the machine. Nothing may be left open in it."""
    with Context(4) as context:
        yield context
    assert context.statistics().active == 0
