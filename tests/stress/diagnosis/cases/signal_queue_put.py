"""A signal handler puts on a Queue while the main thread is inside that queue's own lock."""

import queue
import signal


class Job:
    def __lt__(self, other):
        signal.raise_signal(signal.SIGUSR1)
        return True


jobs = queue.PriorityQueue()
signal.signal(signal.SIGUSR1, lambda *_: jobs.put(Job()))  # blame
jobs.put(Job())
jobs.put(Job())
jobs.get()
