"""A session: the replacements stay installed while one program is run again and again."""

import _thread
import contextvars
import threading
import time
from collections.abc import Callable, Hashable, Sequence
from contextlib import AbstractContextManager, ExitStack, nullcontext
from types import CoroutineType
from typing import Self

from repro.explorer._access import Monitor
from repro.explorer._record import Recorder, Trace, place_of
from repro.explorer._runtime import (
    CONTROLLED,
    Affinity,
    ControlledThread,
    NativeThreads,
    Outcome,
    Run,
    Schedule,
    interrupt,
    stack_of,
)
from repro.explorer._state import ManagedProgram
from repro.explorer._sync import (
    Control,
    attempt,
    finish_run,
    launch,
    mark_finished,
    wait_until_others_block,
)

# A thread that takes no step for this long is outside our control. It is counted in checks and not
# read off a clock, so that a suspended or starved process is not mistaken for it.
STALL_SECONDS = 5.0
_IMPORT_SECONDS = 60.0  # the same for an import, which in a large package takes long
_WATCHED_SLOWDOWN = 6  # A thread that computes while it is watched gets this many times as long.
_CHECK_SECONDS = 0.1
_UNWIND_SECONDS = 2.0

_one_at_a_time = _thread.allocate_lock()


def _is_in_debugger(thread: ControlledThread) -> bool:
    return any(frame.f_code.co_qualname == "Pdb.interaction" for frame in stack_of(thread.ident))


