"""`pytest -p stress.pytest_plugin`: say why a test timed out or pytest cannot exit, and then end.

The failure gains the diagnosis. Stuck threads cannot be stopped, so whatever waits for them next
is interrupted too: the test's own `with pool:`, a fixture's teardown, and the interpreter's exit.
Until a test times out or leaves a thread behind, the plugin changes nothing.
"""

import os
import sys

import pytest

# Our own `repro` must be found, even if the project has a repro.py in the current folder.
sys.path.insert(0, os.path.dirname(os.path.dirname(__file__)))
try:
    from repro._support import release_package_names
    from stress._diagnosis import Leftovers
    from stress._plugin import CrashReports, ExitGuard, TimeoutDiagnosis
finally:
    del sys.path[0]

__all__: list[str] = []


def pytest_addoption() -> None:
    release_package_names()


def pytest_configure(config: pytest.Config) -> None:
    leftovers = Leftovers()
    config.pluginmanager.register(TimeoutDiagnosis(leftovers), "taskgroup-diagnosis")
    config.pluginmanager.register(ExitGuard(leftovers), "taskgroup-exit")
    config.pluginmanager.register(CrashReports(), "taskgroup-crashes")
