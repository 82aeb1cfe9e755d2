import os
import sys

import pytest

from taskgroup._base import cpus


def v1(folder, quota):
    return {f"{folder}/cpu.cfs_quota_us": str(quota), f"{folder}/cpu.cfs_period_us": "100"}


@pytest.mark.parametrize(
    ("own", "files", "quotas"),
    [
        ("0::/", {"cpu.max": "150000 100000"}, [2]),
        ("0::/", {"cpu.max": "max 100000"}, []),
        ("0::/a/b", {"a/cpu.max": "300000 100000", "a/b/cpu.max": "10000 100000"}, [3, 1]),
        ("0::/seen/by/the/host", {"cpu.max": "400000 100000"}, [4]),
        ("0::/../..", {"cpu.max": "400000 100000"}, [4]),
        ("3:cpu,cpuacct:/", v1("cpu", 200), [2]),
        ("3:cpu,cpuacct:/", v1("cpu", -1), []),
        ("3:cpu,cpuacct:/", v1("cpu,cpuacct", 200) | v1("cpuset", 900), [2]),
        ("3:cpuacct,cpu:/", v1("cpu,cpuacct", 200), [2]),
        ("3:cpu:/docker/1f/job", v1("cpu", 800) | v1("cpu/job", 300), [8, 3]),
        ("3:cpu:/docker/1f", v1("cpu/docker/1f", 300), [3]),
        ("3:cpu:/", {}, []),
        ("nonsense", {"cpu.max": "\xff"}, []),
    ],
)
def test_cgroup_quotas(tmp_path, own, files, quotas):
    for name, text in {"own": own, **files}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n", encoding="utf-8")
    assert list(cpus.cgroup_quotas(str(tmp_path), str(tmp_path / "own"))) == quotas


@pytest.mark.parametrize(
    ("variable", "option", "count"),
    [("", None, 3), ("default", None, 3), ("0", None, 3), ("7", None, 7), ("7", "9", 9)],
)
def test_the_users_count_wins_over_a_quota(monkeypatch, variable, option, count):
    monkeypatch.setattr(cpus, "cgroup_quotas", lambda: iter([3]))
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64), raising=False)
    monkeypatch.setenv("PYTHON_CPU_COUNT", variable)
    monkeypatch.setitem(sys._xoptions, "cpu_count", option)
    assert cpus.usable_cpus() == count
