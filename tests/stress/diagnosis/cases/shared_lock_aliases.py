"""Two objects know the same two locks by different names, and take them with acquire()."""

import threading

both = threading.Barrier(2)


class Philosopher(threading.Thread):
    def __init__(self, left, right):
        super().__init__()
        self.left, self.right = left, right

    def run(self):
        self.left.acquire()
        both.wait()
        self.right.acquire()  # blame
        self.right.release()
        self.left.release()


forks = threading.Lock(), threading.Lock()
Philosopher(*forks).start()
Philosopher(*reversed(forks)).start()
