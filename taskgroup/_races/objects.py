"""Reading the attributes, slots and elements of an object."""

import _thread
from types import FunctionType, ModuleType
from typing import Any

from taskgroup._races import conditions, indexes, locks, peek
from taskgroup._races.frame import AbstractFrame
from taskgroup._races.heap import KEYS, ORIGINAL
from taskgroup._races.indexes import EVERY, VARIES
from taskgroup._races.peek import MISSING
from taskgroup._races.values import (
    ELLIPSIS,
    OPAQUE,
    UNKNOWN,
    Arguments,
    Atom,
    Bound,
    Key,
    Literal,
    Live,
    LocalRef,
    LockGuard,
    LockName,
    Method,
    SharedRef,
    Slice,
    Super,
    Term,
    Tuple,
    Value,
    only,
    place,
    share,
    union,
)
from taskgroup._races.verdict import Access, Action

_MAX_KEYS = 8
_MAX_ENTRIES = 64
_MAX_FUNCTIONS = 8


def is_kind(atom: Atom, *classes: type) -> bool:
    if not isinstance(atom, SharedRef | LocalRef) or atom.kind == UNKNOWN:
        return False
    return issubclass(atom.kind.object, classes)


def has(atom: Atom, name: str) -> bool:
    kind: Live = getattr(atom, "kind", UNKNOWN)
    return kind != UNKNOWN and peek.defines(kind.object, name)


def is_array(atom: Atom) -> bool:
    """Whether slices are views and `+=` works element by element, as in NumPy."""
    return is_kind(atom, memoryview) or (has(atom, "__array__") and has(atom, "__setitem__"))


def is_per_thread(atom: Atom) -> bool:
    return is_kind(atom, _thread._local)


def note(frame: AbstractFrame, action: Action, owner: SharedRef, *keys: Key) -> None:
    locked = action is Action.GROW and bool(frame.state.held())
    where = frame.where()
    frame.record(Access(action, owner.name, owner.base, (*owner.keys, *keys), where, locked=locked))


def _step(owner: SharedRef, name: str, keys: tuple[Key, ...], found: Any, exact: bool) -> SharedRef:
    if exact and found is not MISSING and not owner.keys:
        return share(name, found, place(owner.base, keys))
    kind = UNKNOWN if found is MISSING else Live(type(found))
    path = (*owner.keys, *keys)[:_MAX_KEYS]
    return SharedRef(name, owner.base, path, Live(found), kind, owner.origin)


def attribute(frame: AbstractFrame, value: Value, name: str, to_call: bool = False) -> Value:
    return union(_attribute(frame, atom, name, to_call) for atom in value) or (OPAQUE,)


def _attribute(frame: AbstractFrame, atom: Atom, name: str, to_call: bool) -> Value:
    if isinstance(atom, Super):
        return union(
            _from_class(frame, each, name, atom.after.object) or (OPAQUE,)
            for each in atom.receiver
            if isinstance(each, SharedRef | LocalRef)
        )
    if name == "__class__":
        return class_of(frame, (atom,))
    if isinstance(atom, LocalRef):
        found = without_literals(frame.heap.get(atom.site, name)) or _from_class(frame, atom, name)
        if not found and not to_call and (original := frame.heap.get(atom.site, ORIGINAL)):
            found = attribute(frame, original, name)
    elif isinstance(atom, SharedRef) and not is_per_thread(atom):
        found = _shared_attribute(frame, atom, name, to_call)
    elif not to_call and locks.sounds_like_a_lock(name) and isinstance(atom, Term):
        return (LockGuard(frozenset({LockName(name, keyed=True)})),)
    elif isinstance(atom, Term) and atom.symbol == indexes.THREAD.symbol:
        return (atom,)
    else:
        found = ()
    if found or to_call:
        return found or (Method(atom, name),)
    return (indexes.derive(VARIES, name, indexes.term((atom,))),)


def _shared_attribute(frame: AbstractFrame, atom: SharedRef, name: str, to_call: bool) -> Value:
    thing, found = atom.sample.object, MISSING
    if name == "__dict__":
        return (atom._replace(sample=UNKNOWN, kind=Live(dict)),)
    if name == "T" and is_array(atom):
        view = _step(atom, f"{atom.name}.T", (Literal(name),), MISSING, exact=False)
        return (view._replace(kind=atom.kind),)
    if thing is not MISSING and peek.is_a(thing, type):
        found = peek.inherited(thing, name)
        if peek.is_a(found, classmethod):
            return (_bind(name, peek.stored(found, "__func__"), (atom,)),)
    elif thing is not MISSING:
        found = peek.stored(thing, name)
    if found is MISSING:
        if inherited := _from_class(frame, atom, name):
            return inherited
        if to_call and not atom.imported and not is_kind(atom, ModuleType):
            return ()
    if atom.keys:
        note(frame, Action.READ, atom, Literal(name))
    return (_step(atom, f"{atom.name}.{name}", (Literal(name),), found, exact=True),)


