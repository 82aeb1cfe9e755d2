"""Analyses one body: calls it with a description of an item, and judges what it did."""

from types import BuiltinFunctionType, MethodDescriptorType
from typing import Any

from taskgroup._races import bytecode, calls, indexes, peek, process
from taskgroup._races.finding import LocatedFinding, Where, not_analysed
from taskgroup._races.frame import AbstractFrame, Analysis, Effect, FrameState
from taskgroup._races.heap import Heap
from taskgroup._races.values import UNNAMED, share
from taskgroup._races.verdict import judge


def analyse(body: object, iterables: int = 1) -> list[LocatedFinding]:
    """Never raises an `Exception`: a fault in the check is reported as a gap in it."""
    name, where = "the body", Where()
    try:
        name, function = _name(body), peek.innermost(body)
        if function is not None:
            code, module = function.__code__, peek.module_name(function.__globals__)
            name = code.co_qualname
            where = Where(code.co_filename, code.co_firstlineno, module, id(code))
        if not bytecode.knows_this_interpreter():
            reason = (
                "the check reads the bytecode of CPython 3.11 to 3.15, so here it checks no body"
            )
            return [not_analysed(name, reason, where)]
        home = peek.package(function) if function else ""
        analysis = Analysis(home, calls.call, process.names_by_id())
        loop = _call_body(analysis, body, iterables)
        if analysis.skipped:
            reason = f"it reaches more code than the check's budget, such as `{analysis.skipped}`"
            loop.record(not_analysed(name, reason, where))
        if analysis.understood:
            return judge(loop.effects)
        reason = "it has no Python code that the check can reach"
    except Exception as error:
        reason = f"the check failed with {type(error).__name__}"
    return [not_analysed(name, reason, where)]


def _call_body(analysis: Analysis, body: object, iterables: int) -> AbstractFrame:
    found: list[Effect] = []
    while True:
        loop = AbstractFrame(analysis, FrameState([], {}, Heap(), frozenset()))
        loop.call((share(UNNAMED, body),), *indexes.item_arguments(iterables))
        found += loop.effects
        if analysis.skipped or analysis.relied_on.isdisjoint(analysis.written):
            loop.effects = list(dict.fromkeys(found))
            return loop
        # An object decided a branch before the body was seen to replace it, so start again.
        analysis.relied_on.clear()
        analysis.summaries.clear()


def _name(body: Any) -> str:
    if peek.is_partial(body):
        body = peek.stored(body, "func")
    if peek.is_a(body, BuiltinFunctionType, MethodDescriptorType):
        return str(body.__name__)
    return peek.class_name(body if peek.is_a(body, type) else type(body))
