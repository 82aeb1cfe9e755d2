"""The variables of one run, and which of them an operation on an object reads or writes.

A variable is an attribute, a global, a cell, an item of a container, or a container as a whole.
Nothing here keeps an object of the program alive, or calls a method that the program defined.
"""

import _thread
import array
import collections
import contextlib
import gc
import inspect
import itertools
import types
import weakref
from collections.abc import Hashable, Iterable, Sequence
from typing import Any

from repro.explorer._access.operands import without_proxy
from repro.explorer._access.written import SPECIAL, WrittenNames

# How an access uses a variable. The last three say, of a container as a whole, that one of its
# items is read, replaced, or added or removed. Accesses to different items then do not conflict,
# while each conflicts with an access to the whole, as in multiple-granularity locking.
READ, WRITE, READ_ITEM, WRITE_ITEM, RESIZE = range(5)
CONFLICTS = (
    {WRITE, WRITE_ITEM, RESIZE},
    {READ, WRITE, READ_ITEM, WRITE_ITEM, RESIZE},
    {WRITE},
    {READ, WRITE},
    {READ, WRITE, RESIZE},  # The order in which keys were added to a dict can be seen.
)

# The latest access of each thread in each mode, by (thread, mode).
Variable = dict[tuple[int, int], Any]
Footprint = Sequence[tuple[Variable, int]]

ATOMS = frozenset({str, bytes, int, float, bool, complex, type(None)})
SEQUENCES = (list, collections.deque, bytearray, array.array)
CONTAINERS = (dict, set, *SEQUENCES)
_SAMPLES: tuple[Any, ...] = (
    *([], set(), collections.deque(), bytearray(), array.array("b")),
    *(
        view
        for mapping in ({0: 0}, collections.OrderedDict(a=0))
        for view in (mapping.keys(), mapping.values(), mapping.items())
    ),
)
_ZIPS = (zip, map, itertools.zip_longest)  # which keep their iterators in a tuple
# Objects through which a container is read.
_VIEWS = frozenset(
    {*_ZIPS, enumerate, filter, reversed, itertools.chain, itertools.islice, types.MappingProxyType}
    | {type(each) for each in _SAMPLES if not isinstance(each, CONTAINERS)}
    | {type(iter(each)) for each in _SAMPLES}
    | {type(reversed(each)) for each in _SAMPLES if not isinstance(each, set)}
)
# How many objects one operation is followed into.
MAX_NESTED = 200
# `SPECIAL` stands for these, and on a class for any name with double underscores.
_SPECIAL_OF_OBJECTS = ("__class__", "__getattr__", "__code__", "__defaults__", "__kwdefaults__")
_WHOLE = object()
_UNKNOWN_KEY = object()
_IMMUTABLE_TYPE = 1 << 8
# These read a class's fields without calling a `__getattribute__` of its metaclass.
mro_of, _flags_of, _dict_of = (vars(type)[f"__{n}__"].__get__ for n in ("mro", "flags", "dict"))


def is_builtin(kind: type) -> bool:
    return bool(_flags_of(kind) & _IMMUTABLE_TYPE)


def dict_of_instance(holder: object) -> Any:
    return object.__getattribute__(holder, "__dict__")


def _holds_data(kind: type) -> bool:
    """Whether it is a counter, or an extension's container such as an array of NumPy's."""
    return is_builtin(kind) and (kind is itertools.count or "__setitem__" in kind.__dict__)


def _is_special(holder: Any, name: str) -> bool:
    """A mock sets these on a new class and function of its own, which would slow most tests."""
    if issubclass(type(holder), type):
        return bool(_dict_of(holder).get("__module__") != "unittest.mock")
    module = holder.__globals__.get("__name__") if type(holder) is types.FunctionType else None
    return name in _SPECIAL_OF_OBJECTS and module != "unittest.mock"


def behind(view: Any) -> object:
    """The object whose memory a `memoryview` or a NumPy array shows, or else `view` itself."""
    if type(view) is memoryview:
        with contextlib.suppress(ValueError):  # It has been released.
            return view.obj
    elif type(view).__name__ == "ndarray" and view.base is not None:
        return view.base
    return view


def _name_of(key: Any) -> Hashable:
    """What stands for a key, if it can be told from others without calling its `__eq__`."""
    kind: Any = type(key)
    if kind in ATOMS:
        return key  # type: ignore[no-any-return]
    if kind is tuple:
        parts = tuple(map(_name_of, key))
        return _UNKNOWN_KEY if _UNKNOWN_KEY in parts else parts
    return (_WHOLE, id(key)) if kind.__eq__ is object.__eq__ else _UNKNOWN_KEY


