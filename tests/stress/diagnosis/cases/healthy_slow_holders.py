"""Threads queue for a lock, a permit and room in a queue, behind others that are only slow."""

import queue
import threading
import time
from concurrent.futures import ThreadPoolExecutor

lock, permits, throttle = threading.Lock(), threading.Semaphore(1), threading.BoundedSemaphore(1)
jobs, pool = queue.Queue(1), ThreadPoolExecutor(2)


def hold(guard):
    with guard:
        time.sleep(600)


def submit():
    while True:
        throttle.acquire()
        pool.submit(time.sleep, 600).add_done_callback(lambda _: throttle.release())


def consume():
    while True:
        time.sleep(jobs.get())
        jobs.task_done()


def produce():
    while True:
        jobs.put(600)


for guard in (lock, lock, permits, permits):
    threading.Thread(target=hold, args=(guard,)).start()
jobs.put(600)
for target in (submit, consume, produce):
    threading.Thread(target=target).start()
jobs.join()
