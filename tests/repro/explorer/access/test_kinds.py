"""A race is found whatever holds the data, and data that does not race adds no switch point."""

import abc
import collections
import copy
import functools
import gc
import heapq
import io
import itertools
import json
import logging
import operator
import pickle
import queue
import threading
import types
import weakref
from concurrent.futures import ThreadPoolExecutor

import pytest

import repro
from repro.explorer import Run, Session
from tests.repro.explorer.classics import together

# How to make the state `s`, how to test whether it has been claimed, and how to claim it.
CLAIMS = {
    "attribute": ("Plain()", "hasattr(s, 'x')", "s.x = 1"),
    "slot": ("Slotted()", "s.x", "s.x = 1"),
    "namespace": ("types.SimpleNamespace(x=0)", "s.x", "setattr(s, 'x', 1)"),
    "deleted attribute": ("Slotted()", "not hasattr(s, 'x')", "del s.x"),
    "own dict": ("Plain()", "getattr(s, 'x', 0)", "s.__dict__['x'] = 1"),
    "updated vars": ("Plain()", "hasattr(s, 'x')", "vars(s).update({'x': 1})"),
    "vars by keyword": ("types.SimpleNamespace(x=0)", "s.x", "s.__dict__.update(x=1)"),
    "vars by keywords": ("Plain()", "hasattr(s, 'x')", "vars(s).update(**{'x': 1})"),
    "initialized again": ("types.SimpleNamespace(x=0)", "s.x", "s.__init__(x=1)"),
    "object's setattr": ("Plain()", "hasattr(s, 'x')", "object.__setattr__(s, 'x', 1)"),
    "class": ("type('C', (), {'x': 0})()", "s.x", "type(s).x = 1"),
    "module": ("types.ModuleType('m')", "'x' in vars(s)", "s.x = 1"),
    "global": ("globals().update(g=0)", "globals()['g']", "global g; g = 1"),
    "local's class": ("type('L', (threading.local,), {'x': 0})()", "s.x", "type(s).x = 1"),
    "swapped class": ("type('C', (), {'x': 0})()", "s.x", "s.__class__ = type('D', (), {'x': 1})"),
    "added text": ("[]", "len(s)", "t = s; t += 'a'"),
    "cell": ("0", "s", "nonlocal s; s = 1"),
    "key": ("{}", "'k' in s", "s['k'] = 1"),
    "get": ("{}", "s.get((1, 2))", "s.setdefault((1, 2), 1)"),
    "other key": ("{}", "len(s)", "s[threading.get_ident()] = 1"),
    "cleared": ("{'k': 1}", "not s.get('k')", "s.clear()"),
    "set": ("set()", "1 in s", "s.add(1)"),
    "union in place": ("set()", "s == {1}", "t = s; t |= {1}"),
    "index": ("[0]", "s[0]", "s[-1] = 1"),
    "slice": ("[0]", "s[:1] == [1]", "s[:] = [1]"),
    "loop": ("[]", "[x for x in s]", "s.extend([1])"),
    "unpacked": ("[]", "(*s,)", "list.append(s, 1)"),
    "formatted": ("[]", "f'{s}' != '[]'", "functools.partial(s.append, 1)()"),
    "deque": ("collections.deque()", "any(s)", "s.appendleft(1)"),
    "heap": ("[]", "not not s", "heapq.heappush(s, 1)"),
    "weak dict": ("weakref.WeakValueDictionary()", "s.get(1)", "s[1] = Plain"),
    "text buffer": ("io.StringIO()", "s.getvalue()", "print(1, file=s)"),
    "copy": ("Slotted()", "copy.copy(s).x", "s.x = 1"),
    "pickle": ("Plain()", "b'xyz' in pickle.dumps(s)", "s.xyz = 1"),
    "attrgetter": ("Slotted()", "operator.attrgetter('x')(s)", "s.x = 1"),
    "format": ("Slotted()", "'{0.x}'.format(s) == '1'", "s.x = 1"),
    "json": ("{'k': 0}", "'1' in json.dumps(s)", "s['k'] = 1"),
    "nested": ("[[0]]", "s == [[1]]", "s[0][0] = 1"),
    "nested member": ("([],)", "[1] in s", "s[0].append(1)"),
    "memoryview": ("bytearray(1)", "memoryview(s)[0]", "memoryview(s)[0] = 1"),
    "mapped method": ("[]", "len(s)", "[*map(s.append, [1])]"),
    "logger": ("logging.Logger('a')", "s.level", "s.setLevel(1)"),
    "handler": ("logging.Handler()", "s.formatter", "s.setFormatter(1)"),
    "counted": ("collections.Counter()", "s['a']", "s.update('a')"),
    "closed": ("io.StringIO()", "s.closed", "s.close()"),
    "filled": ("bytearray(1)", "s[0]", "io.BytesIO(b'a').readinto(s)"),
    "dumped": ("io.BytesIO()", "s.getvalue()", "pickle.dump(1, s)"),
    "methodcaller": ("[]", "len(s)", "operator.methodcaller('append', 1)(s)"),
    "chained": ("[[]]", "[*itertools.chain.from_iterable(s)]", "s[0].append(1)"),
    "mapped getter": ("[Slotted()]", "max(map(operator.attrgetter('x'), s))", "s[0].x = 1"),
    "thread": ("threading.Thread()", "s.ident", "s.start()"),
    "counter": ("itertools.count()", "repr(s) != 'count(0)'", "next(s)"),
    # In the rest, only the interpreter or trusted code does the reading.
    "defaults": ("lambda x=0: x", "s()", "s.__defaults__ = (1,)"),
    "keyword default": ("lambda *, x=0: x", "s()", "s.__kwdefaults__ = {'x': 1}"),
    "call's defaults": (
        "new(__call__=lambda _, x=0: x)",
        "s()",
        "s.__call__.__func__.__defaults__ = 1,",
    ),
    "method's code": ("new(m=lambda _: 0)", "s.m()", "type(s).m.__code__ = (lambda _: 1).__code__"),
    "length": ("new(__len__=lambda _: 0)", "len(s)", "type(s).__len__ = lambda _: 1"),
    "truth": ("new()", "not s", "setattr(type(s), '__bool__', lambda _: False)"),
    "sum": ("new(__add__=lambda *_: 0)", "s + 1", "type(s).__add__ = lambda *_: 1"),
    "negation": ("new(__neg__=lambda _: 0)", "-s", "type(s).__neg__ = lambda _: 1"),
    "equality": ("new()", "s == 1", "type(s).__eq__ = lambda *_: True"),
    "entry": ("new(NoLock)", "entered(s)", "type(s).__enter__ = lambda _: 1"),
    "callable": ("new()", "callable(s)", "type(s).__call__ = int"),
    "constructor": ("type(new(x=0))", "s().x", "s.__new__ = lambda _: new(x=1)"),
    "lookup": ("new(__getattr__=lambda *_: 0)", "s.unset", "type(s).__getattr__ = lambda *_: 1"),
    "module's lookup": ("types.ModuleType('m')", "hasattr(s, 'x')", "s.__getattr__ = str"),
    "instance test": ("new()", "isinstance(s, Plain)", "s.__class__ = Plain"),
    "type": ("new()", "type(s) is Plain", "setattr(s, '__class__', Plain)"),
    "bases": ("type(new(NoLock))", "issubclass(s, Plain)", "s.__bases__ = (Plain,)"),
    "metaclass": ("type('M', (type,), {'x': 0})('C', (), {})", "s.x", "type(s).x = 1"),
    "registered": ("abc.ABCMeta('A', (), {})", "isinstance(1, s)", "s.register(int)"),
    "dir": ("Plain()", "'x' in dir(s)", "s.x = 1"),
    "dir of a class": ("new()", "'x' in dir(s)", "type(s).x = 1"),
    "vars of a class": ("type(new())", "'x' in vars(s)", "s.x = 1"),
    "subclasses": ("type(new())", "s.__subclasses__()", "s.child = type('D', (s,), {})"),
    "exec": ("{'x': 0}", "s['x']", "exec('x = 1', s)"),
    "exec's locals": ("{'x': 0}", "s['x']", "exec('x = 1', {}, s)"),
    "eval's locals": ("{'x': 0}", "eval('x', {}, s)", "s['x'] = 1"),
    "factory": ("collections.defaultdict()", "s.default_factory", "s.default_factory = int"),
    "generator": ("(x for x in 'a')", "s.gi_suspended", "next(s)"),
    "collector": ("gc.enable()", "not gc.isenabled()", "gc.disable()"),
    "level": ("child_logger()", "s.getEffectiveLevel()", "s.parent.setLevel(20)"),
    "logging off": ("logging.disable(0)", "not logging.root.isEnabledFor(50)", "logging.disable()"),
}

