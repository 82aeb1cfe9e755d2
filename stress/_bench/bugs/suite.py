"""Trying each explorer on each bug's two releases, and the rows that result."""

import importlib.util
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from typing import NamedTuple

from repro._support import counted
from stress._bench.bugs.catalog import BUGS, Bug
from stress._bench.bugs.releases import install
from stress._bench.harness import Row, Target

_OURS = "repro.explore"
_PEERS = {"frontrun": "frontrun", "interleave-test": "interleave_test"}  # and their modules
_OUR_SECONDS = 120  # its default
_PEER_SECONDS = 20


class Trial(NamedTuple):
    verdict: str
    schedules: int = 0
    seconds: float = 0.0

    @property
    def found(self) -> bool:
        return self.verdict in ("deadlock", "failure")

    @property
    def exhausted(self) -> bool:
        return self.verdict == "exhausted"

    def __str__(self) -> str:
        if not self.schedules:
            return self.verdict
        return f"{self.verdict} in {counted(self.schedules, 'schedule')}"


def try_release(bug: Bug, version: str, explorer: str = _OURS) -> Trial:
    """Run one explorer on the bug's test in a new process, with this release of its package."""
    path = [str(install(bug.distribution, version)), *filter(None, [os.getenv("PYTHONPATH")])]
    if bug.needs_distutils:
        path.append(str(install("setuptools", "75.8.0")))
    seconds = _OUR_SECONDS if explorer == _OURS else _PEER_SECONDS
    command = [sys.executable, "-m", f"{__package__}.trial", bug.name, explorer, str(seconds)]
    if explorer == "frontrun":  # which patches `threading` only under its own command
        command = [sys.executable, "-m", "frontrun.cli", *command]
    with tempfile.TemporaryDirectory() as folder:
        try:
            done = subprocess.run(
                command,
                env={**os.environ, "PYTHONPATH": os.pathsep.join(path)},
                cwd=folder,
                capture_output=True,
                text=True,
                timeout=3 * seconds,
            )
        except subprocess.TimeoutExpired:
            return Trial("no answer")
    if done.returncode:
        return Trial(f"crashed ({done.stderr.strip().rpartition(chr(10))[2][:80]})")
    return Trial(**json.loads(done.stdout.splitlines()[-1]))


def _row(bug: Bug, explorers: list[str]) -> Row:
    trials = {
        name: (try_release(bug, bug.buggy, name), try_release(bug, bug.fixed, name))
        for name in explorers
    }
    buggy, fixed = trials[_OURS]
    if bug.can_happen_here:
        targets = [Target("bugs found", buggy.found, ">=", 1)]
    else:
        targets = [Target("exhausted, as this Python has no such bug", buggy.exhausted, ">=", 1)]
    if bug.fix_is_complete:
        targets.append(Target("fixes exhausted", fixed.exhausted, ">=", 1))
    lines = (f"{name}: {before}; with the fix, {after}" for name, (before, after) in trials.items())
    return Row(
        f"{bug.distribution} {bug.buggy}, fixed in {bug.fixed}: {bug.summary} ({bug.source})",
        {name: before.seconds for name, (before, _) in trials.items() if before.found},
        targets,
        "\n  ".join(lines),
    )


def run(quick: bool) -> Iterator[Row]:
    peers = [name for name, module in _PEERS.items() if importlib.util.find_spec(module)]
    for bug in BUGS[:1] if quick else BUGS:
        yield _row(bug, [_OURS, *peers])
    if missing := [name for name in _PEERS if name not in peers]:
        yield Row("peers", note=f"not installed: {', '.join(missing)}")
