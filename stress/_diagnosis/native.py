"""What a thread is doing, from gdb's frames of a C or C++ program, and above all of LLVM."""

import re
from collections.abc import Sequence

from stress._diagnosis.model import DumpFrame, LockUse, Thread
from stress._diagnosis.status import FrameLock, Membership, State, ThreadStatus

# A frame is judged by its function. Its file is that of the innermost code that was inlined into
# it, so LLVM's `~TaskGroup()` can stand in a header of libc++.
_SYSTEM = re.compile(
    r"\?\?|_|std::|pthread_|futex|syscall|sem_|do_futex|lll_|clone|start_thread|<signal"
    r"|(?:(?:clock_)?nanosleep|u?sleep|p?poll|p?select|epoll_\w+|read|recv\w*|accept4?"
    r"|wait(?:4|pid|id)?)(?:@.*)?$"
)
# Nothing of the program's is inlined into the C and C++ libraries themselves.
_SYSTEM_LIBRARY = re.compile(r"/nptl/|/sysdeps/|libstdc\+\+|libc(?:\+\+)?[.-]|libpthread")
# gdb may leave the namespace off a function that was inlined.
_STANDARD_HEADER = re.compile(r"include/(?:[\w-]+/)?c\+\+/|/bits/")
_STANDARD_NAME = re.compile(
    r"(?:wait(?:_\w+)?|\w*lock(?:_\w+)?|join|get(?:char)?|invoke|sleep_\w+|operator.*|call_once)$"
)
_LLVM = re.compile(
    r"llvm::(?:parallel|(?:Std)?ThreadPool|thread::)|(?:::)?ThreadPoolExecutor::|~(?:TaskGroup|Latch)$"
)
_LLVM_FILE = re.compile(r"Support/(?:Parallel|ThreadPool)\.(?:h|cpp)$")
# An optimised build inlines Latch::sync into ~TaskGroup, and may inline that into the loop.
_LATCH = re.compile(r"Latch|TaskGroup|llvm::parallel(?:For|Sort|Transform|::detail::parallel_)")
_CALLS = [
    (State.SLEEPING, None, r"nanosleep|sleep_for|\bu?sleep$"),
    (State.WAITING, "thread", r"pthread_(?:clock|timed)?join|thread::join"),
    (State.WAITING, "future", r"__atomic_futex_unsigned|_State_baseV2::wait|__assoc_sub_state"),
    (State.WAITING, "condition", r"(?:cond|sem)_(?:timed|clock)?wait|condition_variable|cvwait"),
    (State.WAITING, "lock", r"lll_\w*lock_wait|mutex_\w*lock|rwlock|futex"),
    (State.IO, None, r"poll|select$|read$|recv|accept"),
    (State.CHILD, None, r"wait(?:4|pid|id)$"),
]
# A plain pthread_join goes through __pthread_clockjoin_ex too, so that name is not here.
_TIMED = re.compile(
    r"(?:cond|sem)_(?:timed|clock)wait|(?:mutex|rwlock)_(?:timed|clock)\w*lock|join_np"
    r"|::wait_(?:for|until)$"
)
_EXIT = re.compile(r"__run_exit_handlers|(?:__GI_)?exit")


def short_name(function: str) -> str:
    """A C++ name without template arguments or parameters."""
    for _ in range(20):  # one level of nesting each time
        function, removed = re.subn(r"<[^<>]*>|(?<!operator)\([^()]*\)", "", function)
        if not removed:
            break
    return function.strip()


def program_frames(thread: Thread) -> list[DumpFrame]:
    """The frames that are neither the system's nor LLVM's pools', with short names."""
    return [_shown(frame) for frame in _own(thread.frames)]


