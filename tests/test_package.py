"""What the packages export and import, and the types that users see."""

import ast
import sys

import pytest

import taskgroup
from tests.support import ROOT, python, script

# Released names. Add to this list; never take from it.
EXPORTS = """
CancelledError Context DeadlockError OrderedHandler ParallelSafetyWarning ResultIterator
Statistics Task TaskGroup
ThreadPoolExecutor cancelled emit find_races ordered_diagnostics parallel_for parallel_imap
parallel_map parallel_reduce run_async set_default_context
"""


def test_the_export_list_is_the_whole_api():
    assert sorted(taskgroup.__all__) == EXPORTS.split()
    assert {name for name in dir(taskgroup) if name[0] != "_"} - {"llvm"} == set(EXPORTS.split())
    assert all(getattr(taskgroup, name).__doc__ for name in taskgroup.__all__)


def test_importing_the_library_starts_no_thread_and_loads_only_the_standard_library():
    out = script("""
        import sys, threading
        before = set(sys.modules)
        import taskgroup.llvm
        from taskgroup import *
        loaded = {name.partition(".")[0] for name in set(sys.modules) - before}
        print(loaded - sys.stdlib_module_names, threading.active_count())
    """)
    assert out == "{'taskgroup'} 1\n"


def imports(path):
    for node in ast.walk(ast.parse(path.read_text("utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def imported_by(pattern):
    found = {name for path in ROOT.glob(pattern) for name in imports(path)}
    assert found
    return found


def packages(names):
    return {name.partition(".")[0] for name in names} - sys.stdlib_module_names


def test_imports_go_one_way():
    assert packages(imported_by("taskgroup/**/*.py")) == {"taskgroup"}
    assert "stress" not in packages(imported_by("repro/**/*.py"))
    assert "taskgroup" not in packages(imported_by("repro/explorer/**/*.py"))


def test_the_port_and_the_context_pool_do_not_import_each_other():
    assert not any(name.startswith("taskgroup.llvm") for name in imported_by("taskgroup/*.py"))
    ours = [name for name in imported_by("taskgroup/llvm/*.py") if name.startswith("taskgroup.")]
    assert {name.split(".")[1] for name in ours} <= {"llvm", "_base"}


@pytest.mark.slow
def test_types_carry_through(tmp_path):
    program = tmp_path / "typed.py"
    program.write_text("""
import operator
from concurrent.futures import Future
from typing import assert_type
from taskgroup import *

assert_type(parallel_map(str, [1]), list[str])
assert_type(parallel_map(len, ["a"], errors="return", limit=2), list[int | Exception])
assert_type(next(parallel_imap(len, ["a"])), int)
assert_type(parallel_reduce(len, ["a"], combine=operator.add, initial=0), int)
assert_type(ThreadPoolExecutor().submit(len, "a"), Future[int])
with TaskGroup() as group:
    assert_type(group.spawn(len, "a").result(), int)
    group.spawn(len, 1)  # type: ignore[arg-type]
parallel_map(len, [1])  # type: ignore[arg-type]

async def main() -> None:
    assert_type(await run_async(len, "a"), int)
""")
    done = python("-m", "mypy", "--strict", "--cache-dir", tmp_path / "cache", program, cwd=ROOT)
    assert done.returncode == 0, done.stdout + done.stderr
