"""A callback waits for another future, on the one thread that delivers a process pool's results."""

import multiprocessing
import time
from concurrent.futures import ProcessPoolExecutor


def then(_):
    pool.submit(abs, -2).result()  # blame


with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool:
    pool.submit(time.sleep, 0.3).add_done_callback(then)
    time.sleep(600)
