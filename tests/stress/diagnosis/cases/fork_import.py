"""A child imports a module that another thread was importing at the fork."""

import multiprocessing
import sys
import threading


def load():
    __import__("fork_import")  # blame


if __name__ == "__main__":
    importing, forked = threading.Event(), threading.Event()
    threading.Thread(target=load).start()
    importing.wait()
    child = multiprocessing.get_context("fork").Process(target=load)
    child.start()
    forked.set()
    child.join()
else:
    sys.modules["__main__"].importing.set()
    sys.modules["__main__"].forked.wait()
