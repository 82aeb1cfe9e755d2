"""LLVM 13.0.0's nested-loop deadlock, found by a search of schedules, and 13.0.1's fix."""

import repro
from taskgroup import llvm


def nested_loops(guard: str) -> None:
    def outer_item(index: int) -> None:
        llvm.parallel_for_each_n(0, 2, lambda inner_index: None)

    with llvm.configure(workers=2, guard=guard):
        llvm.parallel_for_each_n(0, 3, outer_item)


# The explorer runs one thread at a time, so it reports the hang and does not hang itself.
buggy = repro.explore(lambda: nested_loops("buggy"), preemptions=1, races=False)
print(buggy.explain())
fixed = repro.explore(lambda: nested_loops("fixed"), preemptions=1, races=False)
print(f"\nWith the fix, {fixed.reason}.")
assert (buggy.verdict, fixed.verdict) == ("deadlock", "exhausted")
