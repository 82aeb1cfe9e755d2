"""Runs one call over every path, until what is known at each jump target stops changing."""

from collections.abc import Hashable, Iterator, Sequence

from taskgroup._races import conditions, heap, indexes
from taskgroup._races.bytecode import CONTROL, Program, Unsupported
from taskgroup._races.frame import AbstractFrame, Effect, FrameState
from taskgroup._races.operations import OPERATIONS
from taskgroup._races.values import OPAQUE, LockGuard, LockName, Test, Value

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
    """Run up to the next jump or target, past branches, and yield each exit with its state."""
    state, stack = frame.state, frame.state.stack
    while True:
        name, arg, frame.line, handler = program.ops[index]
        frame.index, frame.made, frame.in_loop = index, 0, index in program.in_loops
        frame.analysis.steps += max(len(stack[-1]), 1) if stack else 1
        kept = stack[: handler[1]] if handler else []
        if name not in CONTROL:
            OPERATIONS[name](frame, arg)
        if handler and len(kept) == handler[1]:
            raised = state.copy()
            raised.stack = kept + [(OPAQUE,)] * handler[2]
            yield handler[0], raised
        index += 1
        if name == "branch":
            test = _test(frame, arg[1])
            if test.if_true:
                yield arg[0], _jumped(state, test, arg[1])
            if not test.if_false:
                return
            state.narrow(test.subject, test.if_false)
        elif name in CONTROL:
            if name == "return":
                yield _RETURN, FrameState(stack[-1:], {}, state.heap, state.acquired)
            elif name == "jump":
                yield arg[0], state
            return
        if index in program.targets:
            yield index, state
            return


def _test(frame: AbstractFrame, condition: str | int) -> Test:
    value = frame.pop()
    if isinstance(condition, int):
        return Test(value, value, value)
    return conditions.meets(frame, value, condition)


def _jumped(state: FrameState, test: Test, condition: str | int) -> FrameState:
    state = state.copy()
    state.narrow(test.subject, test.if_true)
    if condition == 1:  # the result of `yield from` takes the place of the iterator
        del state.stack[-2]
    elif condition == 2:
        del state.stack[-2:]
    return state


def join(states: Sequence[FrameState], label: Hashable) -> FrameState:
    first = states[0]
    if len(states) == 1:
        return first
    stack = [
        _join_values(column, (label, depth))
        for depth, column in enumerate(zip(*(state.stack for state in states), strict=True))
    ]
    names = first.names.copy()
    for state in states[1:]:
        for name, value in state.names.items():
            if names.setdefault(name, value) is not value:
                names[name] = _join_values([names[name], value], (label, name))
    acquired = first.acquired.intersection(*(state.acquired for state in states))
    return FrameState(stack, names, heap.join([state.heap for state in states], label), acquired)


def _join_values(values: Sequence[Value], label: Hashable) -> Value:
    if all(value is values[0] for value in values):
        return values[0]
    return indexes.join(values, label)


def _same(a: FrameState, b: FrameState) -> bool:
    return (a.stack, a.names, a.acquired, a.heap) == (b.stack, b.names, b.acquired, b.heap)
