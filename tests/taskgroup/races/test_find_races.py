import functools
import importlib.util
import math
import operator
import sys
import threading

import pytest

from taskgroup import find_races
from taskgroup._races import frame
from tests.support import python
from tests.taskgroup.races.table import Case

COUNTING = "def body(x):\n    global n\n    n += x\n"


def test_a_finding_points_at_the_write():
    out = [0]

    def body(x):
        out[0] += x

    (finding,) = find_races(body)
    line = body.__code__.co_firstlineno + 1
    assert (finding.name, finding.filename, finding.line) == ("out", __file__, line)
    assert "parallel_reduce" in finding.message
    assert str(finding) == f"{__file__}:{line}: {finding.message}"
    assert out == [0]


def test_an_overwrite_suggests_parallel_map():
    (finding,) = find_races(Case("", COUNTING.replace("+=", "=")).load()["body"])
    assert "parallel_map" in finding.message


@pytest.mark.parametrize(
    "body",
    [len, math.sqrt, str, str.upper, operator.itemgetter(0), functools.partial(pow, 2), "a".join],
    ids=lambda fn: type(fn).__name__,
)
def test_code_that_is_not_python_is_not_analysed(body):
    (finding,) = find_races(body)
    assert not finding.analysed
    assert "not analysed" in finding.message


def test_a_gap_does_not_hide_the_races_beside_it():
    findings = find_races(Case("", COUNTING + "    exec(x)\n").load()["body"])
    assert [(f.name, f.line, f.analysed) for f in findings] == [("n", 3, True), ("exec", 4, False)]


def test_a_body_beyond_the_budget_is_not_called_safe():
    chain = "".join(f"def f{k}(x):\n    f{k + 1}(x)\n" for k in range(100))
    (finding,) = find_races(Case("", chain + COUNTING.replace("body", "f100")).load()["f0"])
    assert not finding.analysed and "more code" in finding.message


@pytest.mark.parametrize(
    "helper",
    [
        "".join(f"def f{k}(x):\n    f{k + 1}(x), f{k + 1}(x.a)\n" for k in range(30)),
        "def f0(x):\n" + "    x = g(x) if x else h(x)\n" * 100,
        "def f0(x):\n" + "    x = g(x)\n" * 2000,
    ],
    ids=["many calls", "many branches", "one long block"],
)
def test_the_work_is_bounded_and_the_rest_of_the_body_is_still_read(helper, monkeypatch):
    monkeypatch.setattr(frame, "_MAX_STEPS", 1000)
    source = "def body(x):\n    f0(x)\n    global n\n    n += x\n" + helper
    gap, race = find_races(Case("", source).load()["body"])
    assert not gap.analysed and "budget" in gap.message
    assert (race.name, race.line) == ("n", 4)


def test_a_call_that_was_cut_short_may_have_taken_a_lock(monkeypatch):
    monkeypatch.setattr(frame, "_MAX_STEPS", 100)
    source = "def body(x):\n    with guard(x):\n        out[0] += x\ndef guard(x):\n"
    (gap,) = find_races(Case("", source + "    x = g(x)\n" * 500).load()["body"])
    assert not gap.analysed


def test_too_many_writes_to_compare_are_not_called_safe(monkeypatch):
    body = Case("", "def body(i):\n    out[i][0] = 1\n    out[i][1] = 2\n").load()["body"]
    assert find_races(body) == []
    monkeypatch.setattr("taskgroup._races.verdict._MAX_PAIRS", 1)
    assert [(f.name, f.analysed) for f in find_races(body)] == [("out", False)]


def test_what_is_not_callable_is_refused():
    with pytest.raises(TypeError, match="needs a callable, not int"):
        find_races(3)


def test_a_file_edited_since_its_import(tmp_path):
    path = tmp_path / "edited.py"
    path.write_text(COUNTING)
    spec = importlib.util.spec_from_file_location("edited", path)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    path.write_text("def body(x):\n    return x\n")
    assert [(f.name, f.line) for f in find_races(module.body)] == [("n", 3)]


