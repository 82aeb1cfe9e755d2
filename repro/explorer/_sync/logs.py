"""The locks of `logging`, and the handlers that a program adds in each run."""

import io
import logging
import sys
import weakref
from _thread import get_ident
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

from repro.explorer._access import note_handlers
from repro.explorer._runtime import CONTROLLED, ControlledThread, Op, Run, program_frames
from repro.explorer._sync.locks import RLock
from repro.explorer._sync.patches import Patches, atomically

_logging: Any = logging
# In `Run.watched` once a handler has been removed while another thread lived.
_REMOVED = "the removal of a handler"


class LoggingLock(RLock):
    """A handler's lock, or the module's. Trying every order of log lines would swamp a search, so
    taking one is a choice only once some thread has taken another step while holding one."""

    kind = "Lock"
    is_read_back = False  # the program looks at what the handler gets, so each line is a choice

    def _take(self, me: ControlledThread, blocking: bool, timeout: float) -> bool:
        if self.is_read_back and me.run.version > 1 and len(me.run.live) > 1:
            me.run.step(me, Op.EXTERNAL, me)
        return super()._take(me, blocking, timeout)

    def _caller(self) -> ControlledThread | None:
        return super()._caller() if get_ident() in CONTROLLED else None  # Any thread may log.

    def note_user(self, me: ControlledThread) -> None:
        """It never counts as private, since `_is_choice` has its own rule."""

    def _is_choice(self, run: Run) -> bool:
        return LoggingLock in run.watched

    def _give(self, me: ControlledThread) -> None:
        if me.run.steps > self.taken_at and len(me.run.live) > 1:
            me.run.watched.update((LoggingLock, type(self)))
        super()._give(me)


class _ModuleLock(LoggingLock):
    """The lock that guards the loggers.

    Some functions take it or not depending on what the process has logged before, so they take no
    step unless they must wait. They may fall within any other step. Every other caller therefore
    first takes a step that depends on all others.
    """

    def _take(self, me: ControlledThread, blocking: bool, timeout: float) -> bool:
        me.run.step(me, Op.EXTERNAL, me, None, None, _ModuleLock in me.run.watched)
        return bool(atomically(super()._take)(me, blocking, timeout))

    def _give(self, me: ControlledThread) -> None:
        atomically(super()._give)(me)


def order_log_lines(handler: logging.Handler) -> None:
    """Have the search that is running try each order of this handler's lines."""
    if isinstance(lock := getattr(handler, "lock", None), LoggingLock):
        lock.is_read_back = True


def _order_if_captured(handler: logging.Handler) -> None:
    """`assertLogs` has a class of its own. pytest's handlers are in every test, `caplog` or not."""
    module = type(handler).__module__
    keeps_text = type(getattr(handler, "stream", None)) is io.StringIO
    if module == "unittest._log" or (keeps_text and module != "_pytest.logging"):
        order_log_lines(handler)


def install(patches: Patches, undo: ExitStack, module_lock: bool) -> None:
    """Control the handlers' locks, and with `module_lock` the one that guards the loggers."""
    handlers: list[weakref.ref[Any]] = []

    def control(handler: Any) -> None:
        real = getattr(handler, "lock", None)
        if isinstance(real, RLock):
            handler.lock = LoggingLock.standing_in_for(getattr(real, "_real", real), "of a handler")
            handlers.append(weakref.ref(handler))
            _order_if_captured(handler)

    def give_back() -> None:
        for handler in filter(None, (reference() for reference in handlers)):
            if type(handler.lock) is LoggingLock:
                handler.lock = handler.lock._real

    def create_lock(handler: logging.Handler, real: Any = logging.Handler.createLock) -> None:
        atomically(real)(handler)
        if get_ident() in CONTROLLED:
            control(handler)

    for reference in list(_logging._handlerList):
        control(reference())
    undo.callback(give_back)
    patches.set(logging.Handler, "createLock", create_lock)
    patches.set(logging.Logger, "addHandler", _replacing(logging.Logger.addHandler))
    if module_lock:
        patches.set(logging, "_lock", _ModuleLock.standing_in_for(_logging._lock, "of logging"))
        for name in ("_addHandlerRef", "_removeHandlerRef"):
            patches.set(logging, name, atomically(getattr(logging, name)))
        for name in ("isEnabledFor", "addHandler", "removeHandler"):
            patches.set(logging.Logger, name, atomically(getattr(logging.Logger, name)))
        patches.set(
            logging.Logger, "removeHandler", _between_steps(logging.Logger.removeHandler, True)
        )
        for cls in (logging.Handler, logging.NullHandler):
            patches.set(cls, "handle", _between_steps(cls.handle, False))


def _between_steps(real: Callable[..., object], removes: bool) -> Callable[..., object]:
    """A record goes from handler to handler unguarded, and may skip one if another is removed."""

    def step() -> None:
        me = CONTROLLED.get(get_ident())
        if me is not None and not me.atomic and len(me.run.live) > 1:
            if removes:
                me.run.watched.add(_REMOVED)
            me.run.step(me, Op.EXTERNAL, me, None, None, _REMOVED in me.run.watched)

    def call(*args: object, **kwargs: object) -> object:
        step()
        result = real(*args, **kwargs)
        step()
        return result

    return call


def _replacing(add: Callable[[logging.Logger, logging.Handler], None]) -> Callable[..., None]:
    """A handler takes the place of those that the same line added in an earlier run."""
    added: dict[object, list[tuple[Run, logging.Handler]]] = {}

    def add_handler(logger: logging.Logger, hdlr: logging.Handler) -> None:
        if (me := CONTROLLED.get(get_ident())) is not None:
            caller = next(program_frames(sys._getframe()), sys._getframe(1))
            earlier = added.setdefault(
                (logger.name, caller.f_code.co_filename, caller.f_lineno), []
            )
            while earlier and earlier[0][0] is not me.run:
                atomically(logger.removeHandler)(earlier.pop(0)[1])
            earlier.append((me.run, hdlr))
            _order_if_captured(hdlr)
            if me.tracker is not None:
                note_handlers(me.run, [hdlr])
        add(logger, hdlr)

    return add_handler