class Memory:
    """The variables of one run, by the address of the object that holds them.

    An address is used again once its object has died. A weak reference tells the two objects
    apart. Lists, dicts and cells can have none, so `forget` is called where one is made. If such
    a place is overlooked, the cost is a race that is not real, and so a needless switch point.
    """

    def __init__(self, written: WrittenNames, thorough: bool) -> None:
        self._thorough = thorough  # Follow every read of an attribute to the classes.
        self._written = written
        self.reads_implicitly = thorough or SPECIAL in written.on_classes
        self._objects: dict[int, tuple[Any, dict[Hashable, Variable]]] = {}
        self._namespaces: set[int] = set()  # dicts that hold an object's attributes
        # The latest operation may call Python code and be half done meanwhile, as a cache is
        # between its miss and its store.
        self.calls_back = False
        self.system: Variable = {}  # files, sockets and all else that the operating system keeps
        self.settings: Variable = {}  # the interpreter's, such as the recursion limit
        self.peeked: dict[int, Variable] = {}  # by address, those that trusted code writes unseen
        # The footprint must stay true while other threads run, so it may not depend on contents.
        self.cautious = False
        # The addresses of what the running thread has made since its last step. No other thread
        # can have one of those before it has taken another step, or raced on some other variable.
        self.private: set[int] = set()
        self.skips_private = False  # The footprint leaves those out.
        self.skipped_write = False  # It has left out a write.
        self.constructs: type | None = None  # The running thread has just called this class.
        self.collecting = False  # It is in a collection, which clears weak references to garbage.

    def forget(self, holder: object) -> None:
        if not type(holder).__weakrefoffset__:
            self._objects.pop(id(holder), None)

    def _variables(self, holder: object) -> dict[Hashable, Variable]:
        kind = type(holder)
        known = self._objects.get(id(holder))
        if known is not None:
            mark = known[0]
            if mark() is holder if type(mark) is weakref.ref else mark == id(kind):
                return known[1]
            if self.collecting and type(mark) is weakref.ref and mark() is None:
                return known[1]
        variables: dict[Hashable, Variable] = collections.defaultdict(dict)
        mark = weakref.ref(holder) if kind.__weakrefoffset__ else id(kind)
        self._objects[id(holder)] = mark, variables
        self._namespaces.discard(id(holder))
        return variables

    def _skipped(self, mode: int) -> Footprint:
        self.skipped_write |= mode != READ
        return ()

    def whole(self, holder: object, mode: int) -> Footprint:
        if self.skips_private and id(holder) in self.private:
            return self._skipped(mode)
        return ((self._variables(holder)[_WHOLE], mode),)

    def cell(self, cell: object, name: str, mode: int) -> Footprint:
        if mode == WRITE:
            self._written.add(name)
        return self.whole(cell, mode)

    def entry(self, namespace: object, name: str, mode: int) -> Footprint:
        """A name in a module's globals, or among an object's own attributes."""
        if self.skips_private and id(namespace) in self.private:
            return self._skipped(mode)
        variables = self._variables(namespace)
        if mode == READ:
            return ((variables[name], READ),)
        self._written.add(name)
        return (variables[name], WRITE), (variables[_WHOLE], WRITE_ITEM)

    def part(self, holder: object, name: str) -> Footprint:
        """Change a part of what `name` stands for. That conflicts only with a read of it."""
        return ((self._variables(holder)[name], WRITE_ITEM),)

    def attribute(self, holder: Any, name: str, mode: int) -> Footprint:
        if type(holder) is super:
            holder = holder.__self__  # type: ignore[attr-defined]
        elif type(holder) in weakref.ProxyTypes:
            holder = without_proxy(holder)
        kind = type(holder)
        if kind in ATOMS:
            return ()
        is_local = issubclass(kind, _thread._local)  # Only its class is shared.
        if name == "__dict__" and not is_local:
            self.expose_attributes(holder)
        if issubclass(kind, types.ModuleType):
            holder = dict_of_instance(holder)
        elif kind is types.CellType:
            return () if name == SPECIAL else self.whole(holder, mode)
        elif is_builtin(kind) and not kind.__dictoffset__:
            return self.whole(holder, WRITE) if mode == WRITE and not is_local else ()
        own = () if is_local else self.entry(holder, name, mode)
        if mode == WRITE:
            if name.startswith("__") and _is_special(holder, name):
                self._written.add_special(name)
                own = [*own, *self.part(holder, SPECIAL)]
            if issubclass(kind, type):
                self._written.add_on_class(name)
        elif self._thorough or name in self._written.on_classes:
            classes = (*(mro_of(holder) if issubclass(kind, type) else ()), *mro_of(kind))
            bases = (base for base in classes if not is_builtin(base))
            own = [*own, *((self._variables(base)[name], READ) for base in bases)]
        return own

    def names(self, holder: Any) -> Footprint:
        """Read the names of all its attributes, as `dir` does."""
        kind = type(holder)
        if issubclass(kind, types.ModuleType):
            holder = dict_of_instance(holder)
        spaces = mro_of(holder) if issubclass(kind, type) else (holder, *mro_of(kind))
        return [each for space in spaces for each in self.whole(space, READ)]

    def expose_attributes(self, holder: object) -> None:
        """The program takes `holder.__dict__`, whose items are the same variables."""
        found = (vars(base).get("__dict__") for base in type(holder).__mro__)
        descriptor = next((each for each in found if each is not None), None)
        builtin = type(descriptor) in (types.GetSetDescriptorType, types.MemberDescriptorType)
        if builtin and not issubclass(type(holder), types.ModuleType):
            if issubclass(type(holder), type):  # which hands out a proxy of its dict
                (namespace,) = gc.get_referents(_dict_of(holder))
            else:
                namespace = dict_of_instance(holder)
            self._objects[id(namespace)] = id(dict), self._variables(holder)
            self._namespaces.add(id(namespace))
            self.private.discard(id(namespace))

    def share_attributes(self, holder: object, namespace: object) -> None:
        """`namespace` becomes `holder.__dict__`, and other objects may have it too."""
        self.private -= {id(holder), id(namespace)}
        if issubclass(type(namespace), dict) and type(holder).__weakrefoffset__:
            self._objects[id(holder)] = weakref.ref(holder), self._variables(namespace)
            self._namespaces.add(id(namespace))

    def peek(self, holder: object, name: str) -> None:
        """The program reads an attribute of a synchronization object, and then what that holds."""
        variables = [self._variables(holder)[name]]
        value = inspect.getattr_static(holder, name, None)
        if issubclass(type(value), CONTAINERS):
            variables.append(self._variables(value)[_WHOLE])
        self.peeked.update((id(each), each) for each in variables)

    def may_lack(self, mapping: Any, key: object) -> bool:
        return self.cautious or type(key) not in ATOMS or not dict.__contains__(mapping, key)

    def item(self, container: Any, key: object, mode: int) -> Footprint:
        """`mode` is READ, WRITE, or RESIZE for an operation that may add or remove the item."""
        if self.skips_private and id(container) in self.private:
            return self._skipped(mode)
        kind = type(container)
        name = _name_of(key)
        if issubclass(kind, SEQUENCES):
            if mode == RESIZE or type(key) is not int or key < 0:
                name = _UNKNOWN_KEY
        elif issubclass(kind, dict) and mode == WRITE and self.may_lack(container, key):
            mode = RESIZE
        if name is _UNKNOWN_KEY:
            return self.whole(container, READ if mode == READ else WRITE)
        variables = self._variables(container)
        if mode == READ:
            return (variables[name], READ), (variables[_WHOLE], READ_ITEM)
        if type(name) is str:
            self._written.add(name)  # The dict may hold globals or attributes.
        return (variables[name], WRITE), (variables[_WHOLE], WRITE_ITEM if mode == WRITE else mode)

    def rewrite(self, container: Any, sources: Iterable[Any] = ()) -> Footprint:
        """Any of its items may change, and it may gain the keys of `sources`."""
        footprint = [*self.whole(container, WRITE), *self.inspect(sources)]
        if type(container) is dict and (
            id(container) in self._namespaces
            or "__spec__" in container
            or "__builtins__" in container
        ):
            # Reading an attribute or a global does not count as reading from the whole.
            for each in (container, *sources):
                for name in list(each) if type(each) is dict else ():
                    footprint += self.entry(container, name, WRITE) if type(name) is str else ()
        return footprint

    def inspect(self, values: Iterable[Any]) -> list[tuple[Variable, int]]:
        """Built-in code looks at these values, and so reads any container among or behind them.

        It may also resume a generator.
        """
        footprint: list[tuple[Variable, int]] = []
        for value in values:
            kind = type(value)
            if kind in ATOMS:
                continue
            if kind in _VIEWS:
                parts = gc.get_referents(value)
                if kind in _ZIPS:
                    inner = (each for part in parts if type(part) is tuple for each in part)
                    parts = [each for each in inner if type(each) in _VIEWS]
                footprint += self.inspect(parts)
            elif kind is types.GeneratorType:
                self.calls_back = True  # To resume it while it runs is an error.
                footprint.append((self._variables(value)[_WHOLE], WRITE))
            elif issubclass(kind, CONTAINERS) or _holds_data(kind):
                footprint += self.whole(value if kind in CONTAINERS else behind(value), READ)
        return footprint

    def inspect_deeply(self, values: Iterable[Any], attributes: bool = False) -> Footprint:
        """Like `inspect`, and also at what they hold, as `==` and `repr` do.

        With `attributes`, at those of objects too, as `pickle` does.
        """
        footprint: list[tuple[Variable, int]] = []
        pending = [value for value in values if type(value) not in ATOMS]
        seen = set(map(id, pending))
        for value in pending:  # which grows meanwhile
            kind = type(value)
            is_object = attributes and not is_builtin(kind) and not issubclass(kind, type)
            if is_object:
                footprint += self.whole(value, READ)
            elif kind is not types.GeneratorType:
                footprint += self.inspect((value,))
            if is_object or issubclass(kind, (*CONTAINERS, tuple)):
                for part in gc.get_referents(value)[:MAX_NESTED]:
                    if type(part) not in ATOMS and id(part) not in seen and len(seen) < MAX_NESTED:
                        seen.add(id(part))
                        pending.append(part)
        return footprint
