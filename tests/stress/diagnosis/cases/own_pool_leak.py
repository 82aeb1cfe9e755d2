"""A pool that is built on a queue loses a connection at each error. The executor is innocent."""

import contextlib
import queue
from concurrent.futures import ThreadPoolExecutor


class Pool:
    def __init__(self):
        self.free = queue.LifoQueue(2)
        for _ in range(2):
            self.free.put(object())

    @contextlib.contextmanager
    def connection(self):
        c = self.free.get()  # blame
        yield c
        self.free.put(c)


db = Pool()


def query(n):
    with db.connection():  # blame
        raise OSError("refused")


with ThreadPoolExecutor(2) as p:
    for i in range(6):
        p.submit(query, i)
