"""Needs readerwriterlock. A reader asks for the write lock, which waits for every reader."""

import threading

from readerwriterlock import rwlock

guard = rwlock.RWLockFair()
cache = {}


def lookup():
    with guard.gen_rlock():
        if "key" not in cache:
            with guard.gen_wlock():  # blame
                cache["key"] = 1


reader = threading.Thread(target=lookup)
reader.start()
reader.join()
