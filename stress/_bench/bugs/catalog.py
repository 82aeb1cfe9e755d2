"""Real bugs that have since been fixed, each with the small test that a maintainer would write.

A test is given its package's module, and returns the work of each thread and a final check. That
is the one form that all three explorers can run. No test opens a connection.
"""

import io
import os
import sys
import threading
import weakref
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple


class Scenario(NamedTuple):
    workers: Sequence[Callable[[], object]]
    holds: Callable[[], bool] = lambda: True


class Bug(NamedTuple):
    name: str
    summary: str
    source: str  # where it was reported or fixed
    distribution: str
    buggy: str
    fixed: str
    module: str
    test: Callable[[Any], Scenario]
    needs_distutils: bool = False  # which left the standard library in Python 3.12
    fix_is_complete: bool = True
    gone_since: tuple[int, int] | None = None  # the first Python on which it cannot happen

    @property
    def can_happen_here(self) -> bool:
        return self.gone_since is None or sys.version_info < self.gone_since


def _collecting(call: Callable[[], object], holds: Callable[[list[Any]], bool]) -> Scenario:
    """Two threads make the same call, and `holds` checks their results."""
    results: list[Any] = []
    return Scenario([lambda: results.append(call())] * 2, lambda: holds(results))


def _are_one_object(results: list[Any]) -> bool:
    return results[0] is results[1]


def _evicted_pool(urllib3: Any) -> Scenario:
    manager = urllib3.PoolManager(num_pools=1)

    def use(host: str) -> None:
        pool = manager.connection_from_host(host, 80)
        pool._put_conn(pool._get_conn())

    return Scenario([partial(use, "a.invalid"), partial(use, "b.invalid")])


class _RedisConnection:
    """Answers OK to everything."""

    def __init__(self, **options: object) -> None:
        self.pid = os.getpid()
        self.retry = self

    def call_with_retry(self, call: Callable[[], object], on_failure: object) -> object:
        return call()

    def read_response(self, **options: object) -> bytes:
        return b"OK"

    def _do_nothing(self, *args: object, **options: object) -> None:
        return None

    connect = disconnect = can_read = send_command = re_auth = _do_nothing


def _connection_limit(redis: Any) -> Scenario:
    pool = redis.ConnectionPool(connection_class=_RedisConnection, max_connections=1)

    def connect() -> object:
        with suppress(redis.ConnectionError):
            return pool.get_connection("GET")
        return None

    return _collecting(connect, lambda connections: None in connections)


def _dropped_pipeline(redis: Any) -> Scenario:
    client = redis.Redis(connection_pool=redis.ConnectionPool(connection_class=_RedisConnection))

    def give_up_a_transaction() -> None:
        pipeline = client.pipeline()
        pipeline.watch("key")
        pipeline.cycle = pipeline  # as the traceback of an exception would make

    return Scenario([give_up_a_transaction, partial(client.get, "key")])


def _bar_instances(tqdm: Any) -> Scenario:
    tqdm.tqdm.monitor_interval = 0
    tqdm.tqdm.set_lock(threading.RLock())
    tqdm.tqdm._instances = weakref.WeakSet()
    bars = []

    def open_bar() -> None:
        bars.append(tqdm.tqdm(total=1, file=io.StringIO(), disable=True))

    open_bar()
    return Scenario([open_bar, open_bar])


def _half_built_lexer(sqlparse: Any) -> Scenario:
    lexer = sqlparse.lexer.Lexer
    lexer._default_intance = lexer._default_instance = None  # Its name was corrected too.
    return _collecting(
        lambda: next(sqlparse.lexer.tokenize("select"))[0],
        lambda kinds: kinds == [sqlparse.tokens.Keyword.DML] * 2,
    )


def _uninitialized_dialect(sqlalchemy: Any) -> Scenario:
    engine = sqlalchemy.create_engine("sqlite://", poolclass=sqlalchemy.pool.NullPool)

    def connect() -> object:
        with engine.connect():
            return getattr(engine.dialect, "default_isolation_level", None)

    return _collecting(connect, all)


def _two_singletons(filelock: Any) -> Scenario:
    class Lock(filelock.FileLock):  # type: ignore[misc]
        """A subclass has a table of singletons of its own."""

    return _collecting(lambda: Lock("never-taken.lock", is_singleton=True), _are_one_object)


def _writer_reads(fasteners: Any) -> Scenario:
    lock = fasteners.ReaderWriterLock()

    def write_and_read() -> None:
        with lock.write_lock(), lock.read_lock():
            pass

    return Scenario([write_and_read, write_and_read])


def _message_ids(mqtt: Any) -> Scenario:
    client = mqtt.Client()
    return _collecting(lambda: client.publish("topic").mid, lambda ids: ids[0] != ids[1])


def _once_listener(pyee: Any) -> Scenario:
    emitter = pyee.BaseEventEmitter()
    calls: list[None] = []
    emitter.once("event", lambda: calls.append(None))
    return Scenario([partial(emitter.emit, "event")] * 2, lambda: len(calls) == 1)


def _cached_twice(cachetools: Any) -> Scenario:
    @cachetools.cached({}, lock=threading.Lock())  # type: ignore[untyped-decorator]
    def client() -> object:
        return object()

    return _collecting(client, _are_one_object)


# fmt: off
BUGS = (
    Bug("evicted-pool", "a pool is closed just after a thread was given it", "urllib3 #1252",
        "urllib3", "1.26.15", "1.26.16", "urllib3", _evicted_pool),
    Bug("connection-limit", "the limit is checked without a lock", "redis-py #906",
        "redis", "3.3.11", "3.4.1", "redis", _connection_limit, needs_distutils=True),
    Bug("dropped-pipeline", "a finalizer wants the pool's lock", "redis-py #3289",
        "redis", "6.1.0", "6.2.0", "redis", _dropped_pipeline),
    Bug("bar-instances", "the set of bars grows while it is walked", "tqdm 4.33.0",
        "tqdm", "4.32.1", "4.33.0", "tqdm", _bar_instances,
        gone_since=(3, 14)),  # which walks a `WeakSet` through a copy
    Bug("half-built-lexer", "the shared lexer is used before it has keywords", "sqlparse #730",
        "sqlparse", "0.4.4", "0.5.0", "sqlparse", _half_built_lexer),
    Bug("uninitialized-dialect", "a second connection overtakes the first", "SQLAlchemy 1.4.11",
        "sqlalchemy", "1.4.10", "1.4.11", "sqlalchemy", _uninitialized_dialect,
        fix_is_complete=False),  # Its mutex is made on first use, so each thread can get its own.
    Bug("two-singletons", "the table of singletons has no lock", "filelock #581",
        "filelock", "3.29.5", "3.29.6", "filelock", _two_singletons),
    Bug("writer-reads", "a writer cannot read while another waits", "fasteners #86",
        "fasteners", "0.17.2", "0.17.3", "fasteners", _writer_reads),
    Bug("message-ids", "two messages get one id", "paho.mqtt.python #236",
        "paho-mqtt", "1.3.1", "1.4.0", "paho.mqtt.client", _message_ids),
    Bug("once-listener", "two threads remove one listener", "pyee #76",
        "pyee", "8.0.1", "8.1.0", "pyee", _once_listener),
    Bug("cached-twice", "the loser of a race replaces the cached value", "cachetools 4.2.0",
        "cachetools", "4.1.1", "4.2.0", "cachetools", _cached_twice),
)
# fmt: on
