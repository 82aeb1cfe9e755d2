"""Locks and a semaphore serve as signals, jobs are handed out on request, and Ctrl-C is awaited."""

import queue
import socketserver
import threading

ready, gate, jobs = threading.Semaphore(0), threading.Lock(), queue.Queue()


class Handler(socketserver.BaseRequestHandler):
    def handle(self):
        ready.release()
        gate.release()
        jobs.get()
        jobs.task_done()


def sleeper():
    gate.acquire()
    gate.acquire()


jobs.put("job")
server = socketserver.TCPServer(("127.0.0.1", 0), Handler)
for target in (server.serve_forever, sleeper, lambda: ready.acquire(), jobs.join):
    threading.Thread(target=target, daemon=True).start()
try:
    threading.Event().wait()
except KeyboardInterrupt:
    server.shutdown()