def status_of(thread: Thread) -> ThreadStatus:
    """What the thread waits for, and the pool and the lock that its frames show."""
    frames = thread.frames
    depth = next((i for i, frame in enumerate(frames) if not _is_system(frame)), len(frames))
    calls = [short_name(frame.function) for frame in frames[:depth]]
    state, awaits = next(
        (
            (state, awaits)
            for state, awaits, pattern in _CALLS
            if any(re.search(pattern, call) for call in calls)
        ),
        (State.RUNNING if frames and calls[:1] != ["??"] else State.UNKNOWN, None),
    )
    own = _own(frames)
    member = None if thread.main else _membership(frames)

    if awaits == "condition":
        library = frames[depth : frames.index(own[0]) if own else None]
        callers = [short_name(frame.function) for frame in library if not _is_system(frame)]
        if any(re.search(r"ThreadPool(?:TaskGroup)?::wait", caller) for caller in callers):
            awaits = "future"
        elif any(_LATCH.search(caller) for caller in callers):
            awaits = "latch"
            if not thread.main:  # A paste often leaves out the frames in which a worker starts.
                member = member or _EXECUTOR
        elif member and not own:
            state, awaits = State.IDLE, None
    if state is State.WAITING and any(_EXIT.fullmatch(frame.function) for frame in frames):
        awaits = "exit"

    located = (f for f in own if f.line and not _STANDARD_HEADER.search(f.file))
    site = next(located, own[0] if own else None)
    timed = any(map(_TIMED.search, calls)) or any(
        (deadline := frame.local("abstime")) and deadline.addr for frame in frames[:depth]
    )
    wants, holds = _locks(frames, own) if awaits == "lock" and own else ((), ())
    return ThreadStatus(thread, state, awaits, timed, site and _shown(site), member, wants, holds)


_EXECUTOR = Membership("llvm", "the one", "LLVM's parallel executor")


def _membership(frames: Sequence[DumpFrame]) -> Membership | None:
    text = "\n".join(frame.function for frame in frames)
    if re.search(r"(?:detail|namespace\))::ThreadPoolExecutor|detail::.*TaskGroup::spawn", text):
        return _EXECUTOR
    if re.search(r"llvm::(?:Std)?ThreadPool::", text):
        return Membership("llvm-pool", None, "an llvm::ThreadPool")
    if any(frame.function == "??" and "libLLVM" in frame.file for frame in frames[-5:]):
        # A stripped library hides the names of its workers' own frames.
        return Membership("llvm", None, _EXECUTOR.label)
    return None


def _locks(
    frames: Sequence[DumpFrame], own: Sequence[DumpFrame]
) -> tuple[tuple[FrameLock, ...], tuple[FrameLock, ...]]:
    """The mutex that a thread wants, and the same mutex if an outer frame seems to hold it.

    That frame is a call of the same function which has got past the line that locks. It may have
    locked another object's mutex, as in a recursive walk. So the mutex must also be a global, or
    the inner call one that its author did not make: a pool's task, or a signal handler.
    """
    waiter = own[0]
    inner = frames.index(waiter)
    mutexes = [v for frame in frames[:inner] for v in frame.locals if v.name != "abstime"]
    mutex = next((v for v in mutexes if v.name != "futex_word"), mutexes[0] if mutexes else None)
    name = mutex.type if mutex and mutex.type else "a mutex"
    key = f"{mutex.addr:#x}" if mutex else f"the mutex in {waiter.function}"
    wants = (FrameLock(LockUse(name, key, waiter.line), _shown(waiter)),)
    for index, outer in enumerate(frames[inner + 1 :], inner + 1):
        got_past = not (outer.line and waiter.line) or outer.line > waiter.line
        if outer.function != waiter.function or outer.file != waiter.file or not got_past:
            continue
        reentered = any(_is_llvm(f) or "<signal" in f.function for f in frames[inner:index])
        if reentered or (mutex and mutex.type and "+" not in mutex.type):
            return wants, (FrameLock(LockUse(name, key, waiter.line), _shown(outer)),)
    return wants, ()


def _own(frames: Sequence[DumpFrame]) -> list[DumpFrame]:
    return [frame for frame in frames if not (_is_system(frame) or _is_llvm(frame))]


def _shown(frame: DumpFrame) -> DumpFrame:
    return DumpFrame(short_name(frame.function), frame.file, frame.line)


def _name(frame: DumpFrame) -> str:
    """The function's qualified name, without its return type."""
    if frame.function.startswith("<"):
        return frame.function
    return re.sub(
        r"^(?:(?!operator)[\w:*&]+ +)+(?!const$)(?=[\w~:])", "", short_name(frame.function)
    )


def _is_system(frame: DumpFrame) -> bool:
    name = _name(frame)
    return bool(
        _SYSTEM.match(name)
        or _SYSTEM_LIBRARY.search(frame.file)
        or (_STANDARD_HEADER.search(frame.file) and _STANDARD_NAME.match(name))
    )


def _is_llvm(frame: DumpFrame) -> bool:
    return bool(_LLVM.match(_name(frame)) or _LLVM_FILE.search(frame.file))
