"""`taskgroup-repro hang`: the real deadlock, held for a debugger to look at."""

import os
import signal

import click

from repro._catalog import Shape, format_shape
from repro._commands import RUNTIME, SHAPE, WORKERS
from repro._hang import StuckThread, deadlock

_MAX_LISTED = 9


@click.command()
@click.option("--runtime", type=RUNTIME, help="What to hang.  [default: buggy; helping if locked]")
@click.option("--workers", type=WORKERS, default=2, show_default=True, help="Threads in the pool.")
@click.option("--shape", type=SHAPE, help="Loop sizes, such as 3x2.  [default: (workers + 1)x2]")
@click.option(
    "--workload",
    type=click.Choice(["shape", "locked"]),
    help="With locked, each outer item holds one lock.  [default: shape; locked on helping]",
)
def hang(runtime: str | None, workers: int, shape: Shape | None, workload: str | None) -> int:
    """Hang real threads in the real deadlock, for py-spy to see. Ctrl-C ends it."""
    locked = workload == "locked" if workload else runtime == "helping"
    chosen = runtime or ("helping" if locked else "buggy")
    sizes = shape or (workers + 1, 2)

    def announce(waiters: list[StuckThread]) -> None:
        pid = os.getpid()
        setup = f"{chosen}, workers: {workers}, shape: {format_shape(sizes)}{', locked' * locked}"
        lines = [f"Deadlocked: pid {pid} ({setup})", ""]
        waiters.sort(key=lambda waiter: (waiter.thread != "MainThread", not waiter.holds_lock_in))
        lines += [f"  {_waits(waiter, chosen)}" for waiter in waiters[:_MAX_LISTED]]
        if len(waiters) > _MAX_LISTED:
            lines.append(f"  and {len(waiters) - _MAX_LISTED} more")
        lines += [
            "",
            "A worker helped while it held the lock, and the task that it took wants that lock."
            if chosen == "helping"
            else "Only a worker can run the queued tasks, and every worker is waiting.",
            "Look from another terminal (either may need sudo), or press Ctrl-C to end it:",
            "",
            f"  py-spy dump --pid {pid}",
            f"  taskgroup-stress diagnose {pid}",
        ]
        try:
            click.echo("\n".join(lines))
        except OSError:  # nobody can learn the pid, so nobody would end this process
            os._exit(1)

    # Let the system end the process. A handler in Python runs only if the signal finds the main
    # thread inside its wait, and KeyboardInterrupt would make the standard executor join workers.
    previous = signal.signal(signal.SIGINT, signal.SIG_DFL)
    try:
        deadlock(chosen, workers, sizes, locked, announce)
    finally:
        signal.signal(signal.SIGINT, previous)
    raise AssertionError("the loops finished, though they were steered into the deadlock")


def _waits(waiter: StuckThread, runtime: str) -> str:
    def item(path: Shape) -> str:
        return f"item {'.'.join(map(str, path))}"

    if waiter.for_lock:
        held = waiter.holds_lock_in
        itself = f", which it holds itself in {item(held)}" if held else ""
        return f"{waiter.thread} waits in {item(waiter.item)} for the lock{itself}"
    call = "Future.result" if runtime == "stdlib" else "Latch.sync"
    loop = f"the loop in {item(waiter.item)}" if waiter.item else "the outer loop"
    holds = ", and holds the lock" if waiter.holds_lock_in else ""
    return f"{waiter.thread} waits in {call} for {loop}{holds}"
