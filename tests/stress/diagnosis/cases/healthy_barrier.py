"""A full pool waits at a barrier for the main thread, which knows it by another name."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor

b = threading.Barrier(3)
p = ThreadPoolExecutor(2)


def step(gate):
    gate.wait()


for _ in range(4):
    p.submit(step, b)
while True:
    time.sleep(20)
    b.wait()
