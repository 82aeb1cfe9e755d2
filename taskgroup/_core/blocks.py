"""What a `with` block makes current for the code inside it."""

from contextvars import ContextVar
from typing import Generic, TypeVar

from taskgroup._core.scope import ScopeFrame

T = TypeVar("T")


class Block(Generic[T]):
    def __init__(self, value: T, frame: ScopeFrame | None, outer: "Block[T] | None") -> None:
        self.value: T | None = value  # None once the block has ended
        self.frame = frame
        self.outer = outer


class Blocks(Generic[T]):
    """The open blocks of one kind.

    They live in a context variable, so asyncio tasks each have their own. A copy of the variable
    can outlive its block, in a task or a thread, so a block is marked as ended and not just unset.
    """

    def __init__(self, name: str) -> None:
        self._innermost: ContextVar[Block[T] | None] = ContextVar(name, default=None)

    def enter(self, value: T, frame: ScopeFrame | None) -> Block[T]:
        block = Block(value, frame, self._innermost.get())
        self._innermost.set(block)
        return block

    def exit(self, block: Block[T]) -> None:
        block.value = block.frame = None
        if self._innermost.get() is block:
            self._innermost.set(block.outer)

    def nearest(self, frame: ScopeFrame | None) -> T | None:
        """The innermost open block's value, unless the work in `frame` is nearer still."""
        block = self._innermost.get()
        while block is not None:
            if (value := block.value) is not None:
                return value if block.frame is frame else None
            block = block.outer
        return None
