"""`stress.watch`: a thread that diagnoses its own process now and then."""

import logging
import os
import threading
import time
import traceback
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Self

from repro._support import printable
from stress import _probe
from stress._diagnosis.details import DetailedDiagnosis
from stress._diagnosis.frames import where
from stress._diagnosis.libraries import WATCHDOG_NAME
from stress._diagnosis.live import dump_self
from stress._diagnosis.report import Diagnosis
from stress._diagnosis.system import tree_of

_LOOKS_PER_LIMIT = 4
_SHORTEST_GAP, _LONGEST_GAP = 0.05, 15.0
_CPU_SHARE = 0.004  # of a core, in the long run
_CPU_RESERVE = 0.2  # the seconds of it that may be saved up
_CPU_LOAN = 1.0  # and those that may be borrowed, to confirm a hang on time
_PY_SPY_SECONDS = 0.05  # about what it takes to read one child
_logger = logging.getLogger("stress")

ThreadKey = tuple[int | None, int]  # pid and thread id


@dataclass
class _Suspect:
    """A finding, followed from one look to the next."""

    kind: str
    turns: dict[ThreadKey, str | None]  # for each thread, a value that changes whenever it runs
    lines: object
    since: float
    reported: bool = False


class Watchdog:
    """What `stress.watch` returns: `close()` it, or use it in a `with` statement.

    Attributes:
        hang: The latest `Diagnosis` while a hang has lasted `after` seconds, and otherwise None.
            Reading it costs nothing, so a health check can do so on every request.

    Example:
        >>> with stress.watch(after=30) as watchdog:
        ...     healthy = watchdog.hang is None
    """

    def __init__(self, after: float, on_hang: Callable[[Diagnosis], object] | None) -> None:
        # Only the watchdog's thread writes these two.
        self.hang: Diagnosis | None = None
        self._suspects: list[_Suspect] = []
        self._after, self._on_hang = after, on_hang
        self._closed = threading.Event()
        self._thread = threading.Thread(target=self._run, name=WATCHDOG_NAME, daemon=True)
        self._thread.start()

    def close(self) -> None:
        """Stop watching. Waits for a look or a call of `on_hang` that is under way."""
        self._closed.set()
        if self._thread is not threading.current_thread():
            self._thread.join()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _run(self) -> None:
        gap = min(max(self._after / _LOOKS_PER_LIMIT, _SHORTEST_GAP), _LONGEST_GAP)
        pause, credit = gap, _CPU_RESERVE
        turns: set[object] = set()
        examined: object = None
        while not self._closed.wait(pause):
            began, readings = time.thread_time(), 0
            before = turns
            pids = tree_of(os.getpid())
            turns = {(t, _probe.turns(pid, t)) for pid in pids for t in _probe.tasks(pid)}
            # A hang begins or ends only when some thread stops, goes on or ends.
            still = turns & before, len(turns)
            if still != examined or self._first_due() or not turns:
                examined = still
                try:
                    readings = self._look()
                except Exception:  # a watchdog must outlive a mistake, its own or `on_hang`'s
                    _write(f"stress.watch: {traceback.format_exc()}")
            cost = time.thread_time() - began + readings * _PY_SPY_SECONDS
            credit = min(credit + pause * _CPU_SHARE, _CPU_RESERVE) - cost
            pause = max(gap, -credit / _CPU_SHARE)
            if (due := self._first_due()) and credit > -_CPU_LOAN:
                pause = min(max(due - time.monotonic(), _SHORTEST_GAP), _LONGEST_GAP)

    def _first_due(self) -> float | None:
        """When the oldest finding that has not been reported will have lasted long enough."""
        return min((s.since + self._after for s in self._suspects if not s.reported), default=None)

    def _look(self) -> int:
        """Diagnose, and report what is due. Returns how many processes py-spy read."""
        found = DetailedDiagnosis(dump_self(None, py_spy=False))
        if needs_py_spy := found.lacks_stacks:
            found = DetailedDiagnosis(dump_self(None))
        now = time.monotonic()
        turns = {
            (dump.pid, thread.id): _probe.turns(dump.pid or 0, thread.native_id)
            for dump in found.dumps
            for thread in dump.threads
        }

        def stands_still(suspect: _Suspect) -> bool:
            return any(turns.get(key, "ended") == then for key, then in suspect.turns.items())

        current = []
        for finding, threads in zip(found.findings, found.culprits, strict=True):
            suspect = _Suspect(finding.kind, {t: turns[t] for t in threads}, finding.lines, now)
            for old in self._suspects:
                # More threads may join a hang. And one that polls runs without getting anywhere.
                same = old.kind == suspect.kind and not threads.isdisjoint(old.turns)
                polls = old.lines == suspect.lines and not finding.may_end
                if same and (stands_still(old) or polls):
                    suspect.since = min(suspect.since, old.since)
                    suspect.reported |= old.reported
            current.append(suspect)
        # One look may miss a hang, when another thread happens to be running.
        missed = [old for old in self._suspects if old.reported and stands_still(old)]
        followed = {key for suspect in current for key in suspect.turns}
        self._suspects = current + [old for old in missed if followed.isdisjoint(old.turns)]

        due = [suspect for suspect in current if now - suspect.since >= self._after]
        self.hang = hang = Diagnosis(found.dumps) if due else None
        if hang and not all(suspect.reported for suspect in due) and not self._closed.is_set():
            for suspect in due:
                suspect.reported = True
            if self._on_hang is None:
                _log(found)
            else:
                self._on_hang(hang)
        return (len(found.dumps) - 1) * needs_py_spy


def watch(after: float = 30, on_hang: Callable[[Diagnosis], object] | None = None) -> Watchdog:
    """Start a daemon thread that reports each hang of this process, once. It kills nothing.

    It looks four times in each period of `after`, and less often if that would take half
    a percent of a core. A forked child needs a `watch` of its own.

    Args:
        after: For how many seconds the same threads must be stuck before they are reported.
        on_hang: Called with the `Diagnosis`, on the watchdog's thread. It must not need a lock that
            a stuck thread may hold. By default the report is logged as an error to the logger
            "stress", or written to standard error if logging itself is part of the hang.

    Returns:
        A `Watchdog`, with `close()` and `hang`. It watches whether or not you keep it.

    Raises:
        ValueError: `after` is not a positive number.
        TypeError: `after` is no number, or `on_hang` cannot be called.

    Example:
        >>> stress.watch(after=60, on_hang=lambda found: print(found.explain()))
    """
    if isinstance(after, bool) or not isinstance(after, int | float):
        raise TypeError(f"after must be a number of seconds, not {type(after).__name__}")
    if not after > 0:
        raise ValueError(f"after must be more than 0 seconds, not {after}")
    if on_hang is not None and not callable(on_hang):
        raise TypeError(f"on_hang must be callable, not {type(on_hang).__name__}")
    return Watchdog(after, on_hang)


def _log(found: DetailedDiagnosis) -> None:
    # A thread that stands still inside logging may hold a handler's lock, and would stop us too.
    still = (t for dump in found.dumps[:1] for t in dump.threads if not t.moved)
    if any(where(f)[0] == "logging.__init__" for thread in still for f in thread.frames):
        _write(f"stress.watch: {found.explain()}\n")
    else:
        _logger.error("%s", found.explain())


def _write(text: str) -> None:
    """To standard error's descriptor, since `sys.stderr` has a lock."""
    with suppress(OSError):
        os.write(2, printable(text, keep="\n").encode())
