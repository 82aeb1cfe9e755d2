"""The frame that a loop's input runs in."""

import math
from typing import Any

from taskgroup._core import Deadline, Deadlines, ScopeFrame


class Reader(ScopeFrame):
    """Files what the input emits before the item being read, and gives it the loop's deadline.

    That deadline holds only during a read. The input may be a `parallel_imap` that goes on after
    this loop, and it should not be stopped because this loop's own items were late.
    """

    __slots__ = ("_deadline",)

    def __init__(self, scope: Any) -> None:
        ScopeFrame.__init__(self, scope)
        self._deadline = None if scope.deadline is None else Deadline(math.inf)

    @property
    def index(self) -> int:
        return self.scope.count  # type: ignore[no-any-return]

    @property
    def deadlines(self) -> Deadlines:
        own, scope = self._deadline, self.scope
        return tuple(own if own and each is scope.deadline else each for each in scope.deadlines)

    def begin(self) -> None:
        if self._deadline is not None and not self.scope.deadline.has_passed():
            self._deadline.at = self.scope.deadline.at

    def end(self) -> None:
        if self._deadline is not None:
            self._deadline.lift()
