"""Real libraries whose pools starve; see libraries.py."""

import importlib.util

import pytest

from tests.support import ROOT, python

pytestmark = [pytest.mark.slow, pytest.mark.timeout(300)]


def rescues(package, library, tool):
    if not importlib.util.find_spec(package):
        pytest.skip(f"needs {package}, from the packages extra")
    done = python("-m", "tests.taskgroup.rescue.libraries", library, tool, cwd=ROOT, timeout=290)
    assert done.returncode == 0, done.stderr
    return int(done.stdout)


@pytest.mark.parametrize(
    "package, library",
    [
        ("dask", "dask_compute"),
        ("s3transfer", "s3transfer_subscriber"),
        ("apscheduler", "apscheduler_job"),
        ("langgraph", "langgraph_tasks"),
    ],
)
def test_the_rescue_cures_it(package, library):
    assert rescues(package, library, "rescue") > 0


def test_blocking_cures_a_grpc_handler_that_calls_its_own_server():
    assert rescues("grpc", "grpc_self_call", "executor") == 0
