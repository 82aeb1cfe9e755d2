"""One warning for each body, however many loops and threads run it.

There is no lock here, so a fork or a signal handler cannot find one held. Each table changes by
single `dict` and `set` operations on keys of plain integers and strings, which are atomic with and
without the GIL.
"""

import sys
import warnings
import weakref
from collections.abc import Hashable
from types import (
    BuiltinFunctionType,
    CodeType,
    FrameType,
    FunctionType,
    MethodDescriptorType,
    MethodType,
)
from typing import Any

from taskgroup._base import ParallelSafetyWarning
from taskgroup._races import bytecode, peek
from taskgroup._races.analysis import analyse
from taskgroup._races.finding import LocatedFinding, Where

_MAX_DEPTH = 6
_MAX_PARTS = 64
_MAX_LISTED = 10

# Both tables are keyed by the ids of code objects and classes. An entry holds weak references that
# remove it when one of those dies, which is before its id can be used again.
_checked: dict[Hashable, list[object]] = {}
_warned: dict[int, tuple[object, dict[Hashable, object]]] = {}


def warn_about_races(fn: object, iterables: int = 1) -> None:
    """Issue one `ParallelSafetyWarning` for what `find_races` finds, unless `fn` has had it.

    Never blocks: of the threads that bring a new body at once, one analyses it and the others go
    on. It raises only if there is a race and the user's filters turn the warning into an error,
    and then does so again for the next loop.
    """
    try:
        _check(fn, iterables)
    except ParallelSafetyWarning:
        raise
    except Exception:  # a full stack, or a broken `showwarning`: nothing is left to report with
        return


def _check(fn: object, iterables: int) -> None:
    parts: list[Any] = []
    # On an unknown interpreter every body has the empty key, so the process gets one warning.
    if bytecode.knows_this_interpreter():
        _identify(fn, parts, _MAX_DEPTH)
    key = tuple([part if type(part) is str else id(part) for part in parts])
    if key in _checked:
        return
    function = peek.innermost(fn)
    warned = _warned_about(function.__code__) if function else {}
    checked = _checked  # the module's globals may be gone when `forget` runs

    def forget(_: object = None) -> None:
        for location, owner in warned.copy().items():  # a wrapper's table outlives what it wrapped
            if owner is key:
                warned.pop(location, None)
        checked.pop(key, None)

    claim: list[object] = [weakref.ref(part, forget) for part in parts if type(part) is not str]
    if _checked.setdefault(key, claim) is not claim:
        return
    try:
        reports = [
            report
            for report in analyse(fn, iterables)
            if warned.setdefault(_location(report), key) is key  # new to this body
        ]
        if reports:
            _issue(reports)
    except (ParallelSafetyWarning, KeyboardInterrupt):
        forget()
        raise
    for report in reports:  # an inner loop need not repeat what its outer loop has just said
        for code in report.where.callbacks:
            _warned_about(code.object).setdefault(_location(report), None)


def _identify(thing: Any, parts: list[Any], depth: int) -> None:
    """List the code that `thing` is made of, and none of its data.

    Closures of one `def` are thus one body, and two functions under one decorator are two.
    """
    cls = type(thing)
    if cls is FunctionType:
        parts.append(thing.__code__)
        held = [peek.contents(cell) for cell in thing.__closure__ or ()]
        held += thing.__defaults__ or ()
    elif cls is MethodType:
        owner = thing.__self__
        parts.append(owner if peek.is_a(owner, type) else type(owner))
        held = [thing.__func__, *_attributes(owner)]
    elif cls is BuiltinFunctionType or cls is MethodDescriptorType:
        if depth == _MAX_DEPTH or not parts:
            parts.append(thing.__name__)
        return
    elif peek.is_partial(thing):
        held = [peek.stored(thing, "func"), *peek.stored(thing, "args")]
        held += dict.values(peek.stored(thing, "keywords"))
    elif peek.is_a(thing, type):
        parts.append(thing)
        return
    else:
        parts.append(cls)
        held = _attributes(thing)
    if depth:
        for each in held:
            if callable(each) and each is not thing and len(parts) < _MAX_PARTS:
                _identify(each, parts, depth - 1)


def _attributes(thing: object) -> list[Any]:
    return [value for _, value in peek.entries(peek.attributes(thing), _MAX_PARTS)]


def _warned_about(code: CodeType) -> dict[Hashable, object]:
    key, forget = id(code), _warned.pop
    return _warned.setdefault(key, (weakref.ref(code, lambda _: forget(key, None)), {}))[1]


def _location(report: LocatedFinding) -> Hashable:
    return report.where.code_id, report.where.line


def _issue(reports: list[LocatedFinding]) -> None:
    first, *others = sorted(reports, key=lambda report: not report.finding.analysed)
    where, lines = first.where, [first.finding.message]
    if not where.line or peek.is_standard(where.filename):
        where, lines = _caller(), [str(first.finding)]
    lines += [f"  also {report.finding}" for report in others[:_MAX_LISTED]]
    if len(others) > _MAX_LISTED:
        lines.append(f"  and {len(others) - _MAX_LISTED} more, which find_races lists")
    warning = ParallelSafetyWarning("\n".join(lines))
    try:
        warnings.warn_explicit(warning, type(warning), where.filename, where.line, where.module)
    except ParallelSafetyWarning:
        if first.finding.analysed:
            raise
        # A gap in the check is not the user's fault, so no filter makes it stop the loop.
        warnings.showwarning(warning, type(warning), where.filename, where.line)


def _caller() -> Where:
    """The line that started the loop."""
    frame: FrameType = sys._getframe()
    while frame.f_back and peek.is_ours(frame.f_code.co_filename):
        frame = frame.f_back
    return Where(frame.f_code.co_filename, frame.f_lineno, peek.module_name(frame.f_globals))
