"""The calls between a thread's taking a lock and its wanting that lock again."""

import inspect
import reprlib
from collections.abc import Sequence
from types import FrameType

from repro.explorer._record.holdings import Hold
from repro.explorer._record.pools import helping_frames
from repro.explorer._record.trace import Call, SourceFrame


def calls_since(
    hold: Hold, stack: Sequence[FrameType], frames: Sequence[SourceFrame]
) -> tuple[Call, ...]:
    """From the call that took the lock up to the one that waits; () if it was not taken lower down.

    `stack` and `frames` are the same thread's frames, live and as data, outermost first.
    """
    first = hold.depth
    last = max((index for index, frame in enumerate(frames) if not frame.standard), default=0)
    if not 0 <= first < last or (*frames[:first], frames[first].function) != (
        *hold.stack[:first],
        hold.stack[first].function,
    ):
        return ()
    helping = [frame for frame in helping_frames(stack) if frame in stack[first:last]]
    between = [
        Call(
            frames[index],
            "runs a queued task, still holding the lock" if stack[index] in helping else "",
        )
        for index in range(first + (frames[first] == hold.stack[first]), last)
    ]
    wanting = _with_arguments(stack[last])
    return (
        Call(hold.stack[first], f"takes the lock, in {_with_arguments(stack[first])}"),
        *between,
        Call(frames[last], f"{'that task ' * bool(helping)}wants the lock, in {wanting}"),
    )


def _with_arguments(frame: FrameType) -> str:
    """As in "item(index=1)". Only numbers: a repr could take the lock, and text be a secret."""
    values = frame.f_locals
    arguments = (
        f"{name}={reprlib.repr(values[name])}"
        for name in inspect.getargs(frame.f_code).args
        if type(values.get(name)) in (int, float, bool, range)
    )
    return f"{frame.f_code.co_name}({', '.join(arguments)})"
