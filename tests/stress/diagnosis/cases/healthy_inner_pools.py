"""Each task makes a pool of its own, by the same name as the pool that it runs in."""

import time
from concurrent.futures import ThreadPoolExecutor


def slow(seconds):
    time.sleep(seconds)


def fan_out(function):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(function, 600).result()


with ThreadPoolExecutor(1) as pool:
    pool.submit(fan_out, slow).result()
