"""The parallel loops, which stand on the core."""

from taskgroup._loops.imap import ResultIterator
from taskgroup._loops.parallel import parallel_for, parallel_imap, parallel_map, parallel_reduce

__all__ = ["ResultIterator", "parallel_for", "parallel_imap", "parallel_map", "parallel_reduce"]
