"""What counts as a lock. It must be one that the items share: their own protect nothing."""

import re
import threading

from taskgroup._races import indexes, peek
from taskgroup._races.values import UNKNOWN, Atom, Live, LockGuard, LockName, SharedRef, Term, Value

_WORDS = re.compile(r"[A-Z]?[a-z]+")
_LOCK_WORDS = frozenset(
    {"lock", "locked", "rlock", "rwlock", "mutex", "condition", "semaphore", "synchronized"}
)


def sounds_like_a_lock(name: str) -> bool:
    """True of `_lock`, `FileLock` and `write_locked`, and not of `block` or `Clock`."""
    return any(word.lower() in _LOCK_WORDS for word in _WORDS.findall(name))


def is_lock(kind: Live) -> bool:
    return kind != UNKNOWN and any(map(sounds_like_a_lock, peek.class_names(kind.object)))


def locks_of(atom: Atom) -> frozenset[LockName]:
    """The locks that `with atom:` or `atom.acquire()` takes, short of following any code."""
    if isinstance(atom, LockGuard):
        return atom.locks
    if not isinstance(atom, SharedRef) or _admits_several(atom.sample.object):
        return frozenset()
    # What is not there yet gets the benefit of the doubt: a lock made on first use, for one.
    if is_lock(atom.kind) or atom.kind in (UNKNOWN, Live(type(None))):
        return frozenset({named_after(atom)})
    return frozenset()


def guess_from_name(name: str, value: Value) -> Value:
    """`job, lock = item` hands one lock to every item. Only its name tells it from a file."""
    match value:
        case (Term(indexes.PART),) if sounds_like_a_lock(name):
            return (LockGuard(frozenset({LockName(name)})),)
    return value


def named_after(atom: SharedRef) -> LockName:
    return LockName(atom.name, keyed=indexes.spread_of(atom.keys) > indexes.EVERY)


def _admits_several(thing: object) -> bool:
    if not peek.is_a(thing, threading.Semaphore):
        return False
    counts = peek.stored(thing, "_initial_value"), peek.stored(thing, "_value")
    return any(type(count) is int and count > 1 for count in counts)
