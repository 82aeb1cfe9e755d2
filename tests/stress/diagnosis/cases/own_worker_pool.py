"""Workers of a home-made pool wait for tasks that are behind them in the queue."""

import queue
import socketserver
import threading

tasks, both = queue.Queue(), threading.Barrier(2)


def work():
    while True:
        function, done = tasks.get()
        function()
        done.set()


def parent():
    both.wait()
    finished = threading.Event()
    tasks.put((int, finished))
    finished.wait()  # blame


for _ in range(2):
    threading.Thread(target=work, daemon=True).start()
    tasks.put((parent, threading.Event()))
socketserver.TCPServer(("127.0.0.1", 0), socketserver.BaseRequestHandler).serve_forever()
