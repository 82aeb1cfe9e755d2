"""What outlasts a run: each one's detector adds to it, and the search reads it."""

from repro.explorer._access.written import WrittenNames


class Findings:
    """What the runs of a session have shown about the program's data."""

    def __init__(self) -> None:
        self.points: set[int] = set()  # tags of the sites that take part in a race
        self.collection_points: set[int] = set()  # those of `points` that are for finalizers only
        self.written = WrittenNames()
        self.lock_free = False  # a thread other than the first has run the library's lock-free code
        # Threads affect each other in a way that no hash records, so nothing may be pruned.
        self.unprunable = False
        self.error: Exception | None = None  # that kept some access from being seen
