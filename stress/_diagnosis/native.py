"""What a thread is doing, from gdb's frames of a C++ program that uses LLVM's pools."""

import re

from stress._diagnosis.model import DumpFrame, Thread
from stress._diagnosis.status import Membership, State, ThreadStatus

_SYSTEM = re.compile(
    r"\?\?|_|std::|pthread_|futex|syscall|sem_|do_futex|lll_|clone|start_thread|<signal"
    r"|(?:clock_)?nanosleep$|u?sleep$|p?poll$|p?select$|epoll_|read$|recv\w*$|accept4?$|wait\w*$"
)
_SYSTEM_FILE = re.compile(r"/include/c\+\+/|/bits/|/nptl/|/sysdeps/|libstdc\+\+|libc(?:\+\+)?[.-]")
_LLVM = re.compile(r"llvm::(?:parallel|(?:Std)?ThreadPool|thread::)")
_LLVM_FILE = re.compile(r"Support/(?:Parallel|ThreadPool)\.(?:h|cpp)$")
# An optimised build inlines Latch::sync into ~TaskGroup, and may inline that into the loop.
_LATCH = re.compile(r"Latch|TaskGroup|llvm::parallel(?:For|Sort|Transform|::detail::parallel_)")
_CALLS = [
    (State.SLEEPING, None, r"nanosleep|sleep_for|\bu?sleep$"),
    (State.WAITING, "thread", r"pthread_(?:clock|timed)?join|thread::join"),
    (State.WAITING, "future", r"__atomic_futex_unsigned|_State_baseV2::wait|__assoc_sub_state"),
    (State.WAITING, "condition", r"cond_(?:timed|clock)?wait|condition_variable|sem_wait|cvwait"),
    (State.WAITING, "lock", r"lll_lock_wait|mutex_lock|rwlock|futex"),
    (State.IO, None, r"poll|select$|read$|recv|accept"),
    (State.CHILD, None, r"wait(?:4|pid|id)$"),
]


def _is_system(frame: DumpFrame) -> bool:
    return bool(_SYSTEM.match(frame.function) or _SYSTEM_FILE.search(frame.file))


def _is_llvm(frame: DumpFrame) -> bool:
    return bool(_LLVM.match(_plain(frame)) or _LLVM_FILE.search(frame.file))


def _plain(frame: DumpFrame) -> str:
    return re.sub(r"^void ", "", frame.function)


def short_name(function: str) -> str:
    """A C++ name without template arguments or parameters."""
    for _ in range(20):  # one level of nesting each time
        function, removed = re.subn(r"<[^<>]*>|(?<!operator)\([^()]*\)", "", function)
        if not removed:
            break
    return function.strip()


def status_of(thread: Thread) -> ThreadStatus:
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
    text = "\n".join(frame.function for frame in frames)
    own = [frame for frame in frames if not (_is_system(frame) or _is_llvm(frame))]

    member = None
    if not thread.main:
        if re.search(r"llvm::parallel::detail::.*(?:ThreadPoolExecutor|TaskGroup::spawn)", text):
            member = Membership("llvm", "the one", "LLVM's parallel executor")
        elif re.search(r"llvm::(?:Std)?ThreadPool::", text):
            member = Membership("llvm-pool", None, "an llvm::ThreadPool")
        elif any(f.function == "??" and "libLLVM" in f.file for f in frames[-5:]):
            # A stripped library hides the names of its workers' own frames.
            member = Membership("llvm", None, "LLVM's parallel executor")

    if awaits == "condition":
        callers = []
        for frame in frames[depth:]:
            if frame in own:
                break
            if not _is_system(frame):
                callers.append(short_name(frame.function))
        if any(_LATCH.search(caller) for caller in callers):
            awaits = "latch"
        elif any(re.search(r"ThreadPool(?:TaskGroup)?::wait", caller) for caller in callers):
            awaits = "future"
        elif member and not own:
            state, awaits = State.IDLE, None
    if state is State.WAITING and re.search(
        r"^(?:__run_exit_handlers|(?:__GI_)?exit)$", text, re.M
    ):
        awaits = "exit"

    site = next((frame for frame in own if frame.line), own[0] if own else None)
    timed = any(re.search(r"cond_(?:timed|clock)wait", call) for call in calls)
    site = site and DumpFrame(short_name(site.function), site.file, site.line)
    return ThreadStatus(thread, state, awaits, timed, site, member)
