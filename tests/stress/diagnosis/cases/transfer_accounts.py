"""Transfers lock two accounts in the order given, through a helper and by index."""

import threading
import time
from contextlib import contextmanager


class Account:
    def __init__(self):
        self._mutex = threading.Lock()

    @contextmanager
    def frozen(self):
        with self._mutex:
            yield


accounts, both = {"a": Account(), "b": Account()}, threading.Barrier(2)


def transfer(source, target):
    with accounts[source].frozen():
        both.wait()
        with accounts[target].frozen():  # blame
            pass


for names in ("ab", "ba"):
    threading.Thread(target=transfer, args=names, daemon=True).start()
while True:
    time.sleep(0.01)
