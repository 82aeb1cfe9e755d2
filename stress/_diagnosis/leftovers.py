"""Diagnosing this very process more than once, while threads from earlier hangs stay stuck."""

from dataclasses import replace
from types import FrameType

from stress._diagnosis.evidence import from_probe
from stress._diagnosis.model import Dump, DumpFrame, Place, Thread
from stress._diagnosis.python_status import status_of
from stress._diagnosis.report import Diagnosis
from stress._diagnosis.statements import with_statements
from stress._diagnosis.status import State
from stress._probe.snapshot import take


class Leftovers:
    """Each method takes the frame at which the calling thread was interrupted, if it was."""

    def __init__(self) -> None:
        self._seen: dict[int, tuple[DumpFrame, ...]] = {}  # the other threads, at each earlier hang
        self.has_recorded = False

    def look(self, frame: FrameType | None) -> Diagnosis:
        return Diagnosis([with_statements(from_probe(take(frame)))])

    def record(self, frame: FrameType | None) -> Diagnosis:
        """Diagnose a new hang. An earlier one's threads count only if this one waits for them."""
        dump = with_statements(from_probe(take(frame)))
        self.has_recorded = True
        old = [t for t in dump.threads if self._seen.get(t.id) == t.frames]
        kept = [t for t in dump.threads if t not in old or status_of(t).state is not State.WAITING]
        while needed := [t for t in dump.threads if t not in kept and _is_awaited(t, kept)]:
            kept += needed
        self._seen.update((t.id, t.frames) for t in dump.threads if not t.main)
        return Diagnosis([replace(dump, threads=tuple(kept))])

    def hold_up_main(self, diagnosis: Diagnosis) -> bool:
        """Whether the main thread waits for a thread that was there at an earlier hang."""
        (dump,) = diagnosis.dumps
        old = [t for t in dump.threads if t.id in self._seen]
        return any(_holds_up(t, dump) for t in old)


def _is_awaited(thread: Thread, waiters: list[Thread]) -> bool:
    places = {place for waiter in waiters if waiter.wait for place in waiter.wait.places}
    return Place(thread=thread.id) in places or (
        thread.pool is not None and Place(pool=thread.pool) in places
    )


def _holds_up(thread: Thread, dump: Dump) -> bool:
    mains = [t for t in dump.threads if t.main]
    exiting = any(status_of(main).awaits == "exit" for main in mains)
    return _is_awaited(thread, mains) or (exiting and not thread.daemon)
