"""A thread holds a lock while it waits for an event, whose setter needs that lock."""

import socketserver
import threading

lock, holding, loaded = threading.Lock(), threading.Event(), threading.Event()


def load():
    holding.wait()
    with lock:  # blame
        loaded.set()


def read():
    with lock:
        holding.set()
        loaded.wait()  # blame


for target in (load, read):
    threading.Thread(target=target, daemon=True).start()
socketserver.TCPServer(("127.0.0.1", 0), socketserver.BaseRequestHandler).serve_forever()
