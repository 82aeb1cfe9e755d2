"""A result in plain text."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from repro.explorer._result import Result


def explain(result: "Result") -> str:
    lines = [f"{result.verdict}: {result.reason}", *result.assumptions, str(result.schedule)]
    if result._trace is not None:
        lines += [f"{s.before.name} {s.before.op} {s.before.where}" for s in result._trace.steps]
    return "\n".join(lines)
