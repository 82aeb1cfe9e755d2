"""The main thread waits for an event that SIGUSR1 sets."""

import signal
import threading

e = threading.Event()
signal.signal(signal.SIGUSR1, lambda *_: e.set())
e.wait()
