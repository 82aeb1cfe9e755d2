"""What a `with` block makes current for the code inside it."""

import gc
import sys
from contextvars import ContextVar, Token
from types import FrameType
from typing import Generic, TypeVar

T = TypeVar("T")

_GENERATOR_FLAGS = 0x20 | 0x200  # inspect.CO_GENERATOR, inspect.CO_ASYNC_GENERATOR
_SET_UP_BY = ("contextlib", "_pytest", "pytest_", "pluggy", "anyio", "behave")  # modules
_MOST_FRAMES = 16  # between a `with` statement and the `__enter__` that it leads to

# A token can be reset only in the `contextvars.Context` that made it. That tells the thread or
# asyncio task that entered a block from those that were given a copy of its variables.
_probe: ContextVar[None] = ContextVar("taskgroup.probe")


class Block(Generic[T]):
    """One open `with` block, and the value that it makes current."""

    __slots__ = ("generator", "token", "value", "work")

    def __init__(self, value: T, work: object, generator: FrameType | None) -> None:
        self.value: T | None = value  # None once the block has ended
        self.work = work  # the scope frame that it was entered in
        self.generator = generator  # the generator whose body it is in, if any
        self.token: Token[None] | None = None if generator is None else _probe.set(None)

    def is_suspended(self) -> bool:
        """Whether the caller is the consumer of a generator that has yielded inside this block."""
        generator, token = self.generator, self.token
        # The collector tracks a frame only once it has ended, and this block has then outlived it.
        if token is None or gc.is_tracked(generator):
            return False
        frame: FrameType | None = sys._getframe()
        while frame is not None:
            if frame is generator:
                return False
            frame = frame.f_back
        try:
            _probe.reset(token)
        except (ValueError, RuntimeError):
            return False
        self.token = _probe.set(None)
        return True


class Blocks(Generic[T]):
    """The open blocks of one kind.

    They live in a context variable, so asyncio tasks each have their own. A copy of the variable
    can outlive its block, in a task or a thread, so a block is marked as ended and not just unset.
    A generator shares its consumer's variables, so its blocks count only while it runs.
    """

    def __init__(self, name: str) -> None:
        self._open: ContextVar[tuple[Block[T], ...]] = ContextVar(name, default=())
        self.innermost_first = self._open.get

    def enter(self, value: T, work: object) -> Block[T]:
        block = Block(value, work, _generator_around(sys._getframe(1)))
        blocks = [block, *(each for each in self._open.get() or () if each.value is not None)]
        # When a suspended generator resumes, it runs inside this block, so its own stay nearer.
        blocks.sort(key=lambda each: each is block or not each.is_suspended())
        try:
            self._open.set(tuple(blocks))
        except BaseException:  # Ctrl-C: nobody will exit it
            block.value = None
            raise
        return block

    def exit(self, block: Block[T]) -> None:
        block.value = block.work = block.generator = block.token = None
        blocks = self._open.get() or ()
        if blocks and blocks[0] is block:
            self._open.set(blocks[1:])

    def nearest(self, work: object) -> T | None:
        """The innermost open block's value, unless the running item or task is nearer still."""
        for block in self._open.get() or ():
            value = block.value
            if value is None:
                continue
            if block.work is not work:
                break
            if block.token is None or not block.is_suspended():
                return value
        return None


def _generator_around(frame: FrameType | None) -> FrameType | None:
    """The nearest generator that has called `frame`, which may yield while the block is open.

    One behind `contextmanager` or a test's fixture does not count, since it yields in order that
    other code may run inside its block.
    """
    generator = None
    for _ in range(_MOST_FRAMES):
        if frame is None:
            break
        if frame.f_code.co_flags & _GENERATOR_FLAGS:
            if generator is None and frame.f_code.co_name != "<genexpr>":  # that has no `with`
                generator = frame
        elif generator is not None:
            if not str(frame.f_globals.get("__name__")).startswith(_SET_UP_BY):
                break
            generator = None
        frame = frame.f_back
    return generator
