"""Two running tasks wait for each other's futures, in a pool that has room."""

import threading
from concurrent.futures import ThreadPoolExecutor

submitted = threading.Event()


def needs_b():
    submitted.wait()
    return b.result()  # blame


def needs_a():
    submitted.wait()
    return a.result()  # blame


pool = ThreadPoolExecutor(4)
a = pool.submit(needs_b)
b = pool.submit(needs_a)
submitted.set()
a.result()
