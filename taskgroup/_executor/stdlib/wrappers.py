"""Whether other people's code has wrapped or replaced a part of the standard executor."""

from concurrent.futures import Future, ThreadPoolExecutor, _base
from concurrent.futures import thread as _thread_module
from types import FunctionType
from typing import Any

_standard: Any = _thread_module


def is_standard(method: object) -> bool:
    """Whether a method is the standard library's own, and not a wrapper or an override of it."""
    if type(method) is not FunctionType:
        return False
    if method.__globals__ is not vars(_standard) and method.__globals__ is not vars(_base):
        return False
    # A wrapper can also keep the function and replace its code. ddtrace's does, under the same file
    # name, and holds what it calls as a constant, which compiled source never has.
    code = method.__code__
    is_from_source = not any(map(callable, code.co_consts))
    return is_from_source and code.co_filename.endswith(("thread.py", "_base.py"))


def _parts_of(submit: object) -> tuple[Any, ...]:
    """A `submit` method, and the functions that the standard one puts each task through."""
    return submit, _standard._WorkItem.__init__, _standard._WorkItem.run, Future.__init__


_submit, _item_init, _item_run, _future_init = _at_import = _parts_of(ThreadPoolExecutor.submit)
_submit_code = _submit.__code__ if all(map(is_standard, _at_import)) else None


def is_submit_wrapped(submit: object) -> bool:
    """Whether a task must go through `submit`, the inherited method, for a wrapper to see it."""
    item = _standard._WorkItem
    # Every task comes here, so the usual answer is found by identity. A proxy would pass `==`.
    if (
        _submit_code is not None
        and _submit.__code__ is _submit_code
        and submit is _submit
        and item.__init__ is _item_init
        and item.run is _item_run
        and Future.__init__ is _future_init
    ):
        return False
    return not all(map(is_standard, _parts_of(submit)))
