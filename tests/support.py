"""Helpers for tests that need a process of their own, as anything that can really hang does."""

import os
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent

needs_posix = pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals or fork")


def python(*args, env=None, timeout=50, **options):
    """Run this interpreter with `args`, and return the finished process with its text output."""
    return subprocess.run(
        [sys.executable, *map(str, args)],
        capture_output=True,
        text=True,
        timeout=timeout,
        env={**os.environ, **(env or {})},
        **options,
    )


def script(source, **options):
    """Run `source` in a new interpreter, require a clean exit, and return what it printed."""
    done = python("-c", textwrap.dedent(source), **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def assert_refused(done, *words):
    """A command refused its input: exit status 2 and one line, which holds each of `words`."""
    assert done.returncode == 2, done.stdout + done.stderr
    assert done.stdout == ""
    (line,) = done.stderr.splitlines()
    for word in words:
        assert word in line
