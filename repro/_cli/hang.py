"""`taskgroup-repro hang`: the real deadlock, held for a debugger to look at."""

import os
import signal

import click

from repro._catalog import Shape, format_shape
from repro._commands import RUNTIME, SHAPE, WORKERS
from repro._hang import Waiters, deadlock

_MAX_LISTED = 9


@click.command()
@click.option("--runtime", type=RUNTIME, default="buggy", show_default=True, help="What to hang.")
@click.option("--workers", type=WORKERS, default=2, show_default=True, help="Threads in the pool.")
@click.option("--shape", type=SHAPE, help="Loop sizes, such as 3x2.  [default: (workers + 1)x2]")
def hang(runtime: str, workers: int, shape: Shape | None) -> int:
    """Hang real threads in the real deadlock, for py-spy to see. Ctrl-C ends it."""
    sizes = shape or (workers + 1, 2)

    def announce(waiters: Waiters) -> None:
        pid = os.getpid()
        wait = "Future.result" if runtime == "stdlib" else "Latch.sync"
        lines = [
            f"Deadlocked: pid {pid} ({runtime}, workers: {workers}, shape: {format_shape(sizes)})",
            "",
        ]
        for name, path in sorted(waiters, key=lambda waiter: waiter[0] != "MainThread"):
            loop = f"the loop in item {'.'.join(map(str, path))}" if path else "the outer loop"
            lines.append(f"  {name} waits in {wait} for {loop}")
        if len(waiters) > _MAX_LISTED:
            lines[_MAX_LISTED - len(waiters) :] = [f"  and {len(waiters) - _MAX_LISTED} more"]
        lines += [
            "",
            "Only a worker can run the queued tasks, and every worker is waiting.",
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
        deadlock(runtime, workers, sizes, announce)
    finally:
        signal.signal(signal.SIGINT, previous)
    raise AssertionError("the loops finished, though they were steered into the deadlock")
