"""What the packages export and import, and the types that users see."""

import ast
import sys

import pytest

import taskgroup
from tests.support import ROOT, python, script

# Released names. Add to this list; never take from it.
EXPORTS = """
CancelledError Context DeadlockError Finding OrderedHandler ParallelSafetyWarning PerThread
PoolRescue ResultIterator Statistics Task TaskGroup ThreadPoolExecutor blocking cancelled emit
find_races ordered_diagnostics parallel_for parallel_imap parallel_map parallel_reduce
rescue_pools run_async set_default_context sleep
"""


def test_the_export_list_is_the_whole_api():
    assert sorted(taskgroup.__all__) == EXPORTS.split()
    assert {name for name in dir(taskgroup) if name[0] != "_"} - {"llvm"} == set(EXPORTS.split())


def test_importing_the_library_starts_no_thread_and_loads_only_the_standard_library():
    out = script("""
        import sys, threading
        before = set(sys.modules)
        import taskgroup.llvm
        from taskgroup import *
        loaded = {name.partition(".")[0] for name in set(sys.modules) - before}
        loaded.discard("_missing_stdlib_info")  # 3.15's own, but not on its list
        print(loaded - sys.stdlib_module_names, threading.active_count())
    """)
    assert out == "{'taskgroup'} 1\n"


def imports(path):
    for node in ast.walk(ast.parse(path.read_text("utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and not node.level:
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def test_the_library_imports_only_the_standard_library():
    names = {name for path in ROOT.glob("taskgroup/**/*.py") for name in imports(path)}
    assert {name.partition(".")[0] for name in names} - sys.stdlib_module_names == {"taskgroup"}


def reaches_inside_a_folder(importer, name):
    """Whether `name` is in a module of a folder that does not hold the file `importer`."""
    if name.partition(".")[0] not in ("taskgroup", "repro", "stress"):
        return False
    place = ROOT
    for part in name.split("."):
        outside = place != ROOT and place not in importer.parents
        # A package's own public modules and its folders are its interface to the other packages.
        allowed = place.parent == ROOT and ((place / part).is_dir() or not part.startswith("_"))
        is_module = (place / f"{part}.py").exists() or (place / part / "__init__.py").exists()
        if outside and is_module and not allowed:
            return True
        place /= part
    return False


def test_a_folder_is_used_through_its_init():
    """`make lint` holds the layers and forbids cycles; import-linter has no rule for this."""
    files = [
        path for top in ("taskgroup", "repro", "stress") for path in (ROOT / top).rglob("*.py")
    ]
    assert reaches_inside_a_folder(ROOT / "repro/_explore.py", "taskgroup._core.pool.Pool")
    assert not [
        f"{path.relative_to(ROOT)}: {name}"
        for path in files
        for name in imports(path)
        if reaches_inside_a_folder(path, name)
    ]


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
