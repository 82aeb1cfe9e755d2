import os
import sys

import pytest
from hypothesis import HealthCheck, settings

# Seeded and quick. No deadline: a test's verdict must not depend on how busy the machine is.
settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=50,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def gil_stays_off_if_asked():
    yield
    if os.environ.get("TASKGROUP_TESTS_NEED_NO_GIL"):
        assert not sys._is_gil_enabled(), "something turned the GIL on during the tests"
