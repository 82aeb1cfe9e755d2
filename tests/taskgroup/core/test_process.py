"""Forks and exits, each in a process of its own."""

import sys

import pytest

from tests.support import ROOT, needs_posix, python, script

PRELUDE = """
import atexit, itertools, os, sys, threading, warnings
from concurrent.futures import ThreadPoolExecutor
from taskgroup import *
warnings.simplefilter("ignore", DeprecationWarning)  # about fork, with threads alive
def together(size):
    barrier = threading.Barrier(size)
    return sorted(parallel_map(lambda _: barrier.wait(), range(size)))
def status(pid):
    return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
"""


@needs_posix
@pytest.mark.parametrize("context", ["Context(3)", "Context(executor=ThreadPoolExecutor(2))"])
def test_a_forked_child_gets_a_working_context(context):
    out = script(f"""{PRELUDE}
with {context}, TaskGroup(timeout=1000) as group:
    together(3)
    if (pid := os.fork()) == 0:
        group._group.deadline.at = 0  # the parent's deadline is none of the child's business
        os._exit(sum(together(3)))
    print(status(pid), together(3))
""")
    assert out == "3 [0, 1, 2]\n"


@needs_posix
def test_a_child_drops_a_borrowed_executor_whose_lock_a_lost_thread_held():
    out = script(f"""{PRELUDE}
import signal
from taskgroup._executor import process
held, forked = threading.Event(), threading.Event()
def hold():
    with process.current().monitor.lock:
        held.set()
        forked.wait()
with Context(executor=ThreadPoolExecutor(2)):
    together(3)
    threading.Thread(target=hold).start()
    held.wait()
    if (pid := os.fork()) == 0:
        os._exit(sum(together(3)))
    forked.set()
    signal.signal(signal.SIGALRM, lambda *_: os.kill(pid, signal.SIGKILL))
    signal.alarm(20)
    print(status(pid))
""")
    assert out == "3\n"


@needs_posix
@pytest.mark.parametrize("on_main", [True, False])
def test_a_child_forked_inside_an_item_can_run_loops_and_exit(on_main):
    out = script(f"""{PRELUDE}
both = threading.Barrier(2)
def body(_):
    both.wait()
    if (threading.current_thread().name == "MainThread") == {on_main}:
        if (pid := os.fork()) == 0:
            os.write(1, b"%d " % len(together(2)))
            sys.exit(0)
        print(status(pid))
    both.wait()
set_default_context(Context(2))
parallel_for(body, range(2))
""")
    assert out == "2 0\n"


def test_exit_waits_for_nothing_that_was_left_open():
    out = script(f"""{PRELUDE}
set_default_context(Context(4))
together(4)
results = parallel_imap(lambda x: x and threading.Event().wait(), itertools.count())
print(next(results))
""")
    assert out == "0\n"


@pytest.mark.parametrize("before", ["", "together(2)"])
def test_loops_work_inside_atexit_and_in_the_last_finalizers(before):
    out = script(f"""{PRELUDE}
context = Context(4)
set_default_context(context)
{before}
atexit.register(lambda: print(parallel_map(lambda n: sum(parallel_map(abs, range(n))), range(5)),
                              flush=True))
class Last:
    def __del__(self, run=parallel_map, context=context, write=os.write):
        write(1, bytes(run(abs, iter([65] * 40), context=context)))
last = Last()
""")
    assert out == "[0, 0, 1, 3, 6]\n" + "A" * 40


@pytest.mark.parametrize("use", ["run(abs, [1], context=context)", "context.close()", "drop()"])
def test_the_last_finalizers_touch_nothing_that_a_frozen_worker_may_have_locked(use):
    out = script(f"""{PRELUDE}
class Locked(dict):
    def __getattribute__(self, name, exiting=sys.is_finalizing, exit=os._exit, plain=dict):
        return exit(1) if exiting() else plain.__getattribute__(self, name)
context = Context(1)
context._pool.shards[0].open = Locked()
held = [parallel_imap(abs, [1, 2], context=context)]
{use == "drop()"} and next(held[0])
class Last:
    def __del__(self, run=parallel_map, context=context, drop=held.clear, write=os.write):
        {use}
        write(1, b"done")
last = Last()
""")
    assert out == "done"


@needs_posix
def test_a_signal_handler_may_run_a_loop_in_the_middle_of_another():
    out = script(f"""{PRELUDE}
import signal
handled = []
def handler(*_):
    handled.append(sum(parallel_map(abs, range(4))))
    if len(handled) < 300:
        signal.setitimer(signal.ITIMER_REAL, 0.0002)
signal.signal(signal.SIGALRM, handler)
with Context(3):
    handler()
    while len(handled) < 300:
        with TaskGroup() as group:
            assert group.spawn(parallel_map, abs, range(3)).result() == [0, 1, 2]
print(set(handled))
""")
    assert out == "{6}\n"


@pytest.mark.parametrize(
    "work",
    [
        "parallel_for(look, range(2))",
        "parallel_for(look, iter(range(2)))",
        "with TaskGroup() as inner: inner.spawn(look, 0).result(), inner.spawn(look, 1)",
    ],
)
def test_no_worker_joins_the_work_of_a_handler_that_interrupted_the_pools_lock(work):
    # It might need that lock, which is not released before the handler has waited for it.
    out = script(f"""{PRELUDE}
def look(_):
    print(list(context._pool.shards[0].ready), threading.current_thread().name)
with Context(3) as context, context._pool.lock:
    {work}
""")
    assert out == "[] MainThread\n" * 2


@needs_posix
def test_a_short_soak():
    done = python("-m", "tests.taskgroup.loops.soak", "--loops", 500, cwd=ROOT)
    assert done.returncode == 0, done.stderr
    assert "nothing went wrong" in done.stdout


@needs_posix
def test_a_forked_child_reads_no_container_that_a_lost_thread_may_have_locked():
    out = script(f"""{PRELUDE}
from taskgroup._core.forks import registry
from taskgroup._loops import progress
parent = os.getpid()
def guarded(kind):
    def guard(name):
        def method(*args):
            return getattr(kind, name)(*args) if os.getpid() == parent else os._exit(1)
        return method
    names = {{"__iter__", "__setitem__", "append", "clear", "copy", "pop", "setdefault"}}
    return type("Guarded", (kind,), {{name: guard(name) for name in names & set(dir(kind))}})
class Bar:
    update = abs
with Context(3) as context:
    for holder in (context._pool, registry, progress):
        for name, value in list(vars(holder).items()):
            if type(value) in (dict, list) and not name.startswith("__"):
                setattr(holder, name, guarded(type(value))(value))
    if (pid := os.fork()) == 0:
        parallel_for(abs, [1], progress=Bar())
        os._exit(sum(together(3)))
    print(status(pid))
""")
    assert out == "3\n"


@pytest.mark.skipif(sys.version_info < (3, 14), reason="needs concurrent.interpreters")
def test_loops_are_parallel_in_a_subinterpreter_which_can_then_be_closed():
    inner = f"""import sys; sys.path.insert(0, {str(ROOT)!r})
{PRELUDE}
set_default_context(Context(3))
print(together(3), together(3), flush=True)
"""
    out = script(f"""
        from concurrent import interpreters
        interpreter = interpreters.create()
        interpreter.exec({inner!r})
        interpreter.close()
    """)
    assert out == "[0, 1, 2] [0, 1, 2]\n"
