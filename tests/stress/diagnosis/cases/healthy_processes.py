"""Slow worker processes, a slow child, a lock that processes share, and a slow reader of a pipe."""

import multiprocessing
import subprocess
import threading
import time

context = multiprocessing.get_context("fork")
shared = context.Lock()


def hold(n):
    with shared:
        time.sleep(600)


def read_slowly():
    with subprocess.Popen(["seq", "1000000"], stdout=subprocess.PIPE) as child:
        for _ in child.stdout:
            time.sleep(600)


with context.Pool(3) as pool:
    threading.Thread(target=read_slowly).start()
    threading.Thread(target=subprocess.run, args=(["sleep", "600"],)).start()
    pool.map(hold, range(2), 1)
