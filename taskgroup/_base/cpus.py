"""How many CPUs this process can really use."""

import math
import os
import sys
from collections.abc import Iterator


def usable_cpus() -> int:
    """The count that the user has set, else the CPUs that affinity and cgroup quotas allow."""
    asked = sys._xoptions.get("cpu_count")
    if asked is None and not sys.flags.ignore_environment:
        asked = os.environ.get("PYTHON_CPU_COUNT")
    if isinstance(asked, str) and asked.isdecimal() and int(asked) > 0:
        return int(asked)
    count = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min([count or 1, *cgroup_quotas()])


def cgroup_quotas(root: str = "/sys/fs/cgroup", own: str = "/proc/self/cgroup") -> Iterator[int]:
    """The quota, in whole CPUs, of this process's cgroup and of each one above it that has one."""
    for line in _read(own).splitlines():
        controllers, _, path = line.partition(":")[2].partition(":")
        if not controllers:  # version 2
            mount, files = root, ["cpu.max"]
        elif "cpu" in controllers.split(","):
            mount, files = _cpu_mount(root), ["cpu.cfs_quota_us", "cpu.cfs_period_us"]
        else:
            continue
        # A container is told its path on the host, but its mount starts somewhere along that path.
        parts = [part for part in path.split("/") if part not in ("", "..")]
        while parts and not os.path.isdir(os.path.join(mount, *parts)):
            del parts[0]
        for depth in range(len(parts) + 1):
            text = " ".join(_read(os.path.join(mount, *parts[:depth], name)) for name in files)
            try:
                quota, period = map(int, text.split())
            except ValueError:  # no such file, or "max"
                continue
            if quota > 0 and period > 0:
                yield math.ceil(quota / period)


def _cpu_mount(root: str) -> str:
    """Version 1 names a mount after all of its controllers, in any order, as in `cpu,cpuacct`."""
    try:
        names = sorted(name for name in os.listdir(root) if "cpu" in name.split(","))
    except OSError:
        names = []
    return os.path.join(root, *names[:1])


def _read(path: str) -> str:
    try:
        with open(path, encoding="ascii", errors="replace") as file:
            return file.read()
    except OSError:
        return ""
