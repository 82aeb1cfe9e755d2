"""Noticing when it matters which thread drops an object's last reference, and switching there.

`_access/lifetimes.py` notices it for weak references. Here are finalizers and proxies.
"""

import weakref
from _thread import get_ident
from collections.abc import Callable
from types import FrameType
from typing import Any

from repro.explorer._access import contest_drops
from repro.explorer._runtime import (
    CONTROLLED,
    DROPS,
    ControlledThread,
    Op,
    Unexplored,
    program_frames,
)

_real_proxy = weakref.proxy
# These run finalizers too, but not because the last of several threads has dropped an object.
_NOT_DROPS = ("_run_collector", "drop_for_this_thread")
# No thread drops anything of the program's while it holds one of these modules' inner locks.
_OWN_LOCKS = ("threading", "queue", "logging")
_PROXY_DIED = (
    "the object behind a `weakref.proxy` dies at {} while other threads live, and their uses of "
    "the proxy cannot be seen. Keep the object until they have ended."
)


def step_before_drops(me: ControlledThread) -> None:
    """Call it after an operation that other threads can see, as the next thing may be a drop."""
    if DROPS in me.run.points and len(me.run.live) > 1:
        me.run.step(me, Op.EXTERNAL, me)


def note_finalizer_step(me: ControlledThread, frame: FrameType) -> None:
    """`frame` is taking a lock. If it is a finalizer's, another thread might have run it."""
    # Without the GIL, another thread's drop is handed to the object's maker, inside a step.
    if (len(me.run.live) == 1 and not me.atomic) or DROPS in me.run.points:
        return
    for depth, each in enumerate(program_frames(frame)):
        code = each.f_code
        if not depth and each.f_globals.get("__name__") in _OWN_LOCKS:
            return
        if code.co_name == "__del__" or code.co_qualname == "finalize.__call__":
            if each.f_back is None or each.f_back.f_code.co_name not in _NOT_DROPS:
                contest_drops(me.run)
            return


def _note_death(me: ControlledThread) -> None:
    if me.run.outcome is None and len(me.run.live) > 1:
        me.run.watched.add(Unexplored.here(_PROXY_DIED))


def _proxy(referent: Any, callback: Callable[[Any], object] | None = None, /) -> Any:
    proxy = _real_proxy(referent, callback)
    if (maker := CONTROLLED.get(get_ident())) is not None:

        def died(reference: object) -> None:
            me = CONTROLLED.get(get_ident())
            # What a worker has both made and dropped is taken to be its own.
            if me is not None and me.run is maker.run and not (me is maker and me.index):
                _note_death(me)

        maker.run.kept.append(weakref.ref(referent, died))
    return proxy


REPLACEMENTS: list[tuple[object, object]] = [(_real_proxy, staticmethod(_proxy))]
