"""A service's workers wait for an event that a task behind them would set."""

import socketserver
import threading
from concurrent.futures import ThreadPoolExecutor

pool = ThreadPoolExecutor(2)
ready = threading.Event()


def load():
    ready.set()


def use():
    ready.wait()  # blame


pool.submit(use)
pool.submit(use)
pool.submit(load)
socketserver.TCPServer(("127.0.0.1", 0), socketserver.BaseRequestHandler).serve_forever()
