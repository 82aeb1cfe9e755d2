"""Controlled `Thread.start`, `join` and `is_alive`, and the life of a controlled thread."""

import _thread
import concurrent.futures.thread
import contextvars
import sys
import threading
from _thread import get_ident
from collections.abc import Callable
from functools import cache, partial
from typing import Any

from repro.explorer._runtime import CONTROLLED, Abort, ControlledThread, NativeThread, Op, Run
from repro.explorer._sync.primitive import poll

_internals: Any = threading
_pools: Any = concurrent.futures.thread
REAL: dict[str, Any] = {
    "start_new_thread": _thread.start_new_thread,
    **{name: getattr(threading.Thread, name) for name in ("start", "join", "is_alive")},
    **{
        name: getattr(threading, name)
        for name in ("enumerate", "active_count", "main_thread", "_register_atexit")
    },
}
# In `Run.watched` once the program can tell a thread that is about to end from one that has.
_THREAD_END = "the end of a thread"
_HANDLE = "_os_thread_handle" if sys.version_info >= (3, 14) else "_handle"
_STARTED = threading.Event()
_STARTED.set()


def launch(run: Run, thread_object: Any, body: Callable[[], object]) -> ControlledThread:
    """Make a thread that will run `body` when it is first chosen."""
    thread = ControlledThread(run, thread_object, body)
    thread.native.job = partial(_run_thread, thread)
    thread_object._ident = thread.ident
    thread_object._started = _STARTED
    if sys.version_info >= (3, 13):
        setattr(thread_object, _HANDLE, thread.native.handle)
    thread_object._explored_as = thread
    _internals._active[thread.ident] = thread_object
    CONTROLLED[thread.ident] = thread
    # Without the GIL, its native thread may run finalizers after the run.
    run.own_idents.add(thread.ident)
    run.threads.append(thread)
    run.live.append(thread)
    return thread


def _run_thread(me: ControlledThread) -> None:
    """All that a controlled thread does, on its native thread."""
    run = me.run
    if run.outcome is not None:
        return
    try:
        me.thread_object._native_id = _thread.get_native_id()  # type: ignore[attr-defined]
        if run.tracer is not None:
            run.tracer()
        if run.profiler is not None:
            sys.setprofile(run.profiler)
        me.atomic -= 1
        attempt(me, me.body)
        if me.index and run.outcome is None and run.at_thread_end is not None:
            me.body = bool  # Its context variables end with it too.
            run.at_thread_end()
        if me.index and run.outcome is None:  # The run may have ended inside a finalizer.
            run.step(me, Op.END, me, None, None, _THREAD_END in run.watched)
            run.leave(me)
    except Abort:
        pass
    finally:
        me.done = True
        if run.profiler is not None:
            sys.setprofile(None)
        if run.tracer is not None or me.refusals:
            sys.settrace(None)
        if me.abandoned:
            CONTROLLED.pop(me.ident, None)
            raise Abort  # which ends its native thread


def mark_finished(thread: ControlledThread) -> None:
    """Leave its `Thread` as one that has finished, also to the real methods."""
    _internals._active.pop(thread.ident, None)
    # These would keep the run alive, and its threads hash like those of every other run.
    _internals._dangling.discard(thread.thread_object)
    _pools._threads_queues.pop(thread.thread_object, None)
    attributes = vars(thread.thread_object)
    if sys.version_info >= (3, 13):
        attributes[_HANDLE] = _finished_handle()
    else:
        attributes["_is_stopped"] = True


@cache
def _finished_handle() -> object:
    native = NativeThread()
    native.retire(timeout=5)
    return native.handle


def attempt(me: ControlledThread, body: Callable[[], object]) -> None:
    """Call `body`. If it raises, the run ends there as a failure."""
    try:
        body()
    except BaseException as error:
        if me.run.outcome is not None:
            raise Abort from None
        if isinstance(error, SystemExit) and (me.index or not error.code):
            return
        me.run.error = error
        me.run.end(me, "failure")


def start(self: Any) -> None:
    me = CONTROLLED.get(get_ident())
    if me is None:
        return REAL["start"](self)  # type: ignore[no-any-return]
    run = me.run
    if not self._initialized:
        raise RuntimeError("thread.__init__() not called")
    if self._started._flag:
        raise RuntimeError("threads can only be started once")
    if run.outcome is not None:
        raise Abort
    context = getattr(self, "_context", None) if sys.version_info >= (3, 14) else None
    if not isinstance(context, contextvars.Context):
        inherit = getattr(sys.flags, "thread_inherit_context", False)
        context = contextvars.copy_context() if inherit else contextvars.Context()
    child = launch(run, self, partial(context.run, self.run))
    me.children += 1
    child.starter = me
    child.lineage = hash((me.lineage, me.children))
    child.history = hash((me.past, me.children))
    # After the launch, so that the new thread may run before `start` returns, as a real one does.
    return run.step(me, Op.START, child, None, None, not run.trusts_locks())


