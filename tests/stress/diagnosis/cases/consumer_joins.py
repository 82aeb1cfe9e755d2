"""A consumer joins its own queue."""

import queue
import threading
import time

q = queue.Queue()


def flush():
    q.join()  # blame


def work():
    while True:
        q.get()()
        q.task_done()


threading.Thread(target=work, daemon=True).start()
q.put(flush)
while True:
    time.sleep(1)