def _from_class(
    frame: AbstractFrame, atom: SharedRef | LocalRef, name: str, after: object = None
) -> Value:
    """An attribute that the class provides, or nothing if there is none that can be followed."""
    cls = atom.kind.object
    if after is not None and is_kind(atom, type):
        return ()  # `super()` in a class method
    found = MISSING if cls is MISSING else peek.inherited(cls, name, after)
    if found is MISSING:
        return ()
    if peek.is_a(found, staticmethod):
        return (share(name, peek.stored(found, "__func__")),)
    if peek.is_a(found, classmethod):
        found, receiver = peek.stored(found, "__func__"), class_of(frame, (atom,))
        return (_bind(name, found, receiver),) if _is_followed(frame, found) else ()
    if peek.is_a(found, property):
        getter = peek.stored(found, "fget")
        return frame.call((share(name, getter),), (atom,)) if _is_followed(frame, getter) else ()
    if peek.defines(type(found), "__get__"):
        return (_bind(name, found, (atom,)),) if _is_followed(frame, found) else ()
    owner = atom if isinstance(atom, SharedRef) else share(peek.class_name(cls), cls)
    return (share(f"{owner.name}.{name}", found, place(owner.base, [Literal(name)])),)


def _is_followed(frame: AbstractFrame, method: object) -> bool:
    wraps = peek.stored(method, "__wrapped__") is not MISSING
    function = peek.innermost(method) if wraps or type(method) is FunctionType else None
    return function is not None and frame.analysis.follows(function)


def _bind(name: str, function: object, receiver: Value) -> Bound:
    return Bound((share(name, function),), Arguments((receiver,)))


def special(frame: AbstractFrame, atom: Atom, name: str) -> Value:
    """A method such as `__call__`, if it is written in code that is followed."""
    return _from_class(frame, atom, name) if isinstance(atom, SharedRef | LocalRef) else ()


def methods_by_prefix(frame: AbstractFrame, value: Value) -> Value:
    """What `getattr(self, "visit_" + kind)` can be, going by the strings in the running code."""
    constants = frame.code.co_consts if frame.code else ()
    prefixes = tuple(c.partition("%")[0].partition("{")[0] for c in constants if type(c) is str)
    return union(
        special(frame, atom, name)
        for atom in value
        if isinstance(atom, SharedRef | LocalRef) and atom.kind != UNKNOWN
        for name in peek.method_names(atom.kind.object)
        if any(len(prefix) > 1 and name.startswith(prefix) for prefix in prefixes)
    )


def class_of(frame: AbstractFrame, value: Value) -> Value:
    known = [
        a.kind.object for a in value if isinstance(a, SharedRef | LocalRef) and a.kind != UNKNOWN
    ]
    classes: Value = tuple(share(peek.class_name(cls), cls) for cls in known)
    exact = classes and all(conditions.exact_class(frame, atom) is not None for atom in value)
    return classes if exact and len(classes) == len(value) else (*classes, OPAQUE)


def without_literals(value: Value) -> Value:
    """Code that is not followed may have changed a field, so its literal decides no branch."""
    return tuple(indexes.term((atom,)) if isinstance(atom, Literal) else atom for atom in value)


def subscript(frame: AbstractFrame, value: Value, key: Value) -> Value:
    return union(_subscript(frame, atom, key) for atom in value) or (OPAQUE,)


