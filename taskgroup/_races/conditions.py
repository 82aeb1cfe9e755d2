"""Which way a branch can go, and what its condition says about the value that it tests.

A wrong decision here would hide the writes in a branch. So each test answers None, for "either",
unless the objects settle it.
"""

import abc
import weakref
from collections.abc import Callable
from types import GetSetDescriptorType, MethodDescriptorType, UnionType
from typing import Any

from taskgroup._races import locks, peek
from taskgroup._races.frame import AbstractFrame
from taskgroup._races.heap import FILLED
from taskgroup._races.values import (
    NONE,
    OPAQUE,
    UNKNOWN,
    Atom,
    Closure,
    Literal,
    LocalRef,
    SharedRef,
    Test,
    Tuple,
    Value,
    literal,
    only,
    share,
)


def _test(subject: Value, holds: Callable[[Atom], bool | None], negated: bool = False) -> Test:
    answers = [(atom, holds(atom)) for atom in subject or (OPAQUE,)]
    if_true = tuple(atom for atom, answer in answers if answer is not negated)
    if_false = tuple(atom for atom, answer in answers if answer is None or answer is negated)
    return Test(subject, if_true, if_false)


def as_value(test: Test) -> Value:
    if not (test.if_true and test.if_false):
        return (Literal(bool(test.if_true)),)
    return (OPAQUE if test.if_true == test.if_false else test,)


def meets(frame: AbstractFrame, value: Value, condition: str) -> Test:
    """Test a branch's condition: TRUE, FALSE, NONE or NOT_NONE."""

    def is_true(atom: Atom) -> bool | None:
        if isinstance(atom, Literal):  # as in `scale(row, in_place=False)`
            return bool(atom.value)
        if isinstance(atom, LocalRef):  # as in `options or DEFAULTS`
            return frame.heap.get(atom.site, FILLED) == (Literal(True),) or None
        return (isinstance(atom, SharedRef) and locks.is_lock(atom.kind)) or None

    if "NONE" in condition:
        return _test(value, lambda atom: _is_same(frame, atom, NONE), condition == "NOT_NONE")
    if isinstance(test := only(value), Test):
        return test if condition == "TRUE" else Test(test.subject, test.if_false, test.if_true)
    return _test(value, is_true, condition == "FALSE")


def is_same(frame: AbstractFrame, left: Value, right: Value, negated: bool) -> Value:
    """`left is right`, as in the test for a sentinel that stands for a missing argument."""
    subject, other = (left, right) if len(right) == 1 else (right, left)
    return as_value(
        _test(subject, lambda atom: _is_same(frame, atom, only(other) or OPAQUE), negated)
    )


def compares_by_identity(atom: Atom) -> bool:
    """Whether `is_same` also answers `==`."""
    if isinstance(atom, SharedRef) and _is_known(atom):
        return peek.inherited(atom.kind.object, "__eq__") is object.__eq__
    return isinstance(atom, Literal)


def _is_same(frame: AbstractFrame, a: Atom, b: Atom) -> bool | None:
    if isinstance(a, Literal) and isinstance(b, Literal):
        return a == b
    if isinstance(a, SharedRef) and isinstance(b, SharedRef):
        # Two different variables are a test of an option, such as `mode is FAST`, which may change.
        if a.origin != b.origin and a.origin and b.origin:
            return None
        return a.sample == b.sample if _stays(frame, a) and _stays(frame, b) else None
    for one, other in ((a, b), (b, a)):
        if isinstance(one, LocalRef | Closure | Tuple) and isinstance(other, Literal):
            return False
        if isinstance(other, SharedRef) and _is_known(other):
            if isinstance(one, LocalRef) and _stays(frame, other):
                # `Color(x)` gives an object that was there before
                return None if peek.derives(other.kind.object, one.kind.object) else False
            if isinstance(one, Literal):  # a variable may come to hold a literal; a lock's will not
                constant = not other.origin and not literal(other.sample.object)
                return False if constant or locks.is_lock(other.kind) else None
    return None


