"""Producers fill a queue and the pool, so their consumer never starts."""

import queue
from concurrent.futures import ThreadPoolExecutor

q = queue.Queue(2)


def produce():
    for i in range(10):
        q.put(i)  # blame


def consume():
    while True:
        q.get()


with ThreadPoolExecutor(2) as p:
    p.submit(produce)
    p.submit(produce)
    p.submit(consume)