class Session:
    """Runs one program again and again, each time on the schedule that it is given.

    Use `with Session(program) as session:`, and then `execute` or `record` on the same thread.

    `around()` is entered before the program and left after it, inside each run. Lines, or with
    `instructions` the instructions, of the modules that `tags` names are steps. Files whose paths
    start with one of `library` are not the user's own, and reports look past them. Those that
    start with one of `lock_free` are known to share data without locks. Instances of `pools` keep
    threads of their own, so a run may not use one that was made before it. `version` is that
    of its schedules' format.
    """

    def __init__(
        self,
        program: Callable[[], object],
        *,
        around: Callable[[], AbstractContextManager[object]] = nullcontext,
        tags: Sequence[str] = (),
        instructions: bool = False,
        library: tuple[str, ...] = (),
        lock_free: tuple[str, ...] = (),
        pools: tuple[type, ...] = (),
        version: int = 1,
    ) -> None:
        self.program = program
        self.version = version
        self._around = around
        self.library = library
        self._tags = tuple(tags)
        self.instructions = instructions
        self.monitor = Monitor(tags, instructions, library, lock_free)
        self.watched: set[Hashable] = set()
        self.control = Control(
            program, self.watched, complete=version > 1, library=library, pools=pools
        )
        # Asked now and then during a long run. True stops the run.
        self.should_stop: Callable[[], bool] = bool
        self.race_free = False
        self.abandoned = 0  # threads that could not be unwound
        self._native_threads = NativeThreads()

    def __enter__(self) -> Self:
        if _thread.get_ident() in CONTROLLED:
            raise RuntimeError("a program that is being explored cannot explore another")
        undo = self._undo = ExitStack()
        try:
            undo.enter_context(_one_at_a_time)
            self._affinity = Affinity()
            self._affinity.install(undo)
            self.control.install(undo, self._affinity.replacements())
            self.monitor.install(undo)
            undo.callback(self._native_threads.retire)
        except BaseException:
            undo.close()
            raise
        return self

    def __exit__(self, *exc_info: object) -> None:
        self._undo.close()

    def schedule(self, run: Run) -> Schedule:
        return Schedule(
            tuple(run.switches),
            self._tags,
            self.instructions,
            self.version,
            run.points,
            tuple(run.accepted),
        )

    def execute(self, run: Run, at_end: Callable[[], None] | None = None) -> Outcome:
        """Run the program once. `at_end` sees the threads as they stood when the run ended."""
        if self._affinity.before_run():
            self._native_threads.retire()  # They would stay where they are.
        run.native_threads = self._native_threads
        self.control.before_run(run, thorough=at_end is not None)
        run.version = self.version
        run.watched = self.watched
        run.race_free = self.race_free
        self.monitor.attach(run)
        thread = threading.Thread(name="main", daemon=False)
        context = contextvars.copy_context()
        main = run.current = launch(run, thread, lambda: context.run(self._main, main))
        try:
            main.wakeup.put(None)
            self._watch(run)
            if run.outcome in ("endless", "spinning", "blocked", "misfit"):
                run.place = place_of(run.current)
                run.blocked_at_end = [
                    a.index for a in run.live if a.deadline is None and not a.runnable()
                ]
            if at_end is not None:
                at_end()
        except BaseException:
            # A signal's handler raised, such as Ctrl-C's or a test runner's.
            run.stop = "stopped"
            if run.outcome is None and not run.wait_for_end(_UNWIND_SECONDS):
                run.outcome = "stopped"
                run.stalled = run.current
            raise
        finally:
            self._unwind(run)
        assert run.outcome is not None
        return run.outcome

    def record(self, run: Run, observe: Callable[[], object] | None = None) -> Trace:
        """Like `execute`, and keep every step. `observe()` is called between steps."""
        recorder = Recorder(run, observe, self.library)
        self.execute(run, recorder.close)
        return recorder.trace(str(self.schedule(run)))

    def _main(self, me: ControlledThread) -> None:
        """The run's first thread: the program, and then what the interpreter does at exit."""
        with self._around():
            try:
                attempt(me, self._call)
            finally:
                if isinstance(self.program, ManagedProgram):
                    attempt(me, self.program.tear_down)
            wait_until_others_block(me)
            self.control.at_program_end(me)
            while me.run.exit_hooks:
                me.run.exit_hooks.pop()()
        finish_run(me)

    def _call(self) -> None:
        if isinstance(returned := self.program(), CoroutineType):
            returned.close()
            raise TypeError("the program returned a coroutine, which nothing would run")

    def _watch(self, run: Run) -> None:
        """Wait for the run to end, or end it if its running thread has stopped taking steps."""
        steps, checks, cpu = -1, 0, 0.0
        while not run.wait_for_end(_CHECK_SECONDS):
            if run.stop is None and self.should_stop():
                run.stop = "stopped"
            if run.steps != steps:
                steps, checks, cpu = run.steps, 0, time.process_time()
                continue
            checks += 1
            waited = checks * _CHECK_SECONDS
            patience = _IMPORT_SECONDS if self.control.is_importing() else STALL_SECONDS
            busy = time.process_time() - cpu > waited / 50
            tracker = run.current.tracker
            if busy and tracker is not None and not tracker.loops.is_spinning():
                patience = max(patience, STALL_SECONDS * _WATCHED_SLOWDOWN)
            if waited >= 1 and _is_in_debugger(run.current):
                checks = 0
            elif waited >= (min(1.0, patience) if run.stop else patience):
                run.stalled = run.current
                run.outcome = run.stop or ("spinning" if busy else "blocked")
                return

    def _unwind(self, run: Run) -> None:
        """One thread at a time, the main one last, as its clean-up may wait for the others."""
        stalled = run.stalled
        order = [thread for thread in reversed(run.threads) if thread is not stalled]
        if stalled is not None:
            interrupt(stalled.ident)
            if stalled.native.wait_until_idle(_CHECK_SECONDS):
                self._forget(stalled, has_left=True)
            else:
                order.append(stalled)  # It may wait for a real lock that one of the others holds.
        for thread in order:
            if not thread.left:
                thread.wakeup.put(None)
            has_left = self._has_left(thread)
            if not has_left and thread is not stalled:
                interrupt(thread.ident)
                has_left = self._has_left(thread)
            self._forget(thread, has_left)
        if run.is_probe and run.outcome in ("deadlock", "failure"):
            run.outcome, run.error = "finished", None
        self.control.after_run(run)
        if run.observer is not None:
            run.observer.on_end()
        if stalled is not None:
            self._native_threads.retire()
        self._native_threads.after_run()

    def _forget(self, thread: ControlledThread, has_left: bool) -> None:
        mark_finished(thread)
        if has_left:
            del CONTROLLED[thread.ident]
            self._native_threads.idle.append(thread.native)
        else:
            self.abandoned += 1
            thread.abandoned = True

    @staticmethod
    def _has_left(thread: ControlledThread) -> bool:
        checks = round(_UNWIND_SECONDS / _CHECK_SECONDS)
        return any(thread.native.wait_until_idle(_CHECK_SECONDS) for _ in range(checks))
