"""A controlled `SimpleQueue`. The other queues are Python code over locks."""

import _queue
import types
from _thread import get_ident
from typing import Any

from repro.explorer._runtime import CONTROLLED, Op
from repro.explorer._state import queue_items
from repro.explorer._sync.drops import step_before_drops
from repro.explorer._sync.primitive import Primitive, StandsIn, poll


class SimpleQueue(Primitive, metaclass=StandsIn):
    kind = "SimpleQueue"
    real_type = _queue.SimpleQueue
    __class_getitem__: Any = classmethod(types.GenericAlias)

    def __new__(cls, *args: object, **kwargs: object) -> Any:
        me = CONTROLLED.get(get_ident())
        if me is None and cls is SimpleQueue:
            return _queue.SimpleQueue()
        self = object.__new__(cls)
        self._real = _queue.SimpleQueue()  # holds the items, whoever put them
        if me is not None and not me.atomic:
            self._begin_run(me.run)
        return self

    def put(self, item: object, block: bool = True, timeout: float | None = None) -> None:
        if (me := self._caller()) is not None:
            me.run.step(me, Op.PUT, self)
        self._real.put(item)
        if me is not None:
            step_before_drops(me)

    def get(self, block: bool = True, timeout: float | None = None) -> Any:
        me = self._caller()
        if me is None or (block and timeout is not None and timeout < 0):
            return self._real.get(block, timeout)
        if block and timeout != 0:
            me.run.step(me, Op.GET, self, self._real.qsize, timeout)
        else:
            me.run.step(me, Op.GET, self)
        if self._real.empty():
            me.run.polled_in_vain()
        return self._real.get_nowait()

    def put_nowait(self, item: object) -> None:
        self.put(item)

    def get_nowait(self) -> Any:
        return self.get(False)

    def qsize(self) -> int:
        if (me := self._caller()) is not None:
            poll(me, self)
        return int(self._real.qsize())

    def empty(self) -> bool:
        return not self.qsize()


def contents(queue: Any) -> list[Any]:
    """The items of a SimpleQueue that nobody is using, which keeps them."""
    return queue_items(getattr(queue, "_real", queue))
