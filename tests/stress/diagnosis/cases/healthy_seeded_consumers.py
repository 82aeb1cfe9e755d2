"""Consumers fill a pool, and the task that feeds their queue has run already."""

import queue
import socketserver
from concurrent.futures import ThreadPoolExecutor

q = queue.Queue()
p = ThreadPoolExecutor(2)


def consume():
    while True:
        q.get()


def seed():
    q.put(1)


p.submit(consume)
p.submit(seed).result()
p.submit(consume)
socketserver.TCPServer(("127.0.0.1", 0), socketserver.BaseRequestHandler).serve_forever()
