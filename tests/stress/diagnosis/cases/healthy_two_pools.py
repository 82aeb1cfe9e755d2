"""Every worker of one pool waits for a second pool, which is slow, and one for a client's reply."""

import socket
import threading
import time
from concurrent.futures import Future, ThreadPoolExecutor

front, back, callers = ThreadPoolExecutor(2), ThreadPoolExecutor(1), ThreadPoolExecutor(1)
ours, theirs = socket.socketpair()
reply = Future()


def handle(n):
    return back.submit(time.sleep, 600).result()


def read_replies():
    reply.set_result(ours.recv(1))


threading.Thread(target=read_replies, daemon=True).start()
callers.submit(lambda: reply.result())
list(front.map(handle, range(4)))
