"""gdb's backtraces of C++ programs."""

import re

import pytest

from tests.stress.diagnosis.readers.damage import SAMPLES, diagnose
from tests.stress.diagnosis.support import DUMPS

LLVM_12 = (DUMPS / "llvm12-gdb.txt").read_text()
LLVM_23 = (SAMPLES / "llvm23-gdb.txt").read_text()


@pytest.mark.parametrize("name", ["llvm::parallel::detail::TaskGroup::~TaskGroup()", "~TaskGroup"])
@pytest.mark.parametrize("workers_start_is_shown", [True, False])
def test_a_frame_inlined_from_a_libcxx_header_is_judged_by_its_function(
    name, workers_start_is_shown
):
    inlined = f"{name} () at /usr/bin/../include/c++/v1/__mutex_base:406"
    text = LLVM_12.replace("llvm::parallel::detail::TaskGroup::~TaskGroup() ()", inlined)
    text = re.sub(r"(?m)^(#[67] .*in |#7  )llvm::parallel.*$", r"\1verify() ()", text)
    if not workers_start_is_shown:
        text = re.sub(r"(?m)^#1\d .*\n", "", text)
    assert diagnose(text).cause == "pool-starvation"


@pytest.mark.parametrize("call", ["sem_timedwait", "sem_clockwait", "sem_wait"])
def test_a_semaphores_timeout_shows_in_the_name_of_the_call(call):
    text = re.sub(r"\(.*abstime=.*\) at", "() at", (SAMPLES / "timed.gdb.txt").read_text())
    found = diagnose(text.replace("__new_sem_wait_slow64", call))
    assert found.cause == ("blocked" if call == "sem_wait" else "running")


def test_a_timeout_shows_in_the_arguments():
    assert diagnose((SAMPLES / "timed.gdb.txt").read_text()).cause == "running"


def test_a_helping_worker_wants_the_mutex_that_it_holds():
    (finding,) = diagnose(LLVM_23).findings
    assert (finding.kind, finding.threads) == ("self-deadlock", ("thread 2",))
    assert ("./nest.cpp", 22) in finding.lines


@pytest.mark.parametrize(
    ("changes", "holds_it"),
    [
        ({r" at \./nest\.cpp:\d+": "", r"\(\w+=.*\) at": "() at"}, True),  # no debug information
        ({"llvm::parallel": "walk::children"}, True),  # plain recursion on a global mutex
        ({"llvm::parallel": "walk::children", " <cache_mutex>": ""}, False),  # each node's own
        ({r"nest\.cpp:23": "nest.cpp:21"}, False),  # the outer call has not locked yet
    ],
)
def test_the_outer_call_must_seem_to_hold_the_same_mutex(changes, holds_it):
    text = LLVM_23
    for pattern, replacement in changes.items():
        text = re.sub(pattern, replacement, text)
    assert ("self-deadlock" in [finding.kind for finding in diagnose(text).findings]) == holds_it
