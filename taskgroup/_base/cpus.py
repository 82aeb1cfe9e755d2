"""How many CPUs this process can really use."""

import math
import os
from collections.abc import Iterator


def usable_cpus() -> int:
    """The CPUs in the affinity mask, or fewer if a cgroup's quota pays for fewer."""
    if hasattr(os, "process_cpu_count"):  # 3.13+; it also honours PYTHON_CPU_COUNT
        count = os.process_cpu_count()
    elif hasattr(os, "sched_getaffinity"):
        count = len(os.sched_getaffinity(0))
    else:
        count = os.cpu_count()
    return min([count or 1, *cgroup_quotas()])


def cgroup_quotas(root: str = "/sys/fs/cgroup", own: str = "/proc/self/cgroup") -> Iterator[int]:
    """The quota, in whole CPUs, of this process's cgroup and of each one above it that has one."""
    for line in _read(own).splitlines():
        controllers, _, path = line.partition(":")[2].partition(":")
        if not controllers:  # version 2
            mount, files = root, ["cpu.max"]
        elif "cpu" in controllers.split(","):
            mount, files = f"{root}/cpu", ["cpu.cfs_quota_us", "cpu.cfs_period_us"]
        else:
            continue
        # In a container the path is often the host's, and only the top of the mount exists.
        parts = [part for part in path.split("/") if part]
        for depth in range(len(parts) + 1):
            text = " ".join(_read(os.path.join(mount, *parts[:depth], name)) for name in files)
            try:
                quota, period = map(int, text.split())
            except ValueError:  # no such file, or "max"
                continue
            if quota > 0 and period > 0:
                yield math.ceil(quota / period)


def _read(path: str) -> str:
    try:
        with open(path, encoding="ascii", errors="replace") as file:
            return file.read()
    except OSError:
        return ""
