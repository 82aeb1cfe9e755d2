"""What is read from the source around a frame's line, which each sample marks with `# here`."""

import textwrap

import pytest

from stress._diagnosis import Diagnosis
from stress._diagnosis.model import Dump, DumpFrame, LocalVariable, Thread
from stress._diagnosis.source import with_source


@pytest.fixture
def frame_in(tmp_path):
    def read(body, *variables, known_line=True):
        source = "def f(self, lock):\n" + textwrap.indent(textwrap.dedent(body), "    ")
        path = tmp_path / "app.py"
        path.write_text(source)
        line = source[: source.index("# here")].count("\n") + 1
        frame = DumpFrame("f", str(path), line if known_line else None, variables)
        dump = with_source(Dump("py-spy", (Thread(1, (frame,), activity="lock"),)))
        assert dump.threads[0].frames[0].line == line
        return dump.threads[0].frames[0]

    return read


@pytest.mark.parametrize(
    ("body", "holds", "wants"),
    [
        ("with a:\n with b:  # here\n  pass", ["a"], ["b"]),
        ("with a:\n pass\nwith b:  # here\n pass", [], ["b"]),
        ("a.acquire()\ntry:\n b.acquire()  # here\nfinally:\n a.release()", ["a"], ["b"]),
        ("a.acquire()\na.release()\nb.acquire()  # here", [], ["b"]),
        ("a.acquire(False)\nb.acquire(blocking=False)  # here", [], []),
        ("if a.acquire(False):\n g()  # here", ["a"], []),
        ("if a.acquire(False):\n pass\nelse:\n g()  # here", [], []),
        ("if not a.acquire(timeout=1):\n return\ng()  # here", ["a"], []),
        ("with a:\n a.release()\n g()  # here", [], []),
        ("if x:\n a.acquire()\ng()  # here", [], []),
        ("with a:\n def f():\n  g()  # here", [], []),
        ("p = '\\d'\nwith a, b:  # here\n pass", ["a"], ["a", "b"]),
    ],
)
@pytest.mark.filterwarnings("error")
def test_locks(frame_in, body, holds, wants):
    frame = frame_in(body)
    assert ([use.name for use in frame.holds], [use.name for use in frame.wants]) == (holds, wants)


def test_a_lock_goes_by_its_address_or_its_module(frame_in):
    body = "with self.a, lock, shared:\n g()  # here"
    frame = frame_in(body, LocalVariable("self", 0x10, "Store"))
    assert [use.key for use in frame.holds] == ["0x10.a", "", "app.shared"]


def test_a_held_lock_is_unknown_once_its_variable_has_changed(frame_in):
    body = "with self.lock:\n self = self.next\n with self.lock:  # here\n  pass"
    frame = frame_in(body, LocalVariable("self", 0x10, "Node"))
    assert [(use.key, use.certain) for use in frame.holds] == [("", False)]


def test_a_missing_line_is_that_of_the_innermost_lock(frame_in):
    frame = frame_in("with a:\n g()\n with b:  # here\n  pass", known_line=False)
    assert [use.name for use in frame.holds] == ["a"]


@pytest.mark.parametrize(
    ("body", "submits"),
    [
        ("fs = [pool.submit(g, n) for n in ns]\nfor x in fs:\n x.result()  # here", ["pool:g"]),
        ("pool.submit(g, done)\ndone.wait()  # here", ["pool:g"]),
        ("pool.submit(g, job)\nstop.wait(job.delay)  # here", []),
        ("with Pool() as pool:\n pool.map(g, ns)  # here", ["new pool:g"]),
        ("run_coroutine_threadsafe(to_thread(g), loop).result()  # here", ["loop:g"]),
        ("run_coroutine_threadsafe(fetch(), loop).result()  # here", ["coroutine:"]),
    ],
)
def test_the_work_that_a_wait_is_about(frame_in, body, submits):
    assert list(frame_in(body).code.submits) == submits


@pytest.mark.parametrize(
    ("body", "calls"),
    [
        ("setup()\nwhile True:\n time.sleep(1)  # here\n log.info('beat')", []),
        ("while True:\n jobs.put_nowait(1)\n time.sleep(1)  # here", ["jobs.put"]),
        ("jobs.put(1)\ntime.sleep(1)  # here", []),
        ("reply = fetch()\ntime.sleep(1)  # here", ["*"]),
        ("for line in pipe:\n time.sleep(1)  # here", ["*"]),
    ],
)
def test_what_a_frame_may_yet_call(frame_in, body, calls):
    assert list(frame_in(body).code.calls) == calls


def test_says_what_a_missing_or_changed_source_costs(tmp_path):
    (tmp_path / "changed.py").write_text("def other():\n    with a:\n        pass\n")
    frames = (DumpFrame("f", str(tmp_path / name), 2) for name in ("changed.py", "gone.py"))
    threads = tuple(Thread(n, (frame,), activity="lock") for n, frame in enumerate(frames))
    found = Diagnosis([with_source(Dump("py-spy", threads))])
    (note,) = found.notes
    assert "changed.py" in note and "gone.py" in note and "who holds a lock" in note
    assert found.cause == "blocked" and found.findings[0].cure is None


@pytest.mark.parametrize(("callee", "holds"), [("__del__", 2), ("on_signal", 2), ("second", 1)])
def test_a_with_line_that_is_interrupted_holds_its_locks(tmp_path, callee, holds):
    path = tmp_path / "app.py"
    path.write_text("def f(self):\n    with self.first, self.second:\n        pass\n")
    frames = (DumpFrame(callee, "other.py", 1), DumpFrame("f", str(path), 2))
    (thread,) = with_source(Dump("py-spy", (Thread(1, frames),))).threads
    assert len(thread.frames[1].holds) == holds


def test_a_call_onto_the_loop_is_known_under_another_name(tmp_path):
    path = tmp_path / "app.py"
    path.write_text("from anyio import from_thread as ft\ndef f():\n    ft.run(tt.run_sync, g)\n")
    (thread,) = with_source(Dump("py-spy", (Thread(1, (DumpFrame("f", str(path), 3),)),))).threads
    assert thread.frames[0].code.submits == ("loop:",)
