"""What every controlled lock and queue has in common.

Each has a real one behind it for threads that are not controlled, so one that outlives its run, in
a cache or in a module first imported there, goes on working.
"""

from _thread import get_ident
from collections.abc import Hashable
from typing import Any, Self

from repro.explorer._runtime import CONTROLLED, ControlledThread, Op, Resource, Run


class Primitive(Resource):
    """A controlled object. It starts afresh when it is first used in a run."""

    _real: Any
    run: Run | None = None
    site: Hashable = None  # where it was made: its identity from one run to the next
    kind = ""

    @classmethod
    def standing_in_for(cls, real: object, name: str) -> Self:
        """A controlled object for a real one that was made before the run."""
        self = object.__new__(cls)
        self._real = real
        self.site = self.label = name
        return self

    def type_name(self) -> str:
        """What a report calls this kind of object."""
        return self.kind

    def _begin_run(self, run: Run) -> None:
        """Forget what happened to it in an earlier run."""
        self.run = run
        self.history = self.serial = 0
        if run.naming is not None:
            run.naming(self, self.type_name())

    def _caller(self) -> ControlledThread | None:
        """The controlled thread that is calling, or None if the real object should be used."""
        me = CONTROLLED.get(get_ident())
        if me is None:
            if self.run is not None and self.run.outcome in (None, "deadlock", "failure"):
                note_uncontrolled_use(self.run)
        elif self.run is not me.run:
            self._begin_run(me.run)
        return me

    def __reduce__(self) -> Any:
        raise TypeError(f"cannot pickle {type(self._real).__name__!r} object")


def note_uncontrolled_use(run: Run) -> None:
    if get_ident() not in run.own_idents:
        run.stop = "foreign"


class StandsIn(type):
    """Lets `isinstance(x, threading.Lock)` hold for the real objects too."""

    real_type: type

    def __instancecheck__(cls, instance: object) -> bool:
        return type.__instancecheck__(cls, instance) or type(instance) is cls.real_type


def poll(me: ControlledThread, target: Resource) -> None:
    """A step that only looks. Looking again at the same thing counts as polling in vain."""
    if me.op is Op.PEEK and me.target is target:
        me.run.polled_in_vain()
    me.run.step(me, Op.PEEK, target)
