"""Waits for what some thread has taken: locks, import locks, permits and connections."""

from stress._diagnosis.analysis.holders import Match
from stress._diagnosis.analysis.processes import (
    OUTSIDE,
    DumpedProcess,
    Reach,
    code_of,
    is_shared,
    subject_of,
)
from stress._diagnosis.analysis.waits.providers import Providers
from stress._diagnosis.frames import where
from stress._diagnosis.status import State, ThreadStatus


def taken(s: ThreadStatus, process: DumpedProcess) -> Providers | None:
    match = (process.all_holders if is_shared(s) else process.holders).find(s)
    holders = list(dict.fromkeys(holding.holder for holding in match.holdings))
    owned = [lock for lock in s.wants if lock.use.owner not in (None, 0, s.thread.id)]
    if owned and s.awaits == "lock" and owned[0].frame is s.thread.frames[0]:
        return _owned(s, process, Match(owned[0], match.holdings, exact=True))
    if s.awaits == "import":
        if holders:
            return Providers(holders, seen=match.exact, match=match)
        return Providers(owed=True, match=match) if _is_lone_child(s, process) else None
    if not s.wants and s.awaits == "lock" and (file := _reentered_file(s)):
        alike = (t for t in process.active if any(f.file == file for f in t.thread.frames))
        return Providers([s], list(alike))
    if s.state is State.UNKNOWN and not holders:
        return None

    # Whoever takes one and does not give it back uses it as a signal, which anyone may send.
    uses = [holding.lock.use for holding in match.holdings] if match.exact else []
    paired = any(use.paired for use in uses or (lock.use for lock in s.wants))
    if not (paired or s.awaits == "connection" or _is_bounded(s) or _is_lone_child(s, process)):
        return None if s.timed else Providers(holders, process.wakers(s, "release"), match=match)
    # multiprocessing's semaphore waits like a lock, but its visible holders may not be all.
    if match.exact and s.awaits == "lock" and not any("Sem" in (u.type or "") for u in uses):
        # Any thread may release a plain Lock. To ask twice in one function is to wait for that.
        top = s.thread.frames[0]
        asks_twice = any(holding.lock.frame is top for holding in match.holdings)
        if asks_twice and top.code and not all(use.entered for use in top.wants):
            return Providers(holders, process.wakers(s, "release"), match=match)
        return Providers(holders, _releasers(s, process), seen=True, match=match)
    # From a dump that does not show the thread blocked, a missing holder proves nothing.
    if not holders and s.awaits == "lock" and s.thread.activity in (None, "asleep"):
        return Providers((), process.wakers(s, "release"), match=match)
    if paired and not is_shared(s) and any(code.scoped for code in code_of(s)[:1]):
        in_calls = process.could_call(Reach.IN_HAND, "release", loops=False)
        return Providers(holders, [in_calls], owed=True, match=match)
    reach = Reach.UNDER_WAY if s.awaits == "connection" else Reach.IN_HAND
    possible = [process.anyone(s, reach, "release", *["put"] * (s.awaits == "connection"))]
    return Providers(holders, possible, owed=True, match=match)


def _reentered_file(s: ThreadStatus) -> str | None:
    """Without the source: the file that asks for a lock, if a finalizer interrupted that file."""
    frames = [frame for frame in s.thread.frames if where(frame)[0] != "threading"]
    depth = next((i for i, frame in enumerate(frames) if where(frame)[1] == "__del__"), None)
    interrupted = frames[depth + 1 : depth + 2] if depth is not None else []
    return next((frame.file for frame in interrupted if frame.file == frames[0].file), None)


def _releasers(s: ThreadStatus, process: DumpedProcess) -> list[ThreadStatus]:
    """The threads whose code releases a lock of this name without taking it."""
    name = subject_of(s)
    takers = set(process.callers_of(name, "acquire"))
    others = (t for t in process.callers_of(name, "release") if t not in takers)
    return [t for t in others if all(lock.use.name.rpartition(".")[2] != name for lock in t.holds)]


def _owned(s: ThreadStatus, process: DumpedProcess, match: Match) -> Providers:
    """An RLock knows its owner, even one that has ended or was left behind by a fork."""
    assert match.wanted is not None
    use = match.wanted.use
    owner = process.by_id.get(use.owner or 0)
    if owner is None:
        unseen = [OUTSIDE] * process.dump.incomplete
        return Providers((), unseen, owed=True, match=Match(match.wanted))
    holdings = tuple(holding for holding in match.holdings if holding.holder is owner)
    return Providers(
        [owner],
        seen=use.line is not None,
        proved=use.certain and s.thread.activity == "lock",
        match=match._replace(holdings=holdings),
    )


def _is_bounded(s: ThreadStatus) -> bool:
    seen = (frame.local("self") for frame in s.thread.frames[:2])
    return any(local and (local.type or "").endswith("BoundedSemaphore") for local in seen)


def _is_lone_child(s: ThreadStatus, process: DumpedProcess) -> bool:
    """Whether `s` is the only thread of a fork, so that its lock came with the fork."""
    dump = process.dump
    alone = len(process.statuses) == 1 and not (dump.native_alive or dump.handles_signals)
    return dump.forked and alone and s.awaits in ("lock", "import") and not is_shared(s)
