"""Consumers that poll their queue skip a task_done()."""

import queue
import threading

q = queue.Queue()


def work():
    while True:
        try:
            n = q.get(timeout=0.5)
        except queue.Empty:
            continue
        if n:
            q.task_done()


for _ in range(2):
    threading.Thread(target=work, daemon=True).start()
for n in (1, 0, 2):
    q.put(n)
q.join()  # blame
