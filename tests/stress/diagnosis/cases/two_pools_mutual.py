"""The workers of two pools each wait for a task in the other."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor

io, cpu = ThreadPoolExecutor(1, "io"), ThreadPoolExecutor(1, "cpu")
both = threading.Barrier(2)


def a():
    both.wait()
    cpu.submit(abs, 1).result()  # blame


def b():
    both.wait()
    io.submit(abs, 1).result()  # blame


io.submit(a)
cpu.submit(b)
while True:
    time.sleep(1)
