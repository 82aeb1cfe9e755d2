"""Random programs that mix futures, locks and events, run on the standard class and on ours.

    python -m tests.taskgroup.executor.differential FIRST_SEED COUNT [real]

A program that the standard class finishes on every schedule tried must finish on ours, with the
same results. They run under the explorer, where a hang costs no time. With `real`, ours also runs
each on real threads, where the stall rule reads real frames.
"""

import concurrent.futures
import faulthandler
import itertools
import random
import sys
import threading
import time
from collections import Counter

import repro
import taskgroup

STANDARD = concurrent.futures.ThreadPoolExecutor


class Program:
    """A tree of tasks, each a list of steps. The main thread runs the root."""

    def __init__(self, seed):
        self.rng = rng = random.Random(seed)
        self.workers = rng.randint(2, 7)
        self.numbers = itertools.count(1)
        self.bodies = []
        self.root = self._body(0)
        self.events = rng.randint(1, 3)
        for event in range(self.events):
            # The setter tends to be older than the waiters, or few programs could ever finish.
            setter, *waiters = sorted(rng.choices(range(len(self.bodies)), k=rng.randint(2, 5)))
            if rng.random() < 0.2:
                setter, waiters[-1] = waiters[-1], setter
            steps = self.bodies[setter]
            steps.insert(rng.choice([0, rng.randint(0, len(steps))]), ("set", event))
            for waiter in waiters:
                self.bodies[waiter].append(("wait", event))

    def _body(self, depth):
        rng, steps = self.rng, []
        self.bodies.append(steps)
        children = rng.randint(2, 4) if depth == 0 else rng.choice([0, 0, 0, 3 - depth, 4 - depth])
        for child in range(children if depth < 3 else 0):
            steps.append(("submit", next(self.numbers), self._body(depth + 1)))
            if rng.random() < 0.2:
                steps.append(self._join(rng.randint(0, child), depth))
        if steps and rng.random() < 0.7:
            steps.append(self._join(rng.randrange(children), depth))
        for step in [("sleep",), ("lock", rng.choice([depth, 3]), ("sleep",))]:
            if rng.random() < 0.3:
                steps.insert(rng.randint(0, len(steps)), step)
        return steps

    def _join(self, child, depth):
        step = (self.rng.choice(["result", "result", "all"]), child)
        return ("lock", depth, step) if self.rng.random() < 0.15 else step

    def run(self, executor):
        """Returns what each task returned."""
        events = [threading.Event() for _ in range(self.events)]
        locks = [threading.Lock() for _ in range(4)]
        submitted = []

        def task(number, steps):
            children = []
            return number + sum(take(step, children) or 0 for step in steps)

        def take(step, children):
            match step:
                case "submit", number, steps:
                    children.append(pool.submit(task, number, steps))
                    submitted.append((number, children[-1]))
                case "result", child:
                    return children[child].result()
                case "all", _:
                    return len(concurrent.futures.wait(children).done)
                case "lock", lock, inner:
                    with locks[lock]:
                        return take(inner, children)
                case "set", event:
                    events[event].set()
                case "wait", event:
                    events[event].wait()
                case _:
                    time.sleep(0.001)
            return None

        with executor(self.workers) as pool:
            total = task(0, self.root)
            # The list grows until the last task has ended.
            return total, {number: future.result() for number, future in submitted}


def outcomes(program, executor, schedules):
    """What the program gave on each of some schedules, or None if it hung on one."""
    seen = []
    result = repro.explore(
        lambda: seen.append(program.run(executor)),
        strategy="random",
        max_schedules=schedules,
        early_timeouts=False,
        races=False,
        timeout=None,
    )
    assert result.verdict != "failure", result.explain()
    return None if result.verdict == "deadlock" else seen


def compare(seed, schedules=3, real=False):
    program = Program(seed)
    standard = outcomes(program, STANDARD, schedules)
    ours = standard and outcomes(program, taskgroup.ThreadPoolExecutor, schedules)
    if standard and not ours:  # The first schedules may have been lucky for the standard class.
        standard = outcomes(program, STANDARD, 300)
    if not standard:
        return "the standard class can hang"
    if not ours:
        return "only the standard class finishes"
    if real and outcomes(program, STANDARD, 30):
        faulthandler.dump_traceback_later(60, exit=True)
        ours.append(program.run(taskgroup.ThreadPoolExecutor))
        faulthandler.cancel_dump_traceback_later()
    return "same" if all(each == standard[0] for each in standard + ours) else "different results"


FAULTS = {"only the standard class finishes", "different results"}


def main(first, count, real=""):
    tally = Counter()
    for seed in range(int(first), int(first) + int(count)):
        verdict = compare(seed, real=bool(real))
        tally[verdict] += 1
        if verdict in FAULTS:
            print(f"seed {seed}: {verdict}", flush=True)
    print(dict(tally))
    return bool(FAULTS & set(tally))


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
