"""The parallel loops, which stand on the core."""

from taskgroup._loops.parallel import parallel_for, parallel_imap, parallel_map, parallel_reduce

__all__ = ["parallel_for", "parallel_imap", "parallel_map", "parallel_reduce"]