def _caller_and(thread: Any) -> tuple[ControlledThread, ControlledThread] | None:
    """The calling thread and `thread`, if one run controls both."""
    me = CONTROLLED.get(get_ident())
    other = getattr(thread, "_explored_as", None)
    return (me, other) if me is not None and other is not None and other.run is me.run else None


def _is_unstarted(thread: ControlledThread) -> bool:
    """Its starter stands at `start` and it has not run, so the call may not have been made yet."""
    starter = thread.starter
    stands = starter is not None and starter.op is Op.START and starter.target is thread
    return stands and thread.op is Op.BEGIN and thread.run.current is not starter


def join(self: threading.Thread, timeout: float | None = None) -> None:
    pair = _caller_and(self)
    if pair is None:
        return REAL["join"](self, timeout)  # type: ignore[no-any-return]
    me, other = pair
    if me is other:
        raise RuntimeError("cannot join current thread")
    if _is_unstarted(other):
        raise RuntimeError("cannot join thread before it is started")
    if timeout is not None and timeout <= 0:
        return poll(me, other)
    return me.run.step(me, Op.JOIN, other, lambda: other.done, timeout)


def is_alive(self: threading.Thread) -> bool:
    pair = _caller_and(self)
    if pair is None:
        thread = getattr(self, "_explored_as", None)
        return bool(REAL["is_alive"](self)) if thread is None else not thread.done
    me, other = pair
    if other.done and me.op is Op.JOIN and me.target is other and me.deadline is None:
        return False
    me.run.watched.add(_THREAD_END)
    poll(me, other)
    return not (other.done or _is_unstarted(other))


def _enumerate() -> list[threading.Thread]:
    me = CONTROLLED.get(get_ident())
    if me is None:
        return list(REAL["enumerate"]())
    return [
        thread.thread_object for thread in list(me.run.threads) if is_alive(thread.thread_object)
    ]


def _main_thread() -> threading.Thread:
    me = CONTROLLED.get(get_ident())
    return REAL["main_thread"]() if me is None else me.run.threads[0].thread_object


def _register_atexit(function: Callable[..., object], *args: object, **kwargs: object) -> None:
    me = CONTROLLED.get(get_ident())
    if me is None or me.atomic:  # A module that is being imported registers once, for the process.
        REAL["_register_atexit"](function, *args, **kwargs)
    else:
        me.run.exit_hooks.append(partial(function, *args, **kwargs))


def _start_new_thread(function: Callable[..., object], args: Any, kwargs: Any = None) -> Any:
    if get_ident() not in CONTROLLED:
        return REAL["start_new_thread"](function, args, kwargs or {})
    thread = threading.Thread(target=function, args=args, kwargs=kwargs, daemon=True)
    thread.start()
    return thread.ident


METHODS = {"start": start, "join": join, "is_alive": is_alive}
FUNCTIONS: dict[str, Callable[..., object]] = {
    "enumerate": _enumerate,
    "active_count": lambda: len(_enumerate()),
    "main_thread": _main_thread,
    "_register_atexit": _register_atexit,
    "start_new_thread": _start_new_thread,
}


def wait_until_others_block(me: ControlledThread) -> None:
    """Wait until every other thread that is not a daemon has finished or waits for something."""
    run = me.run

    def all_block() -> bool:
        others = (a for a in run.live if a is not me and not a.daemon)
        return not any(a.op is Op.SLEEP or a.runnable() for a in others)

    if not all(thread is me or thread.daemon for thread in run.live):
        run.step(me, Op.SETTLE, me, all_block)


def awaited_at_exit(me: ControlledThread) -> list[ControlledThread]:
    """The threads that keep the program from ending: not daemons, nor idle executor workers."""
    queues = _pools._threads_queues
    return [
        thread
        for thread in me.run.live
        if thread is not me
        and not thread.daemon
        and (thread.target is not queues.get(thread.thread_object) or thread.runnable())
    ]


def finish_run(me: ControlledThread) -> None:
    """Wait for the threads that the interpreter would wait for, and end the run."""
    run = me.run
    if len(run.live) > 1:
        run.step(me, Op.EXIT, me, lambda: not awaited_at_exit(me))
    while run.atexit:
        attempt(me, run.atexit.pop()[1])
    if run.outcome is None:
        me.done = me.left = True
        run.outcome = "finished" if run.steps > run.planned else "misfit"
        run.ended.put(None)
