"""Making and calling functions, `with` and `yield`."""

from taskgroup._races import library
from taskgroup._races.frame import AbstractFrame
from taskgroup._races.heap import ANY, KEYS
from taskgroup._races.values import (
    NULL,
    OPAQUE,
    Arguments,
    Closure,
    Live,
    LocalRef,
    LockGuard,
    only,
)


def do_make_function(frame: AbstractFrame, _: None) -> None:
    (code,) = frame.pop()
    assert isinstance(code, Live)
    frame.push((Closure(code, Live(frame.namespace)),))


def do_set_function_part(frame: AbstractFrame, part: int) -> None:
    value, (function,) = frame.pop_many(2)
    assert isinstance(function, Closure)
    if part == 1:
        function = function._replace(defaults=frame.heap.sequence(value) or ())
    elif part == 2:
        function = function._replace(keyword_defaults=frame.heap.named(value))
    elif part == 8:
        function = function._replace(cells=frame.heap.sequence(value) or ())
    frame.push((function,))


def do_call(frame: AbstractFrame, shape: tuple[int, tuple[str, ...]]) -> None:
    count, names = shape
    callee, *given = [value for value in frame.pop_many(count) if value != NULL]
    split = len(given) - len(names)
    arguments = Arguments(tuple(given[:split]), tuple(zip(names, given[split:], strict=True)))
    frame.push(frame.analysis.call(frame, callee, arguments))


def do_call_unpacking(frame: AbstractFrame, has_keywords: bool) -> None:
    mapping = frame.pop() if has_keywords else NULL
    callee, sequence = [value for value in frame.pop_many(3) if value != NULL]
    known, atom = frame.heap.sequence(sequence), only(mapping)
    closed = mapping == NULL or (
        isinstance(atom, LocalRef) and not {ANY, KEYS} & frame.heap.fields(atom.site).keys()
    )
    rest = sequence if known is None else ()
    arguments = Arguments(known or (), frame.heap.named(mapping), rest, not closed)
    frame.push(frame.analysis.call(frame, callee, arguments))


def do_enter(frame: AbstractFrame, _: None) -> None:
    taken, result = library.enter(frame, frame.pop())
    frame.push((LockGuard(taken, entered=True),), result)


def do_suspend(frame: AbstractFrame, _: object) -> None:
    frame.yields.append((frame.pop(), frame.state.held()))
    frame.push((OPAQUE,))
