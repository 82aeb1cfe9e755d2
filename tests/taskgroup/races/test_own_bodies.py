"""The project's own loop bodies raise no warning. Each runs in a process that has seen none."""

import builtins
import re

import pytest

from tests.support import ROOT, python

CHECKING = {"TASKGROUP_CHECK_RACES": "1"}

# Ends with a racy loop, whose warning proves that the check was on and would have been seen.
CONTROL = """
import taskgroup as _taskgroup
def _control(x):
    global _control_total
    _control_total = x
_taskgroup.parallel_for(_control, [1], context=_taskgroup.Context(1))
"""

# The compiler's bodies reach the whole verifier at each level of nesting, which is
# more than the usual budget covers.
LARGER_BUDGET = """
from taskgroup._races import frame, verdict
frame._MAX_STEPS *= 10
verdict._MAX_PAIRS *= 10
"""

WORKLOADS = """
from repro._demo.program import nested_loops
from repro._catalog import RUNTIMES
from repro._workloads import WORKLOADS
with RUNTIMES["context"].open(2) as loop:
    for name in {names}:
        WORKLOADS[name].prepare()(loop)
nested_loops("context")()
"""

EXAMPLES = [
    pytest.param(source, id=f"{page.name}-{number}")
    for page in [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
    for number, source in enumerate(
        re.findall(r"^```python\n(.*?)^```", page.read_text("utf-8"), re.MULTILINE | re.DOTALL), 1
    )
    if re.search(r"parallel_(for|map|imap|reduce)\b", source)
]


def assert_no_warning(source, folder):
    path = folder / "program.py"
    path.write_text(source + CONTROL, "utf-8")
    done = python(path, env=CHECKING, cwd=folder)
    assert done.returncode == 0, done.stderr
    warned = [line for line in done.stderr.splitlines() if "ParallelSafetyWarning" in line]
    # A built-in such as `int` is no body of the project's, and is rightly called not analysed.
    built_in = tuple(f"`{name}` was not analysed" for name in dir(builtins))
    warned = [line for line in warned if not any(gap in line for gap in built_in)]
    assert len(warned) == 1 and "`_control_total`" in warned[0], done.stderr


def test_the_workloads_and_the_demo(tmp_path):
    assert_no_warning(WORKLOADS.format(names=["shape", "tree"]), tmp_path)


@pytest.mark.slow
def test_the_compiler(tmp_path):
    assert_no_warning(LARGER_BUDGET + WORKLOADS.format(names=["verify", "compile"]), tmp_path)


@pytest.mark.slow
@pytest.mark.parametrize("suite", ["loops", "compiler"])
def test_the_benchmarks(suite, tmp_path):
    source = f"from stress._bench.{suite} import run\nlist(run(quick=True))\n"
    assert_no_warning(LARGER_BUDGET + source, tmp_path)


@pytest.mark.slow
@pytest.mark.parametrize("source", EXAMPLES)
def test_the_examples_in_the_docs(source, tmp_path):
    assert_no_warning(source, tmp_path)
