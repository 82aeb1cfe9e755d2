"""What the diagnosis knows of other people's code. A library enters here, as rows of data.

A frame goes by its module and its function's bare name. taskgroup's own are in `own_frames`.
"""

from typing import NamedTuple

Call = tuple[str, str]

_FUTURES = "concurrent.futures._base"
_POOL = "multiprocessing.pool"
_SHARED = "multiprocessing.synchronize"
_IMPORTLIB = "<frozen importlib._bootstrap>"

# A thread whose innermost frame is one of these is blocked, in this kind of wait.
BLOCKERS: dict[Call, str] = {
    ("threading", "wait"): "condition",
    ("threading", "__enter__"): "lock",
    ("threading", "_acquire_restore"): "lock",
    ("threading", "_wait_for_tstate_lock"): "thread",
    ("threading", "join"): "thread",
    ("threading", "_shutdown"): "exit",
    (_SHARED, "__enter__"): "lock",
    (_SHARED, "wait"): "condition",
    (_SHARED, "notify"): "return",
    ("logging.__init__", "acquire"): "lock",
    ("logging.__init__", "_acquireLock"): "lock",
    (_IMPORTLIB, "acquire"): "import",
}


class Caller(NamedTuple):
    """A frame that, beneath a wait of one of the kinds in `over`, says what the wait is for."""

    over: tuple[str, ...]
    awaits: str
    via: str


_CONDITION = ("condition", "event")
_BORROWED = ("condition", "event", "get", "semaphore")


def _connections(owner: str) -> Caller:
    return Caller(_BORROWED, "connection", f"{owner}'s connection pool")


CALLERS: dict[Call, Caller] = {
    ("threading", "acquire"): Caller(_CONDITION, "semaphore", "Semaphore.acquire"),
    ("threading", "_wait"): Caller(_CONDITION, "barrier", "Barrier.wait"),
    ("threading", "_shutdown"): Caller(("thread",), "exit", ""),
    ("queue", "get"): Caller(_CONDITION, "get", "Queue.get"),
    ("queue", "put"): Caller(_CONDITION, "put", "Queue.put"),
    ("queue", "join"): Caller(_CONDITION, "task-done", "Queue.join"),
    (_FUTURES, "result"): Caller(_CONDITION, "future", ""),
    (_FUTURES, "exception"): Caller(_CONDITION, "future", ""),
    (_FUTURES, "wait"): Caller(_CONDITION, "future", ""),
    (_FUTURES, "as_completed"): Caller(_CONDITION, "future", ""),
    (_POOL, "wait"): Caller(_CONDITION, "result", ""),
    (_POOL, "next"): Caller(_CONDITION, "result", ""),
    (_POOL, "join"): Caller(("thread",), "result", "Pool.join"),
    ("multiprocessing.queues", "get"): Caller(("lock",), "get", "multiprocessing's Queue.get"),
    ("multiprocessing.queues", "put"): Caller(("lock",), "put", "multiprocessing's Queue.put"),
    ("multiprocessing.queues", "join"): Caller(_CONDITION, "task-done", "JoinableQueue.join"),
    (_SHARED, "set"): Caller(("return",), "return", "multiprocessing's Event.set"),
    ("socketserver", "shutdown"): Caller(_CONDITION, "return", "a server's shutdown()"),
    ("anyio.from_thread", "run"): Caller(("future",), "future", "anyio's from_thread.run"),
    ("asgiref.current_thread_executor", "run_until_future"): Caller(
        _BORROWED, "future", "asgiref's async_to_sync"
    ),
    ("dask.local", "queue_get"): Caller(("get",), "future", "dask's compute"),
    ("s3transfer.futures", "result"): Caller(_CONDITION, "future", "s3transfer"),
    ("fsspec.asyn", "sync"): Caller(_CONDITION, "future", "fsspec's sync"),
    ("urllib3.connectionpool", "_get_conn"): _connections("urllib3"),
    ("sqlalchemy.pool.impl", "_do_get"): _connections("SQLAlchemy"),
    ("redis.connection", "get_connection"): _connections("redis-py"),
    ("httpcore._sync.connection_pool", "wait_for_connection"): _connections("httpx"),
    ("psycopg_pool.pool", "getconn"): _connections("psycopg"),
    ("pymongo.synchronous.pool", "_get_conn"): _connections("PyMongo"),
}
# A wait for a call to return: the function that waits, and the one that it waits for.
AWAITED_CALLS: dict[Call, Call] = {
    (_SHARED, "notify"): (_SHARED, "wait"),
    ("socketserver", "shutdown"): ("socketserver", "serve_forever"),
}
# A wait beneath one of these is for work that the library itself gave to a pool.
SUBMITTERS: frozenset[Call] = frozenset([("dask.local", "queue_get")])


