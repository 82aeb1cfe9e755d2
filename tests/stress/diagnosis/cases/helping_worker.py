"""A worker that waits for its inner group takes an outer task, which wants the lock it holds."""

import threading
import time

from taskgroup import llvm

lock, started, queued = threading.Lock(), threading.Event(), threading.Event()


def slow():
    started.set()
    time.sleep(600)


def outer():
    with lock, llvm.TaskGroup() as inner:  # blame
        inner.spawn(slow)
        queued.wait()


with llvm.configure(workers=2, guard="helping"), llvm.TaskGroup() as group:
    group.spawn(outer)
    started.wait()
    group.spawn(outer)
    queued.set()
