"""Imports inside a run."""

import _imp
import importlib.util
import sys
import threading

import pytest

import repro
from repro.explorer._state import Snapshot
from tests.repro.explorer.classics import together
from tests.repro.explorer.sync.test_adopt import in_both_orders


def test_a_cycle_through_a_modules_import_lock_is_found_and_replays(write_module):
    registry = write_module("registry", "import threading\nlock = threading.Lock()")()
    load = write_module("plugin", "import registry\nwith registry.lock: pass")

    def load_under_the_lock():
        with registry.lock:
            if "plugin" in sys.modules:
                load()

    def program():
        together(load, load_under_the_lock)

    result = repro.explore(program)
    assert result.reason.startswith("lock cycle")
    assert "the import lock of plugin, held by" in repro.replay(program, result.schedule).explain()


@pytest.mark.slow
def test_a_module_that_joins_a_thread_which_imports_it_hangs(write_module):
    source = """
        import threading
        thread = threading.Thread(target=__import__, args=[__name__])
        thread.start()
        thread.join()
    """
    load = write_module("plugin", source)
    assert repro.explore(lambda: together(load)).verdict == "deadlock"


def test_two_threads_in_a_circular_import_do_not_hang(write_module):
    first = write_module("first", "name = 1\nimport second\nsecond.name")
    second = write_module("second", "name = 2\nimport first\nfirst.name")
    assert repro.explore(lambda: together(first, second), 1).verdict == "exhausted"


@pytest.mark.slow
def test_a_thread_that_finds_a_module_half_imported_fails(write_module):
    load = write_module("plugin", "import threading\nwith threading.Lock(): pass\nname = 1")

    def peek():
        return "plugin" in sys.modules and sys.modules["plugin"].name

    assert isinstance(repro.explore(lambda: together(load, peek)).error, AttributeError)


def test_what_a_librarys_first_import_registers_is_there_in_every_run(write_module):
    package = write_module("host.__init__", "plugins, calls = {}, []", installed=True)()
    load = write_module("host.plugin", "import host\nhost.plugins['a'] = 1", installed=True)

    def use():
        package.plugins["b"] = len(package.calls)
        package.calls.append(1)
        load()
        assert (package.plugins, package.plugin.__name__) == ({"a": 1, "b": 0}, "host.plugin")

    result = repro.explore(lambda: together(use, int), 1)
    assert result.verdict == "exhausted", result.explain()
    assert "first import of a library, such as host.plugin" in " ".join(result.assumptions)
    assert (package.plugins, package.calls) == ({"a": 1}, [])


def test_an_error_of_the_explorers_own_is_not_reported_as_the_programs(write_module, monkeypatch):
    monkeypatch.setattr(Snapshot, "keep_import", lambda self, before: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        repro.explore(write_module("plugin", "", installed=True))


@pytest.mark.parametrize("races", [True, False])
def test_a_name_that_is_bound_during_a_search_gets_the_real_object_back(write_module, races):
    lazy = "lazy from threading import Lock\nuse = lambda: Lock()"
    late = "def use():\n global Lock\n from threading import Lock"
    module = write_module("plugin", lazy if sys.version_info >= (3, 15) else late)()
    repro.explore(module.use, races=races)
    assert module.Lock is threading.Lock


def test_a_module_that_a_run_loads_by_hand_is_gone_for_the_next(write_module):
    write_module("plugin_by_hand", "", installed=True)

    def program():
        loads = []

        def load():
            if "plugin_by_hand" not in sys.modules:
                spec = importlib.util.find_spec("plugin_by_hand")
                sys.modules["plugin_by_hand"] = importlib.util.module_from_spec(spec)
                loads.append(spec)

        together(load, load)
        assert len(loads) <= 1

    assert repro.explore(program).verdict == "failure"


@pytest.mark.slow
def test_a_walk_over_the_modules_races_with_an_import(write_module):
    load = write_module("latecomer", "")

    def walk():
        for _ in sys.modules:
            pass

    assert isinstance(repro.explore(lambda: together(walk, load)).error, RuntimeError)


def test_the_interpreters_import_lock_takes_part_in_a_cycle():
    class ImportLock:
        def __enter__(self):
            _imp.acquire_lock()

        def __exit__(self, *exc_info):
            _imp.release_lock()

    result = repro.explore(lambda: in_both_orders(threading.Lock(), ImportLock()))
    assert result.verdict == "deadlock"
