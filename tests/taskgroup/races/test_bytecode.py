"""The translation against the interpreter's own account of its instructions."""

import dis
import importlib
import types

import pytest

from taskgroup import find_races
from taskgroup._races import bytecode

# Instructions that no function's code holds: those of module and class bodies, of the interpreter's
# own frames and of its specializer.
NOT_IN_FUNCTIONS = {
    *("LOAD_NAME", "STORE_NAME", "DELETE_NAME", "LOAD_LOCALS", "LOAD_CLASSDEREF", "IMPORT_STAR"),
    *("SETUP_ANNOTATIONS", "PRINT_EXPR", "CACHE", "RESERVED", "INTERPRETER_EXIT"),
    *("EXIT_INIT_CHECK", "ENTER_EXECUTOR", "TRACE_RECORD"),
}


def test_every_instruction_of_this_interpreter_is_known():
    for name, number in dis.opmap.items():
        if number < 256 and name not in NOT_IN_FUNCTIONS and "INSTRUMENTED" not in name:
            fake = types.SimpleNamespace(opname=name, arg=0, argval=("a", "b"), argrepr="exit")
            steps = list(bytecode._expand(fake, fake, None))
            assert steps or dis.stack_effect(number, 0 if number in _with_argument() else None) == 0


def _with_argument():
    return getattr(dis, "hasarg", range(dis.HAVE_ARGUMENT, 256))


def test_an_unknown_instruction_is_a_gap(monkeypatch):
    monkeypatch.delitem(bytecode._OPERATION, "BUILD_LIST")
    (finding,) = find_races(lambda x: [x])
    assert not finding.analysed and "BUILD_LIST" in finding.message


def test_a_newer_python_is_a_gap(monkeypatch):
    monkeypatch.setattr(bytecode, "_NEWEST", (3, 10))
    (finding,) = find_races(lambda x: x)
    assert not finding.analysed and "CPython 3.11 to 3.15" in finding.message


def functions_of(module):
    for thing in list(vars(module).values()):
        for each in vars(thing).values() if isinstance(thing, type) else [thing]:
            if isinstance(each, types.FunctionType) and each.__module__ == module.__name__:
                yield each


@pytest.mark.parametrize(
    "name",
    [
        "contextlib",
        "asyncio.taskgroups",
        "heapq",
        *(
            pytest.param(name, marks=pytest.mark.slow)
            for name in ["dataclasses", "statistics", "asyncio.tasks", "typing", "enum", "difflib"]
        ),
    ],
)
def test_the_stack_stays_in_step_on_the_standard_library(name, monkeypatch):
    from taskgroup._races import flow

    run_block, depths = flow._run_block, []

    def checked(frame, program, start):
        for target, state in run_block(frame, program, start):
            depths.append(len(state.stack) <= max(frame.code.co_stacksize, 1))
            if target == flow._RETURN:  # the compiler leaves nothing but the result
                depths.append(len(frame.state.stack) == 1)
            yield target, state

    monkeypatch.setattr(flow, "_run_block", checked)
    for function in functions_of(importlib.import_module(name)):
        for finding in find_races(function):
            # Paths that meet with stacks of different depths make the check fail.
            assert "the check failed" not in finding.message
            assert "does not know" not in finding.message
    assert depths and all(depths)
