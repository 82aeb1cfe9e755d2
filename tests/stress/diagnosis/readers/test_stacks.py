"""The tolerant reader, on what real tools printed of three programs.

`app` starves a pool of two, `locks` takes two locks in both orders, and `healthy` only sleeps.
"""

import re

import pytest

from tests.stress.diagnosis.readers import damage
from tests.stress.diagnosis.readers.damage import SAMPLES, TEXT_DUMPS, answer, diagnose

ONE_OF_EACH = [
    path
    for path in TEXT_DUMPS
    if path.parent == SAMPLES or path.name.startswith(("executor_nested_submit", "llvm"))
]


def sample(name):
    return next(path for path in TEXT_DUMPS if path.name == name).read_text()


def tops(text):
    (dump,) = diagnose(text).dumps
    return sorted((t.main, t.frames[0].function, t.frames[0].source) for t in dump.threads)


@pytest.mark.parametrize(
    "tool", ["py-bt", "pystack", "print-stack", "labelled", "pytest-native", "pytest-short"]
)
def test_each_tool_shows_the_starved_pool(tool):
    text = sample(f"app.{tool}.txt")
    found = diagnose(text)
    assert (found.cause, found.notes) == ("pool-starvation", ())
    assert "app.py:11 in crawl" in found.explain()
    # The thread or signal handler that printed the stacks is left out.
    assert tops(text) == [(main, "wait", "waiter.acquire()") for main in (False, False, True)]


@pytest.mark.parametrize("tool", ["py-bt", "pystack"])
def test_a_thread_that_enters_a_condition_is_not_at_work(tool):
    assert diagnose(sample(f"locks.{tool}.txt")).cause == "blocked"


@pytest.mark.parametrize("tool", ["py-bt", "pystack-native", "gdb"])
def test_sleeps_and_timed_waits_are_no_hang(tool):
    cause, incomplete, places = answer(sample(f"healthy.{tool}.txt"))
    assert (cause, incomplete, len(places)) == ("running", False, 2)


@pytest.mark.parametrize("tool", ["ctrl-c", "ctrl-c-3.14", "ipython"])
def test_ctrl_c_shows_where_the_main_thread_waited_and_nothing_of_the_others(tool):
    found = diagnose(sample(f"app.{tool}.txt"))
    assert found.cause == "blocked"
    assert "app.py:15 in main" in found.explain()
    assert "one thread only" in found.notes[0]


def test_ctrl_c_at_exit():
    text = sample("app.ctrl-c.txt")
    assert diagnose(text[text.index("Exception ignored") :]).cause == "exit-join"


def test_faulthandler_without_the_gil_is_incomplete():
    found = diagnose(sample("app.no-gil.txt"))
    assert found.dumps[0].incomplete
    assert "without the GIL" in found.notes[0]


@pytest.mark.parametrize(
    ("label", "name"),
    [
        ("# ThreadID: 140001", "thread 140001"),
        ("Thread crawl_0 (140001):", "crawl_0"),
        ('---------- Thread 140001 "crawler" hangs ----------', "crawler"),
        ("<Thread(crawl_0, started daemon 140001)>", "crawl_0"),
        ("crawl_0\n=========", "crawl_0"),
    ],
)
def test_a_home_made_header_names_its_thread(label, name):
    text = re.sub(r"# Thread: ThreadPoolExecutor-0_0.*", label, sample("app.labelled.txt"))
    (dump,) = diagnose(text).dumps
    assert [thread.name for thread in dump.threads][1:] == [name, "MainThread"]


def test_the_tracebacks_of_errors_in_a_log_are_no_threads():
    error = sample("app.ctrl-c.txt").partition("KeyboardInterrupt")[0] + "queue.Empty\n"
    text = sample("app.print-stack.txt")
    assert answer(error + text + error) == answer(text)


@pytest.mark.parametrize("name", ["executor_nested_submit.faulthandler.txt", "llvm12-gdb.txt"])
def test_stacks_without_their_headers(name):
    text = sample(name)
    assert answer(re.sub(r"(?m)^(Current t|T)hread .*$", "", text)) == answer(text)


def test_a_whole_dump_is_preferred_to_a_later_one_that_is_cut_off():
    text = sample("executor_nested_submit.faulthandler.txt")
    found = diagnose(text + text[:300])
    assert found.cause == "pool-starvation"
    assert "the last whole one" in found.notes[0]


def test_frames_left_out_by_hand_are_noticed():
    text = re.sub(r".* in crawl\n", "  ...\n", sample("executor_nested_submit.faulthandler.txt"))
    assert "left out" in diagnose(text).notes[0]