def _subscript(frame: AbstractFrame, atom: Atom, key: Value) -> Value:
    index = only(key)
    if isinstance(atom, SharedRef):
        axes = union(index.items) if isinstance(index, Tuple) else key
        selects = any(isinstance(a, LocalRef) or is_array(a) or is_kind(a, list) for a in axes)
        # A mask or a list of indexes gives a copy of an array.
        if (selects and is_array(atom)) or _is_builder(frame, atom):
            return (indexes.derive(VARIES, "[]", indexes.term((atom,)), indexes.term(key)),)
        found = slot(frame, atom, indexes.keys(key))
        if is_array(atom) and any(isinstance(a, Slice) or a == ELLIPSIS for a in axes):
            return tuple(view._replace(kind=atom.kind) for view in found)
        return collection(frame, found) if isinstance(index, Slice) else found
    if isinstance(atom, Tuple | LocalRef) and isinstance(index, Slice):
        return collection(frame, element(frame, (atom,)))
    if isinstance(atom, Tuple):
        match index:
            case Literal(int() as at) if -len(atom.items) <= at < len(atom.items):
                return atom.items[at]
        return element(frame, (atom,))
    if isinstance(atom, LocalRef):
        return without_literals(frame.heap.load(atom.site, single_key(key))) or (OPAQUE,)
    whole = indexes.term((atom,))
    if isinstance(index, Literal) and isinstance(index.value, int):
        return (indexes.part(whole, index.value),)
    return (indexes.computed("[]", whole, indexes.term(key)),)


def _is_builder(frame: AbstractFrame, atom: SharedRef) -> bool:
    """Whether a library's object is no container, and makes what `[]` gives, as `numpy.r_` does."""
    is_container = has(atom, "__iter__") or has(atom, "__setitem__")
    return has(atom, "__getitem__") and not (is_container or special(frame, atom, "__getitem__"))


def single_key(key: Value) -> Key:
    index = only(key)
    return index if isinstance(index, Literal) else indexes.term(key)


def slot(frame: AbstractFrame, owner: SharedRef, keys: tuple[Key, ...]) -> tuple[SharedRef, ...]:
    """`owner[keys]`, with the object that is there now or one like it."""
    note(frame, Action.READ, owner, *keys)
    name = f"{owner.name}[]"
    entries = peek.entries(owner.sample.object, _MAX_ENTRIES) if len(keys) == 1 else []
    if isinstance(keys[0], Literal):
        wanted = keys[0].value
        found = next((v for k, v in entries if type(k) is type(wanted) and k == wanted), MISSING)
        return (_step(owner, name, keys, found, exact=True),)
    if entries and all(type(each) is FunctionType for _, each in entries):  # a table of handlers
        return tuple(share(name, each) for _, each in entries[:_MAX_FUNCTIONS])
    sample = next((each for _, each in entries if each is not None), MISSING)
    found = _step(owner, name, keys, sample, exact=False)
    if sample is MISSING and has(owner, "default_factory") and owner.sample != UNKNOWN:
        factory = peek.stored(owner.sample.object, "default_factory")
        if peek.is_a(factory, type):
            found = found._replace(kind=Live(factory))
    return (found,)


def any_key(owner: SharedRef) -> Term:
    """A key of `owner`, as a loop over all of them sees it."""
    whole = indexes.term((owner,))
    return indexes.derive(max(whole.spread, EVERY), "key", whole)


def any_slot(frame: AbstractFrame, owner: SharedRef) -> Value:
    return slot(frame, owner, (any_key(owner)._replace(spread=EVERY),))


def element(frame: AbstractFrame, value: Value) -> Value:
    """What a loop over `value` gets."""
    return indexes.join([_element(frame, atom) for atom in value], frame.site()) or (OPAQUE,)


def _element(frame: AbstractFrame, atom: Atom) -> Value:
    if isinstance(atom, Tuple):
        return union(atom.items)
    if isinstance(atom, LocalRef):
        if is_kind(atom, dict):
            return frame.heap.get(atom.site, KEYS) or (OPAQUE,)
        return without_literals(frame.heap.elements(atom.site))
    if isinstance(atom, SharedRef) and not has(atom, "__next__"):  # an iterator gives each one once
        return (any_key(atom),) if is_kind(atom, dict) else any_slot(frame, atom)
    return (indexes.derive(VARIES, "element", indexes.term((atom,))),)


def collection(frame: AbstractFrame, elements: Value, cls: type = list) -> Value:
    """A new container of unknown length."""
    frame.made += 1
    site = frame.site(frame.made)
    made = frame.heap.make(site, cls, {})
    frame.heap.extend(site, elements)
    return made


_MAX_NESTING = 3


def make_tuple(items: list[Value]) -> Value:
    return (Tuple(tuple(_flatten(item, _MAX_NESTING) for item in items)),)


def _flatten(value: Value, depth: int) -> Value:
    """Bound the nesting, or `pair = (pair, x)` in a loop would never settle."""
    return tuple(
        atom
        if not isinstance(atom, Tuple)
        else Tuple(tuple(_flatten(item, depth - 1) for item in atom.items))
        if depth
        else OPAQUE
        for atom in value
    )
