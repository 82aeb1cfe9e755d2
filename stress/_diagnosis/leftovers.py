"""Diagnosing this very process more than once, while threads from earlier hangs stay stuck."""

from dataclasses import replace
from types import FrameType

from stress._diagnosis.details import DetailedDiagnosis
from stress._diagnosis.evidence import from_probe
from stress._diagnosis.model import Dump, DumpFrame
from stress._diagnosis.python_status import status_of
from stress._diagnosis.source import with_source
from stress._diagnosis.status import State
from stress._probe import take


def _dump(frame: FrameType | None) -> Dump:
    # A test run is no service that idles until a signal comes, whatever handlers it has. Nor
    # is it woken by a thread outside `threading` that only waits, such as pytest-xdist's reader.
    dump = with_source(from_probe(take(frame)))
    return replace(dump, handles_signals=False, signal_only_wakes=False, native_alive=False)


class Leftovers:
    """Each method takes the frame at which the calling thread was interrupted, if it was."""

    def __init__(self) -> None:
        self._seen: dict[int, tuple[DumpFrame, ...]] = {}  # the other threads, at each earlier hang
        self.has_recorded = False

    def look(self, frame: FrameType | None) -> DetailedDiagnosis:
        return DetailedDiagnosis([_dump(frame)])

    def record(self, frame: FrameType | None) -> DetailedDiagnosis:
        """Diagnose a new hang. An earlier one's threads count only if this one waits for them."""
        dump = _dump(frame)
        self.has_recorded = True
        old = [t for t in dump.threads if self._seen.get(t.id) == t.frames]
        kept = [t for t in dump.threads if t not in old or status_of(t).state is not State.WAITING]
        needed = DetailedDiagnosis([dump]).awaited_by(t.id for t in kept)
        kept += [t for t in dump.threads if t.id in needed]
        self._seen.update((t.id, t.frames) for t in dump.threads if not t.main)
        return DetailedDiagnosis([replace(dump, threads=tuple(kept))])

    def hold_up_main(self, diagnosis: DetailedDiagnosis) -> bool:
        """Whether the main thread waits for a thread that was there at an earlier hang."""
        (dump,) = diagnosis.dumps
        mains = [t for t in dump.threads if t.main]
        exiting = any(status_of(main).awaits == "exit" for main in mains)
        awaited = diagnosis.awaited_by(main.id for main in mains)
        old = (t for t in dump.threads if t.id in self._seen)
        return any(t.id in awaited or (exiting and not t.daemon) for t in old)
