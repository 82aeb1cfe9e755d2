"""Arithmetic on descriptions: whether two items can arrive at one index."""

from collections.abc import Hashable, Sequence

from taskgroup._races.values import (
    ITEM,
    NONE,
    OPAQUE,
    Atom,
    Key,
    Literal,
    Place,
    SharedRef,
    Slice,
    Spread,
    Term,
    Tuple,
    Value,
    only,
    place,
    root,
    union,
)

FIXED, EVERY, FOLDED, VARIES, PART, OWN = Spread
_NUMBER = 0  # the symbol of an integer literal, whose value is its offset
_SMALL_DIVISOR = 8
_NO_SOURCES: frozenset[Place] = frozenset()


def _identity(term: Term) -> Hashable:
    return term.symbol, term.scale * 2, term.offset * 2, term.shift * 2  # hash(-1) == hash(-2)


def derive(spread: Spread, label: Hashable, *terms: Term) -> Term:
    return Term(spread, hash((label, *map(_identity, terms))), sources=_sources(terms))


def _sources(terms: Sequence[Term]) -> frozenset[Place]:
    sources = _NO_SOURCES
    for each in terms:
        if each.sources:
            sources = sources | each.sources if sources else each.sources
    return sources


def same(a: Term, b: Term) -> bool:
    return _identity(a) == _identity(b)


def exact_place(base: Hashable, keys: Sequence[Key]) -> Place:
    """A place that only the same expressions lead to."""
    return base, tuple(key.value if isinstance(key, Literal) else _identity(key) for key in keys)


def computed(label: Hashable, *terms: Term) -> Term:
    """The result of a pure function that may give one result for different arguments."""
    widest = max((term.spread for term in terms), default=FIXED)
    return derive(min(widest, VARIES), label, *terms)


def combined(label: Hashable, *terms: Term) -> Term:
    """The result of one that keeps its arguments apart, as a tuple or a format string does."""
    return derive(spread_of(terms), label, *terms)


def spread_of(keys: Sequence[Key]) -> Spread:
    terms = [key for key in keys if isinstance(key, Term)]
    if len({term.symbol for term in terms if term.spread in (PART, FOLDED)}) > 1:
        return OWN  # `grid[i // width][i % width]`
    return max((term.spread for term in terms), default=FIXED)


def part(whole: Term, position: Hashable) -> Term:
    """`whole[position]`, for a literal position."""
    spread = PART if whole.spread >= PART else whole.spread
    return derive(spread, ("part", position), whole)


def item_arguments(iterables: int) -> list[Value]:
    """What a loop gives its body. Over several iterables it is as if the body unpacked a `zip`."""
    return [(ITEM,)] if iterables == 1 else [(part(ITEM, at),) for at in range(iterables)]


FIRST_PART = part(ITEM, 0)
THREAD = derive(OWN, "thread")
"""The running thread or its id. Items that share it do not run at once."""


def term(value: Value) -> Term:
    """`value` as an index."""
    if len(value) == 1:
        return _term(value[0])
    terms = [_term(atom) for atom in value if atom != NONE]
    return merge(terms, tuple(map(_identity, terms))) if terms else OPAQUE


def _term(atom: Atom) -> Term:
    match atom:
        case Term():
            return atom
        case Literal(int() as number):
            return Term(FIXED, _NUMBER, offset=number)
        case Literal(text):
            return Term(FIXED, hash(("literal", text)))
        case Slice(key):
            return key
        case Tuple(items):
            return combined("tuple", *map(term, items))
        case SharedRef(_, base, keys, _, _, origin):
            if not keys:  # as most are, so this saves time
                read = [(base, ()), origin] if origin else [(base, ())]
                return Term(FIXED, hash((origin or base,)), sources=frozenset(read))
            found = computed(origin or base, *map(_term, keys))
            read = [place(base, keys), exact_place(base, keys), *filter(None, [origin])]
            return found._replace(sources=found.sources.union(read))
    return OPAQUE


def merge(terms: Sequence[Term], label: Hashable) -> Term:
    """One term for a value that may be any of `terms`."""
    first = terms[0]
    low, high = min(each.spread for each in terms), max(each.spread for each in terms)
    if low == high and all(same(each, first) for each in terms):
        return first._replace(sources=_sources(terms))
    spread = low if low >= PART else max(EVERY, min(high, VARIES))
    return Term(spread, hash(("either", label)), sources=_sources(terms))


def keys(value: Value) -> tuple[Key, ...]:
    """The steps of a subscript: `grid[i, j]` is taken as `grid[i][j]`."""
    match only(value):
        case Literal() as key:
            return (key,)
        case Tuple(items) if items:
            return tuple(key for item in items for key in keys(item))
    return (term(value),)


