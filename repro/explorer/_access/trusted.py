"""What the program can see of objects whose own code is trusted or built in, and so not watched."""

import logging
import queue
import threading
from collections.abc import Iterator
from concurrent import futures
from types import CodeType, GetSetDescriptorType, MemberDescriptorType
from typing import Any

from repro.explorer._access.memory import dict_of_instance, is_builtin

# The name of the variable that stands for all that such an object keeps to itself.
STATE = ""

_SYNCHRONIZING = (
    *(threading.Event, threading.Condition, threading.Semaphore, threading.Barrier),
    *(queue.Queue, futures.Future, futures.Executor),
)
# Their attributes that change, and that can be read without a step.
_UNGUARDED = (
    *("queue", "unfinished_tasks", "n_waiting", "broken"),
    *("_flag", "_waiters", "_value", "_state", "_shutdown", "_threads"),
)
# A queue calls these methods of its subclass under its lock.
_QUEUE_HOOKS = ("__init__", "_init", "_put", "_get", "_qsize")

# Attributes that read the state of a thread or a logger, and methods that change it. To fetch such
# a method counts as the change, since the call follows at once.
_STATEFUL = (threading.Thread, logging.Logger, logging.Handler)
_READING = (
    *("ident", "is_alive", "join"),
    *("handlers", "hasHandlers", "level", "filters", "formatter"),
)
_CHANGING = ("start", "addHandler", "removeHandler")
# Methods of a logger that read its ancestors' levels too, and what `logging.disable` has set.
_BY_LEVEL = ("getEffectiveLevel", "isEnabledFor")
# Attributes that show the state of a built-in object: a file, a socket, a generator, a defaultdict,
# a SQLite connection or cursor, an XML element or a decimal context.
_BUILT_IN = (
    *("closed", "timeout", "gi_running", "gi_suspended", "gi_frame", "default_factory"),
    *("in_transaction", "isolation_level", "row_factory", "total_changes", "rowcount", "lastrowid"),
    *("text", "tail", "tag", "prec", "rounding"),
)

NAMES = frozenset((*_UNGUARDED, *_READING, *_CHANGING, *_BY_LEVEL, *_BUILT_IN))


def changes_state(holder: object, name: str) -> bool | None:
    """Whether to fetch this attribute changes its holder's `STATE`, or reads it. Else None."""
    if name in _BUILT_IN:
        for base in type(holder).__mro__:
            if name in vars(base):
                is_field = type(vars(base)[name]) in (GetSetDescriptorType, MemberDescriptorType)
                return False if is_field and is_builtin(base) else None
        return None
    if name in _BY_LEVEL:
        return False if issubclass(type(holder), logging.Logger) else None
    if name in _UNGUARDED or not issubclass(type(holder), _STATEFUL):
        return None
    return name in _CHANGING


def variables(holder: Any, name: str) -> Iterator[tuple[object, str]]:
    """What is touched, by holder and name, where `changes_state` says that something is."""
    if name in _BY_LEVEL:
        yield logging, STATE
        yield from ((logger, "level") for logger in ancestry(holder))
    else:
        yield holder, STATE


def ancestry(logger: object) -> Iterator[object]:
    """A logger and its ancestors."""
    while issubclass(type(logger), logging.Logger):
        yield logger
        logger = dict_of_instance(logger).get("parent")


def is_peek(holder: object, name: str, code: CodeType, first_variable: object) -> bool:
    """Whether `code` looks into a synchronization object, other than as a part of that object."""
    if name not in _UNGUARDED or not issubclass(type(holder), _SYNCHRONIZING):
        return False
    if first_variable is not holder or code.co_varnames[:1] != ("self",):
        return True
    return issubclass(type(holder), queue.Queue) and code.co_name not in _QUEUE_HOOKS
