"""Search the pool's programs with two preemptions between any lines, which takes minutes for each.

python -m tests.taskgroup.explored.deeper [PROGRAM...]
"""

import sys

from tests.taskgroup.explored import programs
from tests.taskgroup.explored.test_pool import assert_exhausted, explore

DEFAULT = ["flat", "chunks", "failure", "inner_loop_is_parallel"]

if __name__ == "__main__":
    for name in sys.argv[1:] or DEFAULT:
        result = explore(getattr(programs, name), 2)
        assert_exhausted(result)
        print(f"{name}: exhausted in {result.schedules:,} schedules", flush=True)