class WorkerLoop(NamedTuple):
    """The frame from which a pool's worker takes its tasks."""

    family: str
    label: str
    variable: str | None = None  # the local whose address tells one pool from another


WORKER_LOOPS: dict[Call, WorkerLoop] = {
    ("concurrent.futures.thread", "_worker"): WorkerLoop(
        "executor", "a ThreadPoolExecutor", "work_queue"
    ),
    (_POOL, "worker"): WorkerLoop("thread-pool", "a multiprocessing ThreadPool", "inqueue"),
    ("concurrent.futures.process", "_process_worker"): WorkerLoop("process-pool", "a process pool"),
    ("joblib.externals.loky.process_executor", "_process_worker"): WorkerLoop(
        "process-pool", "a process pool"
    ),
    ("anyio._backends._asyncio", "run"): WorkerLoop("anyio", "anyio's thread limiter"),
    ("waitress.task", "handler_thread"): WorkerLoop("server", "waitress"),
}

# The threads that feed a process pool, with the kind of wait that they serve.
POOL_MANAGERS: dict[Call, str] = {
    (_POOL, "_handle_workers"): "result",
    (_POOL, "_handle_tasks"): "result",
    (_POOL, "_handle_results"): "result",
    ("concurrent.futures.process", "wait_result_broken_or_wakeup"): "future",
    ("concurrent.futures.process", "process_result_item"): "future",
    ("joblib.externals.loky.process_executor", "wait_result_broken_or_wakeup"): "future",
}
# A thread that waits directly beneath one of these has nothing to do.
IDLERS: frozenset[Call] = frozenset(
    [
        *(call for call in POOL_MANAGERS if call[1] != "process_result_item"),
        (_POOL, "_wait_for_updates"),
        ("multiprocessing.queues", "_feed"),
        ("multiprocessing.resource_tracker", "main"),
        ("multiprocessing.forkserver", "main"),
        ("waitress.task", "handler_thread"),
    ]
)
# Threads that tools run beside the program. They do none of its work and end none of its waits.
HOUSEKEEPERS: frozenset[Call] = frozenset(
    [("execnet.gateway_base", "_thread_receiver"), ("tqdm._monitor", "run")]
)
WATCHDOG_NAME = "stress.watch"
HOUSEKEEPER_NAMES = ("pytest_timeout ", WATCHDOG_NAME)

# A thread with one of these frames runs an event loop.
LOOP_RUNNERS: frozenset[Call] = frozenset(
    [("asyncio.base_events", "run_forever"), ("asyncio.runners", "run"), ("trio._core._run", "run")]
)
# A thread that does I/O beneath one of these waits for a connection or a request.
ACCEPTORS: frozenset[Call] = frozenset(
    [
        ("socket", "accept"),
        ("socketserver", "serve_forever"),
        ("socketserver", "handle_request"),
        ("http.server", "handle_one_request"),
        ("waitress.wasyncore", "poll"),
        ("gunicorn.workers.sync", "wait"),
        ("gunicorn.workers.gthread", "run"),
        ("gunicorn.workers.gthread", "wait_for_and_dispatch_events"),
    ]
)
# A thread with one of these frames handles a request; and with one of those, waits for a reply.
HANDLERS: frozenset[Call] = frozenset(
    [("socketserver", "finish_request"), ("waitress.task", "handler_thread")]
)
CLIENTS: frozenset[Call] = frozenset(
    [("http.client", "_read_status"), ("httpcore._sync.http11", "_receive_response_headers")]
)
IO_MODULES = ("selectors", "socket", "ssl", "multiprocessing.connection", "asyncio.windows_events")
PROCESS_WAITS: dict[Call, str] = {
    ("subprocess", "_wait"): "Popen.wait",
    ("multiprocessing.process", "join"): "Process.join",
}

# py-spy's text shows a package's files without the folder in which it is installed.
PACKAGES = frozenset(
    module.partition(".")[0]
    for module, _ in (*CALLERS, *WORKER_LOOPS, *HOUSEKEEPERS, *LOOP_RUNNERS, *ACCEPTORS)
)
