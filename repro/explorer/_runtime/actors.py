"""A controlled thread, the operations that it can announce, and what they act on."""

import threading
from collections.abc import Callable
from enum import IntEnum
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from repro.explorer._runtime.scheduler import Run


class Op(IntEnum):
    BEGIN = 1
    START = 2
    END = 3
    JOIN = 4
    ACQUIRE = 5
    TRY = 6
    RELEASE = 7
    PEEK = 8
    WAIT = 9
    PUT = 10
    GET = 11
    SLEEP = 12
    LINE = 13
    SETTLE = 14
    EXIT = 15


class Resource:
    """Something that steps act on."""

    # A hash of the steps that have touched it, and of all that happened before those.
    history = 0
    # Its place in this run's order of creation or, if it was made before, of first use.
    serial = 0
    label = ""

    def is_private(self) -> bool:
        """Whether, in every run so far, no other thread's step has raced with its maker's."""
        return False

    def holder(self) -> "Actor | None":
        """The thread that holds it, if no other would release it."""
        return None


class Actor(Resource):
    """A controlled thread, and the step that it has announced."""

    def __init__(self, run: "Run", thread: threading.Thread, body: Callable[[], object]) -> None:
        self.run = run
        self.thread = thread
        self.index = len(run.actors)
        self.serial = -1 - self.index
        self.daemon = thread.daemon
        self.carrier = run.carriers.take()
        self.ident = self.carrier.ident
        self.gate = self.carrier.gate
        self.body = body  # kept, so that nothing is finalized while the next thread runs
        self.left = False  # it is out of the program, and does not wait at its gate
        self.done = False
        self.abandoned = False  # it could not be unwound, and must clear up after itself

        self.op = Op.BEGIN
        self.target: Resource = self
        self.ready: Callable[[], bool] | None = None  # None: the step cannot block
        self.deadline: float | None = None
        self.patience = 0.0  # the run's `effort` at which that deadline is overdue
        self.branch = True  # whether a switch just before this step can change the outcome

        self.past = 0  # like `history`, for the steps that this thread took; 0 before the first
        self.children = 0
        self.latest_lock: Resource | None = None  # that it took
        self.starter: Actor | None = None
        self.lineage = 0  # names it by who started it, whatever the order among threads
        self.made = 0  # threads and futures
        # While positive, operations that need not wait are not steps. It is until the body begins,
        # as without the GIL a carrier may wake to run the finalizers that an earlier run left it.
        self.quiet = 1
        self.clock_reads = 0  # since its last step
        self.refusals = 0  # waits that were refused since the run ended

    def runnable(self) -> bool:
        return (
            self.ready is None
            or self.ready()
            or (self.deadline is not None and self.deadline <= self.run.now)
        )


def is_in_lock_cycle(start: Actor) -> bool:
    """Whether it waits for ever, and keeps the program from ending, whatever the others do."""
    actor: Actor | None = start
    for _ in () if start.daemon else start.run.live:
        if actor is None or actor.op is not Op.ACQUIRE or actor.deadline is not None:
            break
        actor = actor.target.holder()
        if actor is start:
            return start.target.holder() is not start
    return False
