"""Run by `.ci/run` where the wheel was installed with `--no-deps`, as on Alpine."""

import importlib.util

import taskgroup
import taskgroup.llvm

assert not any(map(importlib.util.find_spec, ["click", "rich", "psutil"]))
assert all(getattr(taskgroup, name) for name in taskgroup.__all__)
assert taskgroup.parallel_map(lambda n: sum(taskgroup.parallel_map(abs, range(n))), [3]) == [3]
assert taskgroup.find_races(lambda item: item) == []
with taskgroup.rescue_pools(), taskgroup.ThreadPoolExecutor(1) as pool:
    assert pool.submit(lambda: pool.submit(abs, -1).result()).result() == 1
print("the library works alone")