@pytest.mark.usefixtures("without_sources")
@pytest.mark.parametrize("path", ONE_OF_EACH, ids=lambda path: path.name)
def test_wrapped_and_reversed_dumps_are_read_as_they_were(path):
    text = path.read_text()
    whole = answer(text)
    for change in (damage.folded, damage.lines_reversed, damage.frames_reversed):
        assert answer(change(text)) == whole, change.__name__
    assert answer(damage.word_wrapped(text))[:2] == whole[:2]


@pytest.mark.usefixtures("without_sources")
@pytest.mark.parametrize(
    "name",
    [
        "app.print-stack.txt",
        "locks.pystack.txt",
        "lock_cycle_ab_ba.faulthandler.txt",
        "executor_nested_submit.pyspy.txt",
    ],
)
def test_a_cut_never_changes_the_cause_silently(name):
    text = sample(name)
    whole = answer(text)
    cuts = damage.cuts(text, step=211)
    assert [cut for cut, part in cuts if damage.changes_silently(whole, part)] == []


def test_python_frames_that_gdb_names_inside_c_frames():
    frame = "(f=Frame 0x7f, for file /usr/lib/python3.8/threading.py, line 1388, in _shutdown ())"
    text = f"#0  0x1 in call_function {frame}\n#1  0x2 in _PyEval_EvalFrameDefault {frame}\n"
    assert answer(text) == ("exit-join", True, [(True, [("_shutdown", 1388)])])


def test_a_logger_that_stamps_only_the_first_line_of_each_message():
    text = sample("app.print-stack.txt")
    stamp = "[10:00:01|  INFO] "
    label = f"{stamp}Thread ident=0x7f01 name=crawl [app|MainThread]\n{stamp}"
    text = re.sub(r"(?m)^.* in _bootstrap$", lambda root: label + root[0], text, count=1)
    (dump,) = diagnose(text).dumps
    assert [(t.name, t.main) for t in dump.threads][::2] == [("crawl", False), ("MainThread", True)]


def test_a_traceback_from_which_markdown_took_the_module_and_the_indentation():
    text = sample("app.ctrl-c.txt")
    assert answer(re.sub(r"(?m)^ +|<module>", "", text)) == answer(text)


@pytest.mark.parametrize("name", ["executor_nested_submit.faulthandler.txt", "llvm12-gdb.txt"])
def test_stray_lines_that_look_like_frames_do_not_outrank_a_dump(name):
    noise = '  retry (net.py:12)\n  File "a.py", line 1, in f\n...\n'
    assert answer(f"{noise}{sample(name)}...\n{noise}") == answer(sample(name))


def test_a_thread_without_python_frames_stays_in_the_dump():
    text = sample("executor_nested_submit.faulthandler.txt")
    (dump,) = diagnose(f"Thread 0x1f (most recent call first):\n  <no Python frame>\n{text}").dumps
    assert (len(dump.threads), dump.threads[0].frames, dump.incomplete) == (4, (), False)


def test_paths_in_single_quotes():
    text = sample("app.print-stack.txt")
    assert tops(text.replace('File "', "File: '").replace('", line', "', line")) == tops(text)


def test_py_spy_with_bare_file_names():
    text = sample("executor_nested_submit.pyspy.txt").replace("concurrent/futures/", "")
    assert diagnose(text).cause == "pool-starvation"


def interrupted(*frames):
    lines = (f'  File "{file}", line 9, in {name}\n    {code}\n' for file, name, code in frames)
    return diagnose(f"Traceback (most recent call last):\n{''.join(lines)}KeyboardInterrupt\n")


@pytest.mark.parametrize(("file", "kind"), [("pool", "self-deadlock"), ("other", "blocked")])
def test_a_finalizer_that_locks_in_the_file_that_it_interrupted(file, kind):
    found = interrupted(
        (f"/srv/{file}.py", "take", "made = make()"),
        ("/srv/reply.py", "__del__", "self.pool.give(self)"),
        ("/srv/pool.py", "give", "with self._lock:"),
    )
    assert [(f.kind, f.certainty) for f in found.findings] == [(kind, "inferred")]


def test_ctrl_c_in_a_wait_on_an_event_loops_thread():
    found = interrupted(
        ("/usr/lib/python3.11/asyncio/base_events.py", "run_forever", "self._run_once()"),
        ("/srv/app.py", "main", "done.wait()"),
        ("/usr/lib/python3.11/threading.py", "wait", "waiter.acquire()"),
    )
    assert (found.cause, [f.kind for f in found.findings]) == ("blocked", ["event-loop-blocked"])
