"""A file as the program of `taskgroup-repro explore`."""

import json

import pytest

from tests.support import python

PROGRAM = """
import sys, threading, xml.etree.ElementTree, tarfile
import beside

# This stands for an installed package's cache, which outlives a run.
cache = vars(sys).setdefault("test_cache", {})

def main():
    beside.runs.append(1)
    assert beside.runs == [1]
    lock, got = threading.Lock(), []

    def client():
        with lock:
            value = cache.get("client") or object()
        with lock:
            got.append(value)
            cache["client"] = value

    threads = [threading.Thread(target=client) for _ in range(2)]
    [thread.start() for thread in threads]
    [thread.join() for thread in threads]
    assert got[0] is got[1], "two clients"
"""


@pytest.mark.slow
def test_a_file_may_import_modules_that_have_no_file_and_each_run_starts_cold(tmp_path):
    (tmp_path / "app.py").write_text(PROGRAM)
    (tmp_path / "beside.py").write_text("runs = []")
    done = python("-m", "repro", "explore", f"{tmp_path / 'app.py'}:main", "--json")
    assert json.loads(done.stdout)["reason"] == "main raised AssertionError: two clients"
