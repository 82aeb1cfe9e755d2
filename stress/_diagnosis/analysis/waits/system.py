"""Waits for threads, processes, pipes and sockets."""

from stress._diagnosis.analysis.processes import OUTSIDE, DumpedProcess, Node, Reach
from stress._diagnosis.analysis.waits.pools import own_pool
from stress._diagnosis.analysis.waits.providers import Providers
from stress._diagnosis.frames import qualified, where
from stress._diagnosis.libraries import HANDLERS
from stress._diagnosis.status import State, ThreadStatus


def thread_end(s: ThreadStatus, process: DumpedProcess) -> Providers | None:
    joins = (f.local("self") for f in s.thread.frames[:2] if where(f) == ("threading", "join"))
    for seen in filter(None, joins):
        if target := process.by_address.get(seen.addr):
            return Providers([target], seen=True)
    others = [t for t in process.statuses if t is not s and not t.thread.main]
    return Providers(others, [OUTSIDE] * process.dump.incomplete, vague=True) if others else None


def exit_join(s: ThreadStatus, process: DumpedProcess) -> Providers | None:
    awaited = [t for t in process.active if t is not s and not t.thread.daemon]
    awaited = [t for t in awaited if not t.thread.observer or t.thread.daemon is False]
    # Unless the probe said that they are not, any of them may be a daemon.
    needs_all = all(t.thread.daemon is False for t in awaited)
    return Providers(awaited, needs_all=needs_all) if awaited else None


def process_end(s: ThreadStatus, process: DumpedProcess) -> Providers | None:
    named = [p for p in process.descendants if p.dump.pid == s.thread.child]
    children = named or [p for p in process.descendants if p.active]
    if not named and (s.thread.child or not process.sees_children or not children):
        return None
    # Where a process shows no stacks, we cannot tell which thread its main one waits for.
    threads = [t for p in children for t in (p.statuses if p.dump.source == "system" else [p.main])]
    writers = [t for t in threads if t and t.awaits == "write"]
    everyone = [t or OUTSIDE for t in threads]
    return Providers(writers or everyone, everyone, seen=bool(named))


def reply(s: ThreadStatus, process: DumpedProcess) -> Providers:
    """A request to a server in the same process."""
    calls = set(map(qualified, s.thread.frames))
    known: list[Node] = []
    if s.runs_loop or ("socketserver", "_handle_request_noblock") in calls:
        known = [s]  # it is the thread that would accept the connection
    elif calls & HANDLERS and (pool := own_pool(s, process)):
        known = [pool]
    # A fork may share its listening socket with processes that we do not see.
    shares = process.dump.forked or bool(process.dump.children)
    return Providers(known, [process.could_call(Reach.IN_HAND), *[OUTSIDE] * shares])


def pipe(s: ThreadStatus, process: DumpedProcess) -> Providers | None:
    """A read of an empty pipe or a write to a full one, which a process at its other end serves."""
    writing = s.awaits == "write"
    inode = s.thread.writes or s.thread.reads
    peers = [
        p for p in process.everyone if inode in (p.dump.readable if writing else p.dump.writable)
    ]
    if not peers and ("multiprocessing.connection", "_send") in map(where, s.thread.frames[:1]):
        # A two-way Pipe is a pair of sockets, whose other end the kernel does not name.
        parents = (p for p in process.everyone if p.dump.pid == process.dump.parent)
        peers = [p for p in parents if any(t.thread.child == process.dump.pid for t in p.active)]
    if not peers:
        return None
    waits = ("process", "read", "write") if writing else ("write",)
    known = [t for p in peers if p is not process for t in p.active if t.awaits in waits]
    if not writing:  # a shell holds the pipe open while it waits for its own child
        shells = (p for p in peers if p in process.descendants)
        known += (t for p in shells for t in p.active if t.awaits == "process")
    reach = Reach.UNDER_WAY if writing and known else Reach.NEW_WORK
    # An event loop that read a Popen's pipe would have emptied it.
    loops = not any(t.via == "Popen.wait" and not t.member for t in known)
    method = "get" if writing else "put"
    possible: list[Node] = [p.could_call(reach, method, loops=loops or not writing) for p in peers]
    if writing:  # an idle worker takes a task from its pipe as soon as one is there
        idle = (t for p in peers for t in p.statuses if t.state is State.IDLE)
        possible += [t for t in idle if t.thread.reads == inode or t.thread.moved]
    else:
        possible += [OUTSIDE for p in peers if p.dump.handles_signals]
    return Providers(known, possible, seen=bool(known), owed=writing)
