"""The places at which a collection could run a finalizer in the middle of a thread's work.

No order between threads protects data from a finalizer, since the collector runs it on whichever
thread is using that data, even under a reentrant lock. So an access by a finalizer conflicts with
every earlier one of the run, and a collection is then tried before each of those.

CPython collects only at an allocation, a call or a backward jump. So the collection falls at the
first site after the latest call or round of a loop, and never inside `n += 1`.
"""

from types import FrameType

from repro.explorer._access.memory import CONFLICTS, Footprint, Variable
from repro.explorer._access.scope import Owner, Scope
from repro.explorer._access.sites import Site, of_call, of_call_unpacking
from repro.explorer._runtime import ControlledThread

_Use = tuple[int, int, int]  # a thread, a point and a mode


class Uses:
    """The accesses of one run, each by the collection point that came last before it."""

    def __init__(self) -> None:
        # By a variable's address: the variable, and the time of each kind of access to it.
        self._uses: dict[int, tuple[Variable, dict[_Use, int]]] = {}
        self._time = 0
        self._disturbed: dict[_Use, int] = {}  # those that conflict with a finalizer's
        self.collected_at_a_point = False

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
        self.follows_call = True

    def visit(self, site: Site, frame: FrameType) -> None:
        """Call it before the site's own access."""
        me = self._thread
        if me.collecting:
            return
        point = site.tag ^ 1  # which tells it from a switch point at the same site
        is_new = self.follows_call or site.loop
        if (is_new or point in me.run.points) and self._is_programs(site, frame):
            if is_new:
                self._latest, self.follows_call = point, False
            if point in me.run.points and me.run.at_collection_point is not None:
                self._uses.collected_at_a_point |= me.run.at_collection_point(me)
        self.follows_call |= site.effect in (of_call, of_call_unpacking)

    def _is_programs(self, site: Site, frame: FrameType) -> bool:
        owner = self._scope.owner(site.file)
        if owner is Owner.STANDARD:
            return self._scope.program_caller(frame) is not None
        return owner is Owner.PROGRAM

    def record(self, footprint: Footprint) -> None:
        if self._thread.collecting:
            self._uses.add_by_finalizer(footprint)
        elif self._latest:
            self._uses.add(self._thread.index, self._latest, footprint)
