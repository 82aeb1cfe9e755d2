"""The places at which a collection could run a finalizer in the middle of a thread's work.

No order between threads protects data from a finalizer, since the collector runs it on whichever
thread is using that data, even under a reentrant lock. So an access by a finalizer conflicts with
every earlier one of the run, and a collection is then tried before each of those.

From 3.12 CPython collects only at a call or a backward jump. So the collection falls at the
first read or call after the latest call or round of a loop, and never inside `n += 1`.
"""

import os
from collections import Counter
from types import FrameType

from repro.explorer._access.memory import CONFLICTS, WRITE, Footprint, Variable
from repro.explorer._access.scope import Owner, Scope
from repro.explorer._access.sites import Site, of_call, of_call_unpacking, of_in_place, of_inspect
from repro.explorer._runtime import ControlledThread

# A collection is offered at so many passes of a point, and then only at the powers of two.
_FIRST_PASSES = 16
# A run that visits more sites is too slow to watch from its start, again and again.
_MAX_VISITS = 20_000
# In `Run.watched` once one has.
TOO_LONG = "a run too long for collection points"
# A mock's record of its calls would give hundreds of points, and no test is about that record.
_MOCK = os.path.join("unittest", "mock.py")

_Use = tuple[int, int, int]  # a thread, a point and a mode


class Uses:
    """The accesses of one run, each by the collection point that came last before it."""

    def __init__(self) -> None:
        # By a variable's address: the variable, and the time of each kind of access to it.
        self._uses: dict[int, tuple[Variable, dict[_Use, int]]] = {}
        self._time = 0
        self._disturbed: dict[_Use, int] = {}  # those that conflict with a finalizer's
        self.collected_at_a_point = False
        self.visits = 0  # of sites

    def add(self, thread: int, point: int, footprint: Footprint) -> None:
        self._time += 1
        for variable, mode in footprint:
            _, uses = self._uses.setdefault(id(variable), (variable, {}))
            uses[thread, point, mode] = self._time

    def add_by_finalizer(self, footprint: Footprint) -> None:
        for variable, mode in footprint:
            _, uses = self._uses.get(id(variable), (variable, {}))
            for use, time in uses.items():
                if use[2] in CONFLICTS[mode]:
                    self._disturbed[use] = max(time, self._disturbed.get(use, 0))

    def points(self) -> set[int]:
        """Where a collection is worth trying.

        Most garbage arises as the program ends, when it can disturb nothing. So at first only each
        thread's latest point is tried. If the finalizer runs there too, all of them are.
        """
        in_order = sorted(self._disturbed, key=self._disturbed.__getitem__)
        if self.collected_at_a_point:
            return {point for _, point, _ in in_order}
        return set({thread: point for thread, point, _ in in_order}.values())


class CollectionPoints:
    """Follows one thread, and offers a collection at the points that the run has."""

    def __init__(self, thread: ControlledThread, scope: Scope, uses: Uses) -> None:
        self._thread = thread
        self._scope = scope
        self._uses = uses
        self._latest = 0
        self._follows_call = True
        self._passes: Counter[int] = Counter()  # of each point

    def on_call(self) -> None:
        self._follows_call |= not self._thread.collecting

    def visit(self, site: Site, frame: FrameType) -> None:
        """Call it before the site's own access."""
        me = self._thread
        self._uses.visits += 1
        if me.collecting:
            return
        point = site.tag ^ 1  # which tells it from a switch point at the same site
        is_new = self._follows_call or site.loop
        if (is_new or point in me.run.points) and self._can_be_a_point(site, frame):
            if is_new:
                self._latest, self._follows_call = point, False
            if point in me.run.points:
                self._offer(point)
        self._follows_call |= site.effect in (of_call, of_call_unpacking)

    def is_too_long(self, site: Site, frame: FrameType) -> bool:
        """Whether the run is too long, and is in the program's code, where watching can end."""
        is_long = self._uses.visits > _MAX_VISITS
        return is_long and not self._thread.collecting and self._can_be_a_point(site, frame)

    def _offer(self, point: int) -> None:
        passes = self._passes[point] = self._passes[point] + 1
        offer = self._thread.run.at_collection_point
        if offer is not None and (passes <= _FIRST_PASSES or passes.bit_count() == 1):
            self._uses.collected_at_a_point |= offer(self._thread)

    def _can_be_a_point(self, site: Site, frame: FrameType) -> bool:
        # An operator or a store may also be reached from its read with no call in between.
        if site.mode == WRITE or site.effect in (of_in_place, of_inspect):
            return False
        owner = self._scope.owner(site.file)
        if owner is Owner.STANDARD:
            return not site.file.endswith(_MOCK) and self._scope.program_caller(frame) is not None
        return owner is Owner.PROGRAM

    def record(self, site: Site, footprint: Footprint) -> None:
        me = self._thread
        if site.file.endswith(_MOCK):
            return
        if me.collecting:
            self._uses.add_by_finalizer(footprint)
        elif self._latest and me.run.may_collect:
            self._uses.add(me.index, self._latest, footprint)
