"""Analyses one body."""

import dis

from taskgroup._races import peek
from taskgroup._races.finding import Finding, Report, Where, not_analysed


def analyse(body: object) -> list[Report]:
    """Assignments to `global` and `nonlocal` names."""
    function = peek.innermost(body)
    if function is None:
        return [not_analysed(peek.class_name(type(body)), "it has no Python code", Where())]
    code, reports = function.__code__, []
    for op in dis.get_instructions(code):
        if op.opname == "STORE_GLOBAL" or (
            op.opname == "STORE_DEREF" and op.argval in code.co_freevars
        ):
            line = (op.positions and op.positions.lineno) or code.co_firstlineno
            where = Where(code.co_filename, line, peek.module_name(function.__globals__), id(code))
            message = f"every item assigns `{op.argval}`. Use parallel_reduce, or hold a lock."
            reports.append(Report(Finding(op.argval, line, message, code.co_filename), where))
    return reports
