"""Random task graphs over one or two pools, checked against what the executor promises.

    python -m tests.taskgroup.executor.soak FIRST_SEED COUNT

A graph's shape comes from its seed. Its schedule does not, unless it runs under the explorer.
"""

import faulthandler
import random
import sys
import threading
import time
from concurrent.futures import FIRST_COMPLETED, FIRST_EXCEPTION, as_completed, wait
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

from taskgroup import ThreadPoolExecutor

WAITS_FOR_ALL = ["result", "reversed", "exception", "wait", "first_exception", "timed", "none"]
WAITS_FOR_ANY = ["as_completed", "first_completed"]


@dataclass
class Node:
    pool: int
    style: str
    children: list
    # Earlier roots, whose futures it waits for beside its children's. So there is no cycle.
    shared: list
    cancels: bool
    has_callback: bool
    yields: bool

    def depth(self):
        return 1 + max((child.depth() for child in self.children), default=0)


class Graph:
    def __init__(self, seed, *, max_depth=4, max_width=3, max_roots=6):
        self.rng = rng = random.Random(seed)
        self.sizes = [rng.randint(1, 3) for _ in range(rng.randint(1, 2))]
        self.shares = rng.random() < 0.4
        # These bring in the documented exceptions to the limit, so only completion is checked.
        self.ends_early = rng.random() < 0.25
        self.max_width = max_width
        self.roots = []
        for _ in range(rng.randint(1, max_roots)):
            self.roots.append(self._node(rng.randrange(len(self.sizes)), max_depth))

    def _node(self, pool, depth):
        rng = self.rng
        width = rng.randint(0, self.max_width) if depth > 1 else 0
        pools = [rng.randrange(len(self.sizes)) for _ in range(width)]
        shared = [i for i in range(len(self.roots)) if self.shares and rng.random() < 0.15]
        styles = list(WAITS_FOR_ALL)
        if self.ends_early:
            styles += ["poll", *WAITS_FOR_ANY]
        elif {*pools, *(self.roots[i].pool for i in shared)} == {pool}:
            styles += WAITS_FOR_ANY * 2
        else:
            styles.remove("first_exception")
        children = [self._node(each, depth - 1) for each in pools]
        cancels = self.ends_early and rng.random() < 0.2
        flags = rng.random() < 0.15, rng.random() < 0.5
        return Node(pool, rng.choice(styles), children, shared, cancels, *flags)

    def run(self):
        Run(self).check()


class Run:
    def __init__(self, graph):
        self.graph = graph
        self.lock = threading.Lock()
        self.running = [0] * len(graph.sizes)
        self.peak = [0] * len(graph.sizes)
        self.threads = [0] * len(graph.sizes)
        self.ran, self.submitted, self.callbacks, self.roots = [], [], [], []

    def state(self, pool):
        return self.pools[pool]._executor_pool

    def count(self, pool, change):
        with self.lock:
            self.running[pool] += change
            self.peak[pool] = max(self.peak[pool], self.running[pool])
            self.threads[pool] = max(self.threads[pool], len(self.state(pool).workers))

    @contextmanager
    def waiting(self, node):
        self.count(node.pool, -1)
        try:
            yield
        finally:
            self.count(node.pool, +1)
        if node.yields:
            time.sleep(0)

    def submit(self, node):
        future = self.pools[node.pool].submit(self.task, node)
        self.submitted.append((node, future))
        if node.has_callback:
            future.add_done_callback(lambda _: self.callbacks.append(id(node)))
        return future

    def task(self, node):
        self.count(node.pool, +1)
        self.ran.append(id(node))
        futures = [self.submit(child) for child in node.children]
        if node.yields:
            time.sleep(0)
        if node.cancels and futures and futures[-1].cancel():
            futures.pop()
        self.join(node, futures + [self.roots[i] for i in node.shared])
        self.count(node.pool, -1)

    def join(self, node, futures):
        style, pending = node.style, set(futures)
        if style in ("result", "reversed", "exception", "timed"):
            for future in futures[::-1] if style == "reversed" else futures:
                with self.waiting(node):
                    method = future.exception if style == "exception" else future.result
                    assert method(3600 if style == "timed" else None) is None
        elif style in ("wait", "first_exception"):
            options = {"return_when": FIRST_EXCEPTION} if style == "first_exception" else {}
            with self.waiting(node):
                assert not wait(futures, **options).not_done
        elif style == "as_completed":
            completed = as_completed(futures)
            for _ in futures:
                with self.waiting(node):
                    assert next(completed).done()
        elif style in ("first_completed", "poll"):
            while pending:
                with self.waiting(node):
                    timeout = 0.0002 if style == "poll" else None
                    pending = wait(pending, timeout, FIRST_COMPLETED).not_done

    def check(self):
        graph = self.graph
        with ExitStack() as stack:
            self.pools = [stack.enter_context(ThreadPoolExecutor(n)) for n in graph.sizes]
            for root in graph.roots:
                self.roots.append(self.submit(root))
            for _, future in self.submitted:  # It grows until the last task has ended.
                assert future in wait([future]).done
                assert future.cancelled() or future.result() is None

        expected = [id(node) for node, future in self.submitted if not future.cancelled()]
        assert sorted(self.ran) == sorted(expected)
        with_callback = [id(node) for node, _ in self.submitted if node.has_callback]
        assert sorted(self.callbacks) == sorted(with_callback)
        # A wait for another root nests that root's work beneath the waiter.
        depth = (sum if graph.shares else max)(root.depth() for root in graph.roots)
        for pool, size in enumerate(graph.sizes):
            state = self.state(pool)
            assert (state.free, state.running) == (size, 0)
            assert not (state.lendable or state.ready or state.queue or state.workers)
            assert state not in state.scheduler.wanted
            if not graph.ends_early:
                assert self.peak[pool] <= size, f"{self.peak[pool]} tasks ran in {size} slots"
                threads = self.threads[pool]
                assert threads <= size * depth, f"{threads} threads for {size} x {depth}"


def main(first, count):
    sys.setswitchinterval(1e-5)
    for seed in range(first, first + count):
        faulthandler.dump_traceback_later(30, exit=True)
        try:
            Graph(seed).run()
        except BaseException as error:
            error.add_note(f"seed {seed}")
            raise
    faulthandler.cancel_dump_traceback_later()
    print(f"{count} graphs passed")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
