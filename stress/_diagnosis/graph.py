"""Deadlock in the waits that the probe saw."""

from dataclasses import dataclass

from stress._diagnosis.model import Dump, Place


@dataclass(frozen=True)
class Deadlock:
    stuck: frozenset[int]  # the threads that can never go on
    cycle: frozenset[int]  # those of them that wait, in the end, for themselves
    pools: frozenset[int]  # the pools whose queues are on such a cycle


def find_deadlock(dump: Dump, *, strict: bool) -> Deadlock | None:
    """The largest set of threads in which each needs something that only the set can give.

    With `strict` it is a proof: waits that have a timeout, or are not certain, count as ending.
    """
    waits = {
        thread.id: wait
        for thread in dump.threads
        if (wait := thread.wait)
        and wait.places
        and not (strict and (wait.timed or not wait.certain))
    }
    stuck = set(waits)
    while True:
        dead = {Place(thread=ident) for ident in stuck} | {
            Place(pool=pool.id)
            for pool in dump.pools
            if pool.full and pool.workers and stuck.issuperset(pool.workers)
        }
        freed = {
            ident
            for ident in stuck
            if not (any if waits[ident].needs == "all" else all)(
                place in dead for place in waits[ident].places
            )
        }
        if not freed:
            break
        stuck -= freed
    if not stuck:
        return None

    edges = {Place(thread=ident): dead.intersection(waits[ident].places) for ident in stuck}
    for pool in dump.pools:
        if Place(pool=pool.id) in dead:
            edges[Place(pool=pool.id)] = {Place(thread=worker) for worker in pool.workers}
    cycle = [place for place in edges if _reaches_itself(place, edges)]
    return Deadlock(
        frozenset(stuck),
        frozenset(place.thread for place in cycle if place.thread is not None),
        frozenset(place.pool for place in cycle if place.pool is not None),
    )


def _reaches_itself(start: Place, edges: dict[Place, set[Place]]) -> bool:
    seen: set[Place] = set()
    front = edges[start]
    while front and start not in front:
        seen |= front
        front = set().union(*(edges[place] for place in front)) - seen
    return bool(front)
