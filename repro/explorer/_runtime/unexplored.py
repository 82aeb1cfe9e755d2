"""Something that a run met, and that no search can cover."""

import os
import sys
from typing import NamedTuple, Self

from repro.explorer._runtime.files import is_standard, program_frames


class Unexplored(NamedTuple):
    """Put one in `Run.watched`, and a search that finds nothing is inconclusive for this reason."""

    reason: str

    @classmethod
    def here(cls, reason: str) -> Self:
        """`reason` has `{}` for the line of the program at which the calling thread stands."""
        frames = list(program_frames(sys._getframe()))
        frames.sort(key=lambda frame: is_standard(frame.f_code.co_filename))
        places = (f"{os.path.basename(f.f_code.co_filename)}:{f.f_lineno}" for f in frames)
        return cls(reason.format(next(places, "the end of a thread")))
