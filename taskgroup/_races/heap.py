"""What the objects made in the body hold, so that a shared object is not lost in one."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from taskgroup._races import indexes
from taskgroup._races.values import (
    OPAQUE,
    Atom,
    Bound,
    Cell,
    Closure,
    Key,
    Literal,
    Live,
    LocalRef,
    Method,
    Place,
    Term,
    Tuple,
    Value,
    only,
)

# Fields beside an object's keys. An attribute's field is its name, as a plain string.
ANY = "<any>"  # the elements whose keys are unknown
LENGTH = "<length>"
KEYS = "<keys>"
FILLED = "<filled>"  # on a dictionary that was made with entries
ORIGINAL = "<original>"  # of a shallow copy
LOCKS = "<locks>"  # what a generator holds as it yields
VALUE = "<value>"  # of a cell
SHARED = "<shared>"  # on a cell that the items of an inner loop share

Fields = Mapping[Hashable, Value]
_MAX_FIELDS = 64


@dataclass(slots=True)
class Heap:
    """The fields of the objects made in the body. A site names the operation that made one."""

    objects: dict[int, Fields] = field(default_factory=dict)
    """By site. Copies of a heap share these mappings, so they are replaced, never changed."""

    def copy(self) -> Heap:
        return Heap(self.objects.copy())

    def make(self, site: int, cls: type, fields: Fields) -> Value:
        self.objects[site] = fields
        return (LocalRef(site, Live(cls)),)

    def make_list(self, site: int, items: Sequence[Value]) -> Value:
        made = self.make(site, list, {LENGTH: (Literal(0),)})
        for item in items:
            self.append(site, item)
        return made

    def fields(self, site: int) -> Fields:
        return self.objects.get(site, {})

    def get(self, site: int, name: Hashable) -> Value:
        return self.fields(site).get(name, ())

    def set(self, site: int, name: Hashable, value: Value) -> None:
        self.objects[site] = {**self.fields(site), name: value}

    def add(self, site: int, name: Hashable, value: Value) -> None:
        self.set(site, name, indexes.join([self.get(site, name), value], (site, name)))

    def append(self, site: int, value: Value) -> None:
        match only(self.get(site, LENGTH)):
            case Literal(int() as length) if length < _MAX_FIELDS:
                self.set(site, Literal(length), value)
                self.set(site, LENGTH, (Literal(length + 1),))
            case _:
                self.extend(site, value)

    def extend(self, site: int, element: Value) -> None:
        self.add(site, ANY, element)
        self.set(site, LENGTH, (OPAQUE,))

    def store(self, site: int, key: Key, value: Value) -> None:
        self.may_empty(site)  # `del` is a store too
        if isinstance(key, Term):
            self.add(site, KEYS, (key,))
        if len(self.fields(site)) < _MAX_FIELDS:
            self.set(site, _field(key), value)
        else:
            self.add(site, ANY, value)

    def may_empty(self, site: int) -> None:
        if self.get(site, FILLED):
            self.set(site, FILLED, (OPAQUE,))

    def load(self, site: int, key: Key) -> Value:
        fields = self.fields(site)
        if _field(key) in fields:
            return fields[_field(key)]
        return self.elements(site)

    def elements(self, site: int) -> Value:
        fields = self.fields(site).items()
        held = [value for name, value in fields if name == ANY or not isinstance(name, str)]
        return indexes.join(held, site)

    def sequence(self, value: Value) -> tuple[Value, ...] | None:
        """The elements in order, if their number is known."""
        atom = only(value)
        if isinstance(atom, Tuple):
            return atom.items
        if isinstance(atom, LocalRef):
            match only(self.get(atom.site, LENGTH)):
                case Literal(int() as length):
                    return tuple(self.get(atom.site, Literal(at)) for at in range(length))
        return None

    def named(self, value: Value) -> tuple[tuple[str, Value], ...]:
        """The entries of a dictionary whose keys are literal strings."""
        return tuple(
            (name.value, held)
            for atom in value
            if isinstance(atom, LocalRef)
            for name, held in self.fields(atom.site).items()
            if isinstance(name, Literal) and isinstance(name.value, str)
        )

    def sources(self, value: Value) -> frozenset[Place]:
        """The shared places that went into `value` or into what it holds."""
        held = (
            self.elements(atom.site) if isinstance(atom, LocalRef) else (atom,) for atom in value
        )
        return frozenset().union(*(indexes.term(each).sources for each in held))

    def adopt(self, after: Heap, result: Value) -> None:
        """Take over what a call changed or handed out, and not the rest of what it made."""
        old = self.objects
        changed = [site for site, fields in old.items() if after.objects.get(site) is not fields]
        self.objects = old | after._reachable([*_sites(result), *changed])

    def fill_in(self, other: Heap, value: Value) -> None:
        """Add the objects that `value` leads to in `other`, where they are missing here."""
        self.objects = other._reachable(list(_sites(value))) | self.objects

    def _reachable(self, pending: list[int]) -> dict[int, Fields]:
        found: dict[int, Fields] = {}
        while pending:
            site = pending.pop()
            if site not in found:
                found[site] = self.fields(site)
                pending += [each for value in found[site].values() for each in _sites(value)]
        return found


def _field(key: Key) -> Key:
    return key._replace(sources=frozenset()) if isinstance(key, Term) else key


def parts(atom: Atom) -> Sequence[Value]:
    """The values that are inside `atom` itself, and not in the heap."""
    match atom:
        case Tuple():
            return atom.items
        case Method():
            return [(atom.receiver,)]
        case Bound():
            return [atom.callee, *atom.arguments.values()]
        case Closure():
            return [*atom.cells, *atom.defaults, *dict(atom.keyword_defaults).values()]
    return ()


def _sites(atoms: Iterable[Atom]) -> Iterator[int]:
    for atom in atoms:
        if isinstance(atom, LocalRef | Cell):
            yield atom.site
        for value in parts(atom):
            yield from _sites(value)


def join(heaps: Sequence[Heap], label: Hashable) -> Heap:
    objects = heaps[0].objects.copy()
    for heap in heaps[1:]:
        for site, fields in heap.objects.items():
            known = objects.setdefault(site, fields)
            if known is not fields and known != fields:
                objects[site] = {
                    name: indexes.join(
                        [known.get(name, ()), fields.get(name, ())], (label, site, name)
                    )
                    for name in {**known, **fields}
                }
    return Heap(objects)
