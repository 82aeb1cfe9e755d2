"""The process's own services, which outlive a run: signals, exit and child processes."""

import atexit
import os
import signal
import subprocess
import sys
import threading
from _thread import get_ident
from collections.abc import Callable
from functools import partial
from typing import Any

from repro.explorer._runtime import CONTROLLED, is_standard
from repro.explorer._state import Owners, StateOwner
from repro.explorer._sync.patches import Patches, atomically

_real_signal, _real_register, _real_unregister = signal.signal, atexit.register, atexit.unregister
_subprocess: Any = subprocess
_threading: Any = threading


def _after_fork() -> None:
    """A child has nobody to hand over to, so its one thread becomes an ordinary main thread."""
    controlled = get_ident() in CONTROLLED
    CONTROLLED.clear()
    if controlled:
        _threading._active.clear()
        _threading._after_fork()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)


def _set_signal(number: int, handler: Any) -> object:
    """The program's main thread is not the interpreter's, and no signal is sent to it."""
    return signal.getsignal(number) if get_ident() in CONTROLLED else _real_signal(number, handler)


def _registering(owners: Owners, restored: tuple[StateOwner, ...]) -> Callable[..., object]:
    def register(function: Callable[..., object], /, *args: object, **kwargs: object) -> object:
        """Code that starts afresh in each run has its hooks called at the end of that run."""
        me, caller = CONTROLLED.get(get_ident()), sys._getframe(1)
        is_kept = is_standard(caller.f_code.co_filename) or (
            owners.of_globals(caller.f_globals) not in restored
        )
        if me is None or me.atomic or is_kept:
            return _real_register(function, *args, **kwargs)
        me.run.atexit.append((function, partial(function, *args, **kwargs)))
        return function

    return register


def _unregister(function: Callable[..., object], /) -> None:
    if (me := CONTROLLED.get(get_ident())) is not None:
        me.run.atexit[:] = [hook for hook in me.run.atexit if hook[0] != function]
    _real_unregister(function)


def replacements(owners: Owners, restores_libraries: bool) -> list[tuple[object, object]]:
    restored = (StateOwner.USER, StateOwner.LIBRARY) if restores_libraries else (StateOwner.USER,)
    return [
        (_real_signal, _set_signal),
        (_real_register, _registering(owners, restored)),
        (_real_unregister, _unregister),
    ]


def install(patches: Patches) -> None:
    # It takes a lock each time it polls, and how often that is depends on the child.
    patches.set(subprocess.Popen, "_wait", atomically(_subprocess.Popen._wait))
