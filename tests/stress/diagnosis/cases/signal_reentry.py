"""A signal handler takes a Lock that the interrupted code holds."""

import signal
import threading
import time


class Metrics:
    def __init__(self):
        self.lock = threading.Lock()

    def flush(self):
        with self.lock:
            signal.raise_signal(signal.SIGTERM)
            time.sleep(60)

    def on_stop(self, *_):
        with self.lock:  # blame
            pass


metrics = Metrics()
signal.signal(signal.SIGTERM, metrics.on_stop)
metrics.flush()