def _is_known(atom: Atom) -> bool:
    return isinstance(atom, SharedRef) and not atom.keys and atom.sample != UNKNOWN


def _stays(frame: AbstractFrame, atom: SharedRef) -> bool:
    """Whether `atom` is one known object, which the body has not been seen to replace."""
    if not _is_known(atom) or atom.origin in frame.analysis.written:
        return False
    frame.analysis.relied_on.add(atom.origin)
    return True


def exact_class(frame: AbstractFrame, atom: Atom) -> type | None:
    """The class of the object itself, and not that of a sample or a stand-in."""
    if isinstance(atom, Literal):
        return type(atom.value)
    if not isinstance(atom, SharedRef | LocalRef) or atom.kind == UNKNOWN:
        return None
    cls: type = atom.kind.object
    if isinstance(atom, SharedRef) and atom.sample != UNKNOWN:
        return cls if _stays(frame, atom) else None
    # A list stands for any collection, and a `__new__` may pick a subclass, as `Path`'s does.
    plain = cls is not object and peek.inherited(cls, "__new__") is object.__new__
    return cls if plain or cls is dict or peek.defines(cls, "__array__") else None


def is_instance(frame: AbstractFrame, subject: Value, classes: Value) -> Value:
    return as_value(
        _test(subject, lambda atom: _is_instance(exact_class(frame, atom), only(classes)))
    )


def _is_instance(cls: type | None, wanted: Atom | None) -> bool | None:
    if cls is None or _is_proxy(cls):
        return None
    if isinstance(wanted, Tuple):
        choices = [only(item) for item in wanted.items]
    elif not isinstance(wanted, SharedRef) or not _is_known(wanted):
        return None
    elif peek.is_a(thing := wanted.sample.object, type):
        return peek.derives(cls, thing) or (None if _may_admit(thing, cls) else False)
    elif type(thing) is tuple or type(thing) is UnionType:
        members: Any = getattr(thing, "__args__", thing)
        choices = [share("", each) for each in members]
    else:
        return None
    answers = {_is_instance(cls, each) for each in choices}
    return True in answers or (None if None in answers else False)


def _is_proxy(cls: type) -> bool:
    pretends = peek.inherited(cls, "__class__") is not object.__dict__["__class__"]
    return pretends or issubclass(cls, weakref.ProxyTypes)


def _may_admit(wanted: type, cls: type) -> bool:
    """Whether `wanted` may count `cls` as a subclass, by a hook or by registration."""
    check = peek.inherited(type(wanted), "__instancecheck__")
    if (derived := peek.derives(cls, wanted)) or check is type.__dict__["__instancecheck__"]:
        return derived
    if peek.inherited(type(wanted), "__getattribute__") is not type.__getattribute__:
        return True  # to look any further would run the metaclass's code
    if check is not abc.ABCMeta.__instancecheck__ or "__subclasshook__" in vars(wanted):
        return True
    registered = [ref() for ref in abc._get_dump(wanted)[0]]  # type: ignore[attr-defined]
    others: list[Any] = [*registered, *type.__subclasses__(wanted)]
    return any(each is not None and _may_admit(each, cls) for each in others)


def has_attribute(frame: AbstractFrame, subject: Value, name: str) -> Value:
    """`hasattr` is settled for good on an object that can gain no attribute, such as an array."""

    def holds(atom: Atom) -> bool | None:
        cls = exact_class(frame, atom)
        if cls is None or any(peek.defines(cls, n) for n in ("__dict__", "__getattr__")):
            return None
        if peek.inherited(cls, "__getattribute__") is not object.__getattribute__:
            return None
        # A slot may be empty, and a property may raise. What is written in C is taken to be there.
        found = peek.inherited(cls, name)
        is_there = peek.is_a(found, GetSetDescriptorType, MethodDescriptorType)
        return False if found is peek.MISSING else is_there or None

    return as_value(_test(subject, holds))