def test_a_body_typed_at_the_prompt():
    typed = COUNTING + "\nimport taskgroup\n[f.name for f in taskgroup.find_races(body)]\n"
    assert python("-i", input=typed).stdout.strip() == "['n']"


def test_an_installed_body_is_followed_within_its_own_package():
    def load(package, source, **names):
        namespace = {"__name__": f"{package}.core", **names}
        exec(compile(source, f"/lib/site-packages/{package}/core.py", "exec"), namespace)
        return namespace["body"]

    helper = load("app", COUNTING)
    assert [f.name for f in find_races(load("app", "body = lambda x: f(x)", f=helper))] == ["n"]
    assert find_races(load("other", "body = lambda x: f(x)", f=helper)) == []


@pytest.mark.skipif(sys.version_info < (3, 14), reason="Placeholder is new in 3.14")
def test_a_partial_with_a_placeholder():
    def put(i, slot, out):
        out[slot] += 1

    assert find_races(functools.partial(put, 0, functools.Placeholder, [0])) == []
    assert len(find_races(functools.partial(put, functools.Placeholder, 0, [0]))) == 1


WATCHED = """
ran = []
def spy(name):
    def method(*args):
        ran.append(name)
        raise RuntimeError(name)
    return method
HOOKS = '''__getattribute__ __getattr__ __repr__ __str__ __eq__ __hash__ __bool__ __len__ __iter__
    __getitem__ __contains__ __instancecheck__ __subclasscheck__ __format__ __get__ __enter__'''
def hooks():
    spies = {name: spy(name) for name in HOOKS.split()}
    return spies | {name: property(spy(name)) for name in ("__class__", "__wrapped__", "level")}
Meta = type("Meta", (type,), hooks())
Thing = Meta("Thing", (), hooks() | {"__dict__": property(spy("__dict__"))})
Table, Rows = Meta("Table", (dict,), hooks()), Meta("Rows", (list,), hooks())
from collections.abc import Mapping
Hooked = type(Mapping)("Hooked", (), {"__subclasshook__": spy("__subclasshook__")})
thing = Thing()
table, rows = Table(a=thing), Rows([thing])
class Holder:
    described = thing
    def __call__(self, x, default=thing):
        with thing, table["a"], rows[x], self.described:
            for each in (*rows, *table.values(), thing.level, thing.missing, Thing.level, Thing()):
                each(x, key=default).n = type(each)(each) == thing
        if isinstance(thing, (Table, Mapping)) or hasattr(thing, 'a') or thing is default:
            isinstance(self, (Thing, Mapping, Hooked)), type(thing) == Thing, thing == default
        thing.n += 1
        table[x.kind] += getattr(thing, "on_" + x)(dict(table), list(rows), thing[0])
holder = Holder()
holder.thing, holder.cls = thing, Thing
Thing.__call__ = Holder.__call__
bodies = [holder, holder.__call__, partial(holder, default=table), thing, lambda x: holder(x)]
ran.clear()
"""


@pytest.mark.filterwarnings("ignore::taskgroup.ParallelSafetyWarning")
def test_none_of_the_users_code_runs():
    from taskgroup._races import warn_about_races

    namespace = Case("", WATCHED).load()
    for body in namespace["bodies"]:
        findings = find_races(body)
        warn_about_races(body)
        assert namespace["ran"] == []
        assert {"thing.n", "table"} <= {finding.name for finding in findings}
        assert all(finding.analysed for finding in findings)


def test_data_that_another_thread_is_changing():
    counts, stop = {}, threading.Event()

    def churn():
        while not stop.is_set():
            counts.update(dict.fromkeys(range(100), 0))
            counts.clear()

    def body(x):
        counts[x.kind] += 1

    thread = threading.Thread(target=churn)
    thread.start()
    try:
        answers = {tuple(f.name for f in find_races(body)) for _ in range(50)}
    finally:
        stop.set()
        thread.join()
    assert answers == {("counts",)}