def span(bounds: Sequence[Value]) -> Term:
    """Any index of `range(start, stop, step)`, or of the slice with those bounds."""
    start, stop, *step = terms = [term(bound) for bound in bounds]
    strided = bool(step) and step[0].symbol != _NUMBER and bounds[2] != (NONE,)
    if start.spread > EVERY and (stop.spread > EVERY or strided):
        # Starting past the first index leaves room to look back without leaving the span.
        return derive(OWN, "span", *terms)._replace(scale=int(start.offset <= 0))
    return derive(FOLDED if max(start.spread, stop.spread) > EVERY else EVERY, "span", *terms)


def binary(operator: str, left: Value, right: Value) -> Term:
    a, b = term(left), term(right)
    if operator == "%" and any(type(getattr(atom, "value", 0)) is str for atom in left):
        return combined("format", a, b)
    if operator == "-":
        operator, b = "+", _times(b, -1)
    if operator == "<<" and b.symbol == _NUMBER and 0 <= b.offset < 64:
        operator, b = "*", b._replace(offset=1 << b.offset)
    if operator in ("+", "*"):
        a, b = sorted((a, b), key=lambda t: (t.spread, t.symbol != _NUMBER), reverse=True)
        return _add(a, b) if operator == "+" else _multiply(a, b)
    result = computed(operator, a, b)
    if b.spread > EVERY or a.spread <= EVERY:
        return result
    if operator in ("%", "&"):
        rotates = a.spread == OWN and b.symbol != _NUMBER and (a.offset or a.symbol != ITEM.symbol)
        return result._replace(spread=PART if rotates else FOLDED)  # `(i + 1) % n`
    if operator in ("//", ">>") and a.spread == OWN:
        # `start // size` numbers chunks; `i // 2` pairs items up.
        limit = _SMALL_DIVISOR if operator == "//" else _SMALL_DIVISOR.bit_length() - 1
        small = b.symbol == _NUMBER and b.offset <= limit
        return result._replace(spread=FOLDED if small else PART)
    return result


def _times(a: Term, factor: int) -> Term:
    if a.symbol == _NUMBER:
        return a._replace(offset=a.offset * factor)
    return a._replace(scale=a.scale * factor, offset=a.offset * factor)


def _multiply(a: Term, b: Term) -> Term:
    """`a` has the wider spread."""
    if b.symbol == _NUMBER and 0 < abs(b.offset) < 2**32 and abs(a.offset) < 2**32:
        return _times(a, b.offset)
    if b.spread != FIXED or b.symbol == _NUMBER:
        return computed("*", a, b)
    return derive(a.spread, "*", a._replace(offset=0), b)._replace(scale=0, shift=a.offset)


def _add(a: Term, b: Term) -> Term:
    """`a` has the wider spread."""
    if b.symbol == _NUMBER:
        return a._replace(offset=a.offset + b.offset)
    bare = a._replace(offset=0, shift=0), b._replace(offset=0, shift=0)
    strided = abs(a.scale) != 1 or abs(b.scale) != 1  # `row * width + column`
    if b.spread == FIXED:
        total = derive(a.spread, "+", *bare)._replace(scale=a.scale)
    elif strided and a.spread == OWN and b.spread <= FOLDED:
        total = derive(OWN, "+", *bare)._replace(scale=a.scale)
    elif strided and a.spread == b.spread == PART:
        total = derive(OWN, "+", *bare)
    else:
        total = computed("+", *bare)
    return total._replace(offset=a.offset + b.offset, shift=a.shift + b.shift)


_MAX_ATOMS = 32
_MAX_PER_NAME = 8
_SOMEWHERE = "[*]"


def join(values: Sequence[Value], label: Hashable) -> Value:
    """What a variable may be where paths meet. Joining again and again comes to a stop."""
    atoms = union(values)
    if len(atoms) < 2:
        return atoms
    data: list[Atom] = []
    tuples: dict[int, list[Tuple]] = {}
    shared: dict[str, list[SharedRef]] = {}
    result: list[Atom] = []
    for atom in atoms:
        if isinstance(atom, Term | Literal) and atom != NONE:
            data.append(atom)
        elif isinstance(atom, Tuple):
            tuples.setdefault(len(atom.items), []).append(atom)
        elif isinstance(atom, SharedRef):
            shared.setdefault(root(atom.name), []).append(atom)
        else:
            result.append(atom)
    for alike in tuples.values():
        columns = enumerate(zip(*(each.items for each in alike), strict=True))
        result.append(Tuple(tuple(join(column, (label, at)) for at, column in columns)))
    for name, group in shared.items():
        if len(group) > _MAX_PER_NAME or any(each.name == name + _SOMEWHERE for each in group):
            group = [_somewhere_in(name, group)]
        result += group
    if len(data) > 1:
        data = [merge([_term(atom) for atom in data], label)]
    return tuple(data + result)[:_MAX_ATOMS]


def _somewhere_in(name: str, group: list[SharedRef]) -> SharedRef:
    """Stands for all that a loop such as `node = node.next` reaches."""
    spreads = {spread_of(each.keys) for each in group}
    spread = OWN if spreads == {OWN} else VARIES
    sample, kind = group[0].sample, group[0].kind
    return SharedRef(name + _SOMEWHERE, name, (Term(spread, hash(name)),), sample, kind)