PROGRAM = """
def program():
    s, lock, claims = {}, make_lock(), []

    def is_claimed():
        return {}

    def claim():
        {}

    def work():
        with lock:
            if not is_claimed():
                claim()
                claims.append(1)

    together(*((work, work) if checks else (is_claimed, claim)))
    assert claims == [1] or not checks
"""


class Plain:
    pass


class Slotted:
    __slots__ = ("x",)

    def __init__(self):
        self.x = 0


class NoLock:
    def __enter__(self):
        pass

    def __exit__(self, *exc_info):
        pass


def new(*bases, **attributes):
    """An object of a class of its own."""
    return type("C", bases, attributes)()


def entered(manager):
    with manager as value:
        return value


def child_logger():
    logger = logging.Logger("a.b")
    logger.parent = logging.Logger("a")
    return logger


def claiming(kind, make_lock=NoLock, checks=True):
    modules = (collections, copy, functools, heapq, io, itertools, json, logging, operator, pickle)
    modules += (abc, gc, threading, types, weakref)
    space = {module.__name__: module for module in modules}
    space.update(Plain=Plain, Slotted=Slotted, NoLock=NoLock, together=together)
    space.update(new=new, entered=entered, child_logger=child_logger)
    space.update(make_lock=make_lock, checks=checks)
    exec(compile(PROGRAM.format(*CLAIMS[kind]), "claims.py", "exec"), space)
    return space["program"]


