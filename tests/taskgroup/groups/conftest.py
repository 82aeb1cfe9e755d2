from tests.taskgroup.loops.conftest import clock, context  # noqa: F401
