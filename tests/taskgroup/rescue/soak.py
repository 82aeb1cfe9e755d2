"""Pools that are rescued all the time, while tasks are cancelled and pools shut down.

    python -m tests.taskgroup.rescue.soak FIRST_SEED COUNT

Waits end by themselves at about the moment of a rescue, so workers race spare threads for items,
and threads leave the frames that the watcher is reading.
"""

import concurrent.futures
import faulthandler
import logging
import queue
import random
import sys
import threading
import time
from collections import Counter

import taskgroup


def round_of(seed):
    rng = random.Random(seed)
    executor = rng.choice(
        [concurrent.futures.ThreadPoolExecutor] * 3 + [taskgroup.ThreadPoolExecutor]
    )
    pool, ran, ended, futures = executor(rng.randint(1, 3)), [], [], {}

    def task(name, seconds, nests):
        ran.append(name)
        replies = queue.SimpleQueue() if sys.platform == "linux" and seed % 2 else queue.Queue()
        try:
            if nests:
                submit(f"{name}'s child", seconds, False).add_done_callback(replies.put)
                replies.get()
            else:
                threading.Event().wait(seconds)
        finally:
            ended.append(name)

    def submit(name, *arguments):
        futures[name] = pool.submit(task, name, *arguments)
        return futures[name]

    for name in range(rng.randint(2, 10)):
        submit(name, rng.choice([0, rng.uniform(0, 0.02)]), rng.random() < 0.4)
    for _ in range(rng.randint(0, 4)):
        time.sleep(rng.uniform(0, 0.015))
        rng.choice(list(futures.copy().values())).cancel()
    pool.shutdown(cancel_futures=rng.random() < 0.3)
    assert all(future.done() for future in futures.values()), f"{seed=}"
    expected = Counter(name for name, future in futures.items() if not future.cancelled())
    assert Counter(ran) == Counter(ended) == expected, f"{seed=}"


def main(first, count):
    sys.setswitchinterval(1e-5)
    errors = []
    handler = logging.Handler(logging.ERROR)
    handler.emit = errors.append
    logging.getLogger().addHandler(handler)
    seeds = range(first, first + count)
    with taskgroup.rescue_pools(0.001) as rescue:
        for start in range(0, count, 8):
            faulthandler.dump_traceback_later(60, exit=True)
            taskgroup.parallel_for(round_of, seeds[start : start + 8], context=context)
    faulthandler.cancel_dump_traceback_later()
    assert not errors, errors
    assert rescue.rescues
    print(f"{count} rounds passed, with {rescue.rescues} rescues")


if __name__ == "__main__":
    with taskgroup.Context(8) as context:
        main(*map(int, sys.argv[1:]))