def contested_places(result):
    assert result.verdict == "exhausted", result.explain()
    return result.assumptions[0].partition("contest data (")[2].partition(")")[0]


def test_a_read_and_a_write_are_seen_to_race_whatever_holds_the_data():
    def is_seen(kind):
        session.program = claiming(kind, checks=False)
        session.monitor.findings.points.clear()
        # A first run may only learn which names are written.
        assert [session.execute(Run({})) for _ in range(2)] == ["finished"] * 2
        return len(session.monitor.findings.points) >= 2

    with Session(int) as session:
        session.monitor.watch(learn=True)
        assert [kind for kind in CLAIMS if not is_seen(kind)] == []


@pytest.mark.slow
@pytest.mark.parametrize("kind", CLAIMS)
def test_checking_and_then_claiming_needs_a_lock(kind):
    result = repro.explore(claiming(kind), 1)
    assert result.verdict == "failure", result.explain()
    assert "Contested" in result.explain()
    locked = repro.explore(claiming(kind, lambda: threading.Lock()), 1)
    assert contested_places(locked) == "nowhere"


def test_items_of_their_own_and_objects_at_a_reused_address_are_not_contested():
    def program():
        totals, by_name, local = [0, 0], {"a": 0, "b": 0}, threading.local()

        def work(index, name, **options):
            local.name = name
            for n in range(3):
                row, copy, slotted = [n], by_name.keys() and dict(n=n), Slotted()  # noqa: C408
                row.append(sum(each for each in row[:]))
                copy["m"] = options["m"] = slotted.x = n
                totals[index] += len(row)

        together(lambda: work(0, "a"), lambda: work(1, "b"))
        together(*(lambda name=name: by_name.__setitem__(name, 1) for name in by_name))
        assert totals == [6, 6]

    assert contested_places(repro.explore(program)) == "nowhere"


@pytest.mark.parametrize("cache", ["lru_cache", "defaultdict"])
def test_a_built_in_cache_can_make_its_item_twice(cache):
    def program():
        made = collections.Counter()

        def make():
            local.made = 1

        def use():
            get()
            with lock:
                made.update(vars(local))

        lock, local, table = threading.Lock(), threading.local(), collections.defaultdict(make)
        get = functools.cache(make) if cache == "lru_cache" else lambda: table["k"]
        together(use, use)
        assert made["made"] == 1

    assert repro.explore(program).verdict == "failure"


def test_a_proxy_stands_for_its_object():
    def program():
        state = Plain()
        state.n, proxy = 0, weakref.proxy(state)

        def add(through):
            through.n += 1

        together(lambda: add(proxy), lambda: add(state))
        assert state.n == 2

    assert repro.explore(program).verdict == "failure"


def test_a_built_in_method_is_watched_as_a_task():
    def program():
        done = []
        with ThreadPoolExecutor(1) as pool:
            pool.submit(done.append, 1)
            assert not done

    assert repro.explore(program).verdict == "failure"


def test_two_threads_may_share_an_iterator():
    def program():
        items, taken = iter(range(2)), ([], [])

        def drain(mine):
            for item in items:
                mine.append(item)

        together(*(functools.partial(drain, mine) for mine in taken))
        assert not all(taken)

    assert repro.explore(program).verdict == "failure"


@pytest.mark.parametrize(
    "take",
    [
        "next(items)",
        "[item for item in items]",
        *(
            pytest.param(take, marks=pytest.mark.slow)
            for take in ("items.send(None)", "any(items)")
        ),
    ],
)
def test_a_generator_cannot_be_resumed_while_it_runs(take):
    def program():
        def numbers():
            yield from (1, 2, 3)

        space = {"items": numbers()}
        next(space["items"])
        together(*[eval(f"lambda: {take}", space)] * 2)

    assert "generator already executing" in repro.explore(program).reason


def test_a_dict_can_change_while_built_in_code_calls_back_from_it():
    def program():
        ages = {1: 1, 2: 2}
        together(lambda: min(ages, key=lambda key: -key), lambda: ages.update({3: 3}))

    assert "changed size" in repro.explore(program).reason


def test_a_queue_can_change_while_the_program_looks_inside_it():
    def program():
        items = queue.Queue()
        items.put(1)
        together(lambda: items.queue and items.queue[0], items.get)

    assert "IndexError" in repro.explore(program).reason


def test_a_function_too_long_for_one_byte_of_arguments():
    names = "".join(f"    s.a{n}\n" for n in range(300))
    space = {}
    source = f"def add(s):\n  if s is None:\n{names}  s.n += 1\n"
    exec(compile(source, "long.py", "exec"), space)

    def program():
        state = types.SimpleNamespace(n=0)
        together(*[lambda: space["add"](state)] * 2)
        assert state.n == 2

    assert repro.explore(program).verdict == "failure"


def test_watching_keeps_no_object_alive():
    def work():
        holder = [{"item": Plain()}]
        holder[0]["item"].x = 1
        reference = weakref.ref(holder[0]["item"])
        del holder
        assert reference() is None

    assert repro.explore(lambda: together(work, work)).verdict == "exhausted"
