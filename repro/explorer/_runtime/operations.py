"""The operations that a controlled thread can announce, and what they act on."""

from enum import IntEnum


class Op(IntEnum):
    BEGIN = 1
    START = 2
    END = 3
    JOIN = 4
    ACQUIRE = 5
    TRY = 6
    RELEASE = 7
    PEEK = 8
    WAIT = 9
    PUT = 10
    GET = 11
    SLEEP = 12
    LINE = 13
    ACCESS = 14
    # From here on, an operation depends on the steps of every thread.
    SETTLE = 15
    EXIT = 16
    EXTERNAL = 17


class Resource:
    """Something that steps act on."""

    # A hash of the steps that have touched it, and of all that happened before those.
    history = 0
    # Its place in this run's order of creation or, if it was made before, of first use.
    serial = 0
    label = ""
    # The vector clock of the steps on it, and the run that this belongs to.
    clock: dict[int, int]
    clock_of: object = None

    def is_private(self) -> bool:
        """Whether, in every run so far, no other thread's step has raced with its maker's."""
        return False

    def holder(self) -> "Resource | None":
        """The thread that holds it, if no other would release it."""
        return None
