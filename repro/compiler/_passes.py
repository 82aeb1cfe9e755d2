"""The pass manager: function passes over functions in parallel, with a verifier after each."""

from collections.abc import Callable, Sequence
from operator import attrgetter
from typing import Generic, NamedTuple, TypeVar

from repro._catalog import Loop
from repro.compiler._ir import FUNCTION, MODULE, Operation
from repro.compiler._source import Diagnostic, InvalidIR
from repro.compiler._verifier import gather, verify

_R = TypeVar("_R")


class PassResult(NamedTuple, Generic[_R]):
    # The function's name, after those of the named modules around it.
    path: tuple[str, ...]
    report: _R


def run_passes(
    module: Operation, passes: Sequence[Callable[[Operation], _R | None]], loop: Loop
) -> list[PassResult[_R]]:
    """Verify `module`, then run the passes on each function in it, changing it in place.

    Returns what the passes report, in input order. Raises InvalidIR with the errors of the input,
    or else with those of every function that a pass broke. Blocks until `loop` returns.
    """
    if errors := verify(module, loop):
        raise InvalidIR(*errors)

    def run(op: Operation, path: tuple[str, ...], depth: int) -> list[PassResult[_R] | Diagnostic]:
        if op.symbol is not None:
            path = (*path, op.symbol)
        inner = _modules_and_functions(op)
        # Inner functions go first, since verifying this one reads them.
        found = gather(loop, depth, len(inner), lambda index: run(inner[index], path, depth + 1))
        if op.name != FUNCTION or any(isinstance(each, Diagnostic) for each in found):
            return found
        own: list[PassResult[_R] | Diagnostic] = []
        for function_pass in passes:
            report = function_pass(op)
            if errors := verify(op, loop, depth=depth):
                return [*errors]
            if report is not None:
                own.append(PassResult(path, report))
        return own + found

    found = run(module, (), 0)
    if errors := [each for each in found if isinstance(each, Diagnostic)]:
        raise InvalidIR(*sorted(errors, key=attrgetter("offset")))
    return [each for each in found if not isinstance(each, Diagnostic)]


def _modules_and_functions(owner: Operation) -> list[Operation]:
    found = []
    for region in owner.regions:
        for block in region:
            for op in block.operations:
                if op.name in (MODULE, FUNCTION):
                    found.append(op)
                elif op.regions:
                    found += _modules_and_functions(op)
    return found
