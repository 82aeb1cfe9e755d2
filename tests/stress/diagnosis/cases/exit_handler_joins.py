"""An atexit handler joins a daemon thread that nobody tells to stop."""

import atexit
import queue
import threading

q = queue.Queue()


def run():
    while True:
        q.get()  # blame


t = threading.Thread(target=run, daemon=True)
t.start()
atexit.register(t.join)
