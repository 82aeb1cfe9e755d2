"""Which context a loop uses when it is given none."""

from collections.abc import Iterator
from contextlib import contextmanager

from taskgroup._core.context import Context, blocks
from taskgroup._core.thread_state import local, this_thread

# At most one entry. A dict, because `setdefault` lets racing first users agree without a lock.
_default: dict[None, Context] = {}


def set_default_context(context: Context | None) -> Context | None:
    """Make `context` the one for loops outside any `with` block, in every thread.

    None goes back to a context of the default size. Returns the default so far, if there was
    one, and does not close it. Raises TypeError for anything but a Context or None, and
    RuntimeError for a closed one.

        set_default_context(Context(32))  # once, when the service starts
    """
    if context is not None:
        _check_type(context)
        context._check_open()
    previous = _default.get(None)
    if context is None:
        _default.pop(None, None)
    else:
        _default[None] = context
    return previous


def resolve(context: Context | None) -> Context:
    """The given context, else the nearest around the caller, else the default. It must be open."""
    if context is None:
        frame = (local.state or this_thread()).frame
        if frame is None or frame.entered_block:
            context = blocks.nearest(frame)
        if context is None:
            if frame is not None:
                return frame.scope.context  # type: ignore[no-any-return]
            context = _default.get(None) or _default.setdefault(None, Context())
    elif type(context) is not Context:
        _check_type(context)
    if context._pool.closed:
        context._check_open()
    return context


def races_are_checked() -> bool:
    """Whether the context around the caller checks for races. It makes no default context."""
    frame = this_thread().frame
    context = blocks.nearest(frame) or (frame.scope.context if frame else _default.get(None))
    return context is not None and context._check_races


def _check_type(context: object) -> None:
    if not isinstance(context, Context):
        raise TypeError(
            f"context must be a taskgroup.Context, not {type(context).__name__}. "
            "To run on a pool of your own, pass Context(executor=pool)."
        )


@contextmanager
def isolated() -> Iterator[None]:
    """Hide the default context inside the block, so that an explored schedule starts afresh."""
    saved = _default.pop(None, None)
    try:
        yield
    finally:
        made = _default.pop(None, None)
        if saved is not None:
            _default[None] = saved
        if made is not None:
            made._pool.abandon()
