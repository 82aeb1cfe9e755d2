"""The explorer loses an update in a reported body of each kind, and none in its cure."""

import threading

import pytest

import repro
from taskgroup import find_races
from tests.taskgroup.races.table import Case

CLOSURE = """
def make():
    n = 0
    def body(i):
        nonlocal n
        with guard: n += 1
    return body, lambda: n
body, result = make()
"""

KINDS = {
    "global": "n = 0\ndef body(i):\n    global n\n    with guard: n += 1\nresult = lambda: n",
    "nonlocal": CLOSURE,
    "attribute": "class Stats:\n    n = 0\n    def add(self, i):\n        with guard: self.n += 1\n"
    "stats = Stats()\nbody, result = stats.add, lambda: stats.n",
    "module attribute": "module = types.ModuleType('m')\nmodule.counter = 0\n"
    "def body(i):\n    with guard: module.counter += 1\nresult = lambda: module.counter",
    "fixed slot": "out = [0]\ndef body(i):\n    with guard: out[0] += 1\nresult = lambda: out[0]",
    "shared slot": "counts = {1: 0}\ndef body(i):\n    with guard: counts[len(str(i))] += 1\n"
    "result = lambda: counts[1]",
}
NEIGHBOUR = "out = [0] * 3\ndef body(i):\n    out[i] = out[i - 1] + 1\nresult = lambda: out[2]"


def explore(folder, source, **options):
    path = folder / "explored_body.py"
    path.write_text(source)

    def program():
        namespace = Case("", source).load(str(path))
        threads = [threading.Thread(target=namespace["body"], args=(i,)) for i in (1, 2)]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
        if namespace["result"]() != 2:
            raise ArithmeticError("lost update")

    return repro.explore(program, lines=[str(path)], races=False, **options)


def findings(source):
    return find_races(Case("", source).load()["body"])


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.slow
def test_a_reported_body_loses_an_update(kind, tmp_path):
    source = KINDS[kind].replace("with guard: ", "")
    assert [finding.analysed for finding in findings(source)] == [True]
    assert explore(tmp_path, source, instructions=True, preemptions=0).verdict == "exhausted"
    result = explore(tmp_path, source, instructions=True, preemptions=1)
    assert result.verdict == "failure" and "lost update" in str(result.error)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.slow
def test_with_a_shared_lock_it_is_quiet_and_loses_none(kind, tmp_path):
    source = "guard = threading.Lock()\n" + KINDS[kind]
    assert findings(source) == []
    assert explore(tmp_path, source, instructions=True, preemptions=1).verdict == "exhausted"


def test_a_neighbours_slot_is_read_before_it_is_written(tmp_path):
    assert [finding.name for finding in findings(NEIGHBOUR)] == ["out"]
    result = explore(tmp_path, NEIGHBOUR, preemptions=1)
    assert result.verdict == "failure" and "lost update" in str(result.error)
