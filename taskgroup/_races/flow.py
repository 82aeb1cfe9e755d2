"""Runs one call over every path, until what is known at each jump target stops changing."""

from collections.abc import Hashable, Iterator, Sequence

from taskgroup._races import conditions, heap, indexes
from taskgroup._races.bytecode import CONTROL, Program, Unsupported
from taskgroup._races.frame import AbstractFrame, Effect, FrameState
from taskgroup._races.operations import OPERATIONS
from taskgroup._races.values import OPAQUE, LockGuard, LockName, Value

_RETURN = -1
_MAX_PASSES = 64
UNFINISHED: Value = (OPAQUE, LockGuard(frozenset({LockName("<unknown>")})))
"""The result of a call that the budget cut short. It may be a context manager that takes a lock."""


def run(frame: AbstractFrame, program: Program) -> Value:
    """Give the call's result, and leave in `frame` its effects and the state it returns in."""
    first = frame.state
    # Only a block's last pass counts: an earlier one saw a loop's counter as its first value.
    edges: dict[int, dict[int, FrameState]] = {0: {_RETURN: first}}
    entries: dict[int, FrameState] = {}
    effects: dict[int, list[Effect]] = {}
    passes: dict[int, int] = {}
    pending = {0}
    # A join costs more where there are more variables and objects.
    while pending and frame.analysis.affords(program.code, frame.state.size() // 32):
        start = min(pending)
        pending.remove(start)
        arriving = list(edges[start].values())
        if start in entries and max(edges[start]) >= start:
            arriving.insert(0, entries[start])  # a loop's head only widens, so that this ends
        entry = join(arriving, (frame.path, start))
        if start in entries and _same(entry, entries[start]):
            continue
        passes[start] = passes.get(start, 0) + 1
        if passes[start] > _MAX_PASSES:
            raise Unsupported("its loops are too intricate")
        entries[start] = entry
        frame.state = entry.copy()
        frame.effects = effects[start] = []
        frame.in_loop = any(start in loop for loop in program.loops)
        leaving: dict[int, list[FrameState]] = {}
        for target, state in _run_block(frame, program, start):
            leaving.setdefault(target, []).append(state)
        for target, states in leaving.items():
            edges.setdefault(target, {})[start] = join(states, (frame.path, target))
            if target != _RETURN:
                pending.add(target)
    frame.effects = list(dict.fromkeys(effect for block in effects.values() for effect in block))
    if pending or _RETURN not in edges:
        frame.state = first
        return UNFINISHED if pending else (OPAQUE,)
    frame.state = join(list(edges[_RETURN].values()), frame.path)
    return frame.pop()


def _run_block(
    frame: AbstractFrame, program: Program, index: int
) -> Iterator[tuple[int, FrameState]]:
    """Run up to the next jump or target, and yield each place to go with its state."""
    state = frame.state
    while True:
        op = program.ops[index]
        frame.index, frame.line, frame.made = index, op.line, 0
        frame.analysis.steps += max(len(state.stack[-1]), 1) if state.stack else 1
        kept = state.stack[: op.handler[1]] if op.handler else []
        if op.name not in CONTROL:
            OPERATIONS[op.name](frame, op.arg)
        if op.handler and len(kept) == op.handler[1]:
            raised = state.copy()
            raised.stack = kept + [(OPAQUE,)] * op.handler[2]
            yield op.handler[0], raised
        index += 1
        if op.name == "return":
            yield _RETURN, FrameState(state.stack[-1:], {}, state.heap, state.acquired)
        elif op.name == "jump":
            yield op.arg[0], state
        elif op.name == "branch":
            yield from _branch(frame, index, *op.arg)
        elif op.name != "raise":
            if index not in program.targets:
                continue
            yield index, state
        return


def _branch(
    frame: AbstractFrame, following: int, target: int, condition: str | int
) -> Iterator[tuple[int, FrameState]]:
    state, value = frame.state, frame.pop()
    if isinstance(condition, int):
        yield following, state.copy()
        if condition == 1:  # the result of `yield from` takes the place of the iterator
            del state.stack[-2]
        elif condition == 2:
            del state.stack[-2:]
        yield target, state
        return
    test = conditions.meets(frame, value, condition)
    for place, possible in ((following, test.if_false), (target, test.if_true)):
        if possible:
            yield place, state.narrowed(test.subject, possible)


def join(states: Sequence[FrameState], label: Hashable) -> FrameState:
    first = states[0]
    if len(states) == 1:
        return first
    stack = [
        _join_values(column, (label, depth))
        for depth, column in enumerate(zip(*(state.stack for state in states), strict=True))
    ]
    names = {
        name: _join_values([state.names.get(name, ()) for state in states], (label, name))
        for name in dict.fromkeys(name for state in states for name in state.names)
    }
    acquired = first.acquired.intersection(*(state.acquired for state in states))
    return FrameState(stack, names, heap.join([state.heap for state in states], label), acquired)


def _join_values(values: Sequence[Value], label: Hashable) -> Value:
    if all(value is values[0] for value in values):
        return values[0]
    return indexes.join(values, label)


def _same(a: FrameState, b: FrameState) -> bool:
    return (a.stack, a.names, a.acquired, a.heap) == (b.stack, b.names, b.acquired, b.heap)
