"""The death of an object, as a write that races with the calls of its weak references.

Any instruction may drop the last reference, so there is no site to switch at. Instead, once a death
is known to race, the point `DROPS` adds a step after each release of a lock and each use of a
queue, and nothing is pruned. That lets other threads run between a thread's signal and its next
drop. A contested access is a signal too, but has no step after it. So a search in which that gap
could matter is inconclusive.
"""

import dis
import sys
import weakref
from _thread import get_ident
from dataclasses import replace
from typing import Any, NamedTuple

from repro.explorer._access.memory import READ, WRITE, Footprint, Variable
from repro.explorer._runtime import (
    CONTROLLED,
    DROPS,
    ControlledThread,
    Op,
    Run,
    Unexplored,
    is_standard,
    program_frames,
)


class _Point(NamedTuple):
    """A contested access, before which a thread took a step."""

    number: int  # its thread's count goes up to this at the step, and by at most one at the access
    instruction: tuple[int, int]  # the id of its frame, and its offset


class _Life:
    """Follows the referent of one weak reference."""

    def __init__(self, referent: object, run: Run) -> None:
        self.run = run
        self.reference = weakref.ref(referent, self._end)
        self.variable: Variable = {}
        self.death: tuple[int, int] | None = None  # the thread, and the number of that access
        self.follows: int | None = None  # the access that came just before, with no step between

    def _end(self, reference: object) -> None:
        me = CONTROLLED.get(get_ident())
        if me is None or me.run is not self.run or me.run.outcome is not None or not me.tracker:
            return
        if any(_is_unordered(me, each.thread, each.number) for each in self.variable.values()):
            contest_drops(me.run)
        frames = list(program_frames(sys._getframe()))
        points = _of(me.run).points.get(me.index)
        if points and me.op is Op.ACCESS and points[-1].instruction != _instruction():
            self.follows = points[-1].number
        self.death = me.index, me.tracker.count + 1
        if frames and self.variable:
            frame = next((f for f in frames if not is_standard(f.f_code.co_filename)), frames[0])
            code, position = frame.f_code, dis.Positions(frame.f_lineno, frame.f_lineno, 0, 0)
            site = replace(
                next(iter(self.variable.values())).site,
                tag=DROPS,
                file=code.co_filename,
                function=code.co_qualname,
                position=position,
                name="a weakly referenced object",
            )
            me.tracker.record(site, ((self.variable, WRITE),), me.run.steps)


class _Lifetimes:
    def __init__(self) -> None:
        self.lives: dict[int, _Life] = {}  # by the address of the program's weak reference
        self.points: dict[int, list[_Point]] = {}  # by thread


def _of(run: Run) -> _Lifetimes:
    if run.lifetimes is None:
        run.lifetimes = _Lifetimes()
    return run.lifetimes  # type: ignore[no-any-return]


def _instruction() -> tuple[int, int]:
    frame = next(program_frames(sys._getframe()), None)
    return (0, 0) if frame is None else (id(frame), frame.f_lasti)


def _is_unordered(me: ControlledThread, thread: int, number: int) -> bool:
    return thread != me.index and number > me.tracker.clock.get(thread, 0)


def contest_drops(run: Run) -> None:
    """Tell the search that it matters when an object dies, or on which thread."""
    detector: Any = run.observer
    if detector is not None and detector.learns:
        detector.findings.points.add(DROPS)
        detector.findings.unprunable = True


def note_contested_access(me: ControlledThread) -> None:
    """Call it before the step at each switch point."""
    if DROPS in me.run.points:
        point = _Point(me.tracker.count + 1, _instruction())
        _of(me.run).points.setdefault(me.index, []).append(point)


def dereference(reference: "weakref.ref[Any]") -> Footprint:
    """What a call of a weak reference reads."""
    me = CONTROLLED[get_ident()]
    lifetimes = _of(me.run)
    referent, life = weakref.ref.__call__(reference), lifetimes.lives.get(id(reference))
    if referent is not None:
        if life is None or life.reference() is not referent:
            life = lifetimes.lives[id(reference)] = _Life(referent, me.run)
        return ((life.variable, READ),)
    known = me.tracker.clock
    if life is not None and life.death is not None:
        if _is_unordered(me, *life.death):
            contest_drops(me.run)
            if life.follows is not None and known.get(life.death[0], 0) >= life.follows:
                _give_up(me)
        return ((life.variable, READ),)
    # Nobody saw it alive, so any thread may have dropped it just now.
    if len(me.run.live) > 1:
        contest_drops(me.run)
        for thread, points in lifetimes.points.items():
            latest = known.get(thread, 0)
            if thread != me.index and any(0 <= latest - each.number <= 1 for each in points):
                _give_up(me)
    return (({}, READ),)


def _give_up(me: ControlledThread) -> None:
    me.run.watched.add(
        Unexplored.here(
            "a weak reference is called at {} while another thread may be dropping its object. "
            "Signal between those threads with a lock, an event or a queue."
        )
    )
