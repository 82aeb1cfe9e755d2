"""A loop's body asks for the lock that its generator holds."""

import threading


class Store:
    def __init__(self):
        self.lock = threading.Lock()

    def items(self):
        with self.lock:
            yield from range(3)

    def delete(self, k):
        with self.lock:  # blame
            pass


s = Store()
for k in s.items():
    s.delete(k)  # blame
