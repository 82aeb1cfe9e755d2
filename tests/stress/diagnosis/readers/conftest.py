from unittest import mock

import pytest

from stress._diagnosis.readers import content


@pytest.fixture(scope="class")
def without_sources():
    """Skip the parsing of source files, which costs more than reading a dump."""
    with mock.patch.object(content, "with_source", lambda dump: dump):
        yield
