"""A forgotten consumer keeps the process alive. The metrics server is only a daemon."""

import queue
import socketserver
import threading


def write_rows(rows):
    while True:
        rows.get()  # blame


server = socketserver.TCPServer(("127.0.0.1", 0), socketserver.BaseRequestHandler)
threading.Thread(target=server.serve_forever, daemon=True).start()
threading.Thread(target=write_rows, args=(queue.SimpleQueue(),)).start()
