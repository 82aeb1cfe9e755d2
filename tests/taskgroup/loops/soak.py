"""Random nested loops and groups under exceptions, cancellations, timeouts and real signals.

    python -m tests.taskgroup.loops.soak --loops 100000

Every loop checks itself: no item runs twice; a loop that returns has run every item and has their
results; a loop that raises an item's failure has run all lower items; nothing runs after its end.
"""

import argparse
import faulthandler
import random
import signal
import sys
import threading
import time
import traceback
from collections import Counter

from taskgroup import CancelledError, Context, TaskGroup, cancelled, parallel_map
from tests.taskgroup.loops.tools import LOOPS, Boom, meeting, notes


class Round:
    def __init__(self, seed, group):
        self.seed, self.group = seed, group
        self.loops, self.wrong = [], []
        self.running = set()  # not the main thread's items, whose bookkeeping Ctrl-C can cut short
        self.faults = random.Random(seed).choice([0, 0.01, 0.1])

    def loop(self, path):
        rng = random.Random(f"{self.seed}{path}")
        size = rng.choice([0, 1, 2, 3, 5, 8]) if rng.random() < 0.96 else rng.choice([300, 5000])
        acts = {i: self.choose(rng, path) for i in rng.sample(range(size), min(size, 8))}
        kind = rng.choice([*LOOPS, "group"])
        options = {
            "limit": rng.choice([None, None, 1, 2]),
            "errors": rng.choice(["raise", "raise", "collect"]),
            "timeout": rng.uniform(0, 0.001) if rng.random() < self.faults else None,
        }
        started, failed = [], []
        self.loops.append((path, started))

        def body(i):
            started.append(i)
            if act := acts.get(i):
                self.act(act, (*path, i), failed)
            return i

        try:
            results = LOOPS.get(kind, spawn_each)(body, range(size), **options)
        except Boom as error:
            if "cut short" not in notes(error):
                lowest = min(failed)
                self.expect(error.args == ((*path, lowest),), path, "not the lowest failure")
                self.expect(set(range(lowest)) <= set(started), path, "a lower item was lost")
        except ExceptionGroup as group:
            if kind != "group":
                indexes = [error.args[0][-1] for error in group.exceptions]
                self.expect(indexes == sorted(failed), path, "a failure was lost")
                self.expect(len(started) == size, path, "collect lost an item")
        except TimeoutError:
            self.expect(options["timeout"] is not None, path, "a timeout from nowhere")
        except CancelledError:
            self.expect(cancelled(), path, "a cancellation from nowhere")
            raise CancelledError from None  # without the failures inside, which a group would raise
        else:
            self.expect(results == sorted(started) == list(range(size)), path, "an item was lost")
            self.expect(not failed, path, "a failure was lost")
        inside = [each for each in self.running.copy() if each[: len(path)] == path != each]
        self.expect(not inside, path, "still running")

    def choose(self, rng, path):
        if rng.random() < self.faults:
            return rng.choice(["fail", "fail", "fail", "cancel"])
        return rng.choice(["nest", "yield", None] if len(path) < 3 else ["yield", None])

    def act(self, act, path, failed):
        if threading.current_thread() is not threading.main_thread():
            self.running.add(path)
        try:
            if act == "fail":
                failed.append(path[-1])
                raise Boom(path)
            if act == "nest":
                self.loop(path)
            elif act == "yield":
                time.sleep(0)
            else:
                self.group.cancel()
        finally:
            self.running.discard(path)

    def expect(self, holds, path, otherwise):
        if not holds:
            self.wrong.append(f"seed {self.seed}, loop {path}: {otherwise}")


def spawn_each(fn, items, *, limit, timeout, **_):
    with TaskGroup(limit=limit, timeout=timeout) as group:
        tasks = [group.spawn(fn, item) for item in items]
    return [task.result() for task in tasks]


def run_round(seed, context, size, tally):
    rng = random.Random(seed)
    group = TaskGroup(context=context)
    this, fired = Round(seed, group), []

    def interrupt(_, frame):
        # Python ignores what a finalizer raises, and nothing can guard the way into `__exit__`.
        stack = [each.f_code.co_name for each, _ in traceback.walk_stack(frame)]
        entering = stack[0] == "__exit__" and frame.f_lineno == frame.f_code.co_firstlineno
        if not entering and "__del__" not in stack:
            fired.append(True)
            raise KeyboardInterrupt

    signal.signal(signal.SIGALRM, interrupt)
    interrupted = False
    try:
        if rng.random() < 0.3:
            signal.setitimer(signal.ITIMER_REAL, rng.uniform(1e-6, 2e-3))
        with group:
            group.spawn(this.loop, ())
        signal.signal(signal.SIGALRM, lambda *_: None)
    except KeyboardInterrupt:
        interrupted = True
    signal.setitimer(signal.ITIMER_REAL, 0)

    this.expect(interrupted == bool(fired), (), "Ctrl-C was swallowed")
    this.expect(not this.running, (), "still running")
    for path, started in this.loops:
        this.expect(len(started) == len(set(started)), path, "an item ran twice")
    if interrupted:
        parallel_map(meeting(size), range(size), context=context)  # every worker is still there
    tally.update(loops=len(this.loops), items=sum(len(started) for _, started in this.loops))
    tally.update(rounds=1, interrupted=int(interrupted), with_faults=int(this.faults > 0))
    return this.wrong


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--loops", type=int, default=100_000)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    sys.setswitchinterval(1e-5)
    contexts = {size: Context(size) for size in (1, 2, 3, 4, 8)}
    for size, context in contexts.items():
        parallel_map(meeting(size), range(size), context=context)
    tally, seed = Counter(), args.seed
    while tally["loops"] < args.loops:
        faulthandler.dump_traceback_later(40, exit=True)
        size = list(contexts)[seed % len(contexts)]
        if wrong := run_round(seed, contexts[size], size, tally):
            sys.exit("\n".join(wrong))
        seed += 1
    print(", ".join(f"{count:,} {name}" for name, count in tally.items()), "- nothing went wrong")


if __name__ == "__main__":
    main()
