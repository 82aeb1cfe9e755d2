"""Saved dumps: the collected ones, as they are and as people paste them."""

import csv
import functools
import gzip
import json
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from repro._support.errors import InputError
from stress._diagnosis.readers import read
from tests.stress.diagnosis.readers.damage import SAMPLES as OURS
from tests.stress.diagnosis.readers.damage import diagnose
from tests.stress.diagnosis.support import DUMPS, SAMPLES

with (DUMPS / "truth.tsv").open() as table:
    TRUTH = {row["program"]: row["truth"] for row in csv.DictReader(table, delimiter="\t")}
FILES = sorted(path.name for path in DUMPS.iterdir() if path.name != "truth.tsv")
ONE_OF_EACH = [name for name in FILES if name.startswith(("executor_nested_submit", "llvm"))]


def text_of(name):
    return (DUMPS / name).read_text()


@pytest.mark.parametrize("name", FILES)
def test_agrees_with_the_truth_or_names_it_as_another_explanation(name):
    diagnosis = diagnose(text_of(name))
    others = " ".join(diagnosis.to_dict()["alternatives"])
    truth = TRUTH[name.partition(".")[0]]
    assert diagnosis.certainty == "inferred"
    if truth.startswith("pool-starvation"):
        assert diagnosis.cause == "pool-starvation"
    elif truth.startswith("exit"):
        assert diagnosis.cause == "exit-join"
        assert ("only be slow" in others) == ("will finish" in truth)
    elif truth == "lock cycle":
        assert diagnosis.cause == ("lock-cycle" if name.endswith(".json") else "blocked")
        assert diagnosis.cause == "lock-cycle" or "lock cycle" in others
    else:
        assert ("another pool" if "sleeps" in truth else "nobody left to set") in others


def test_the_twins_get_one_answer():
    starved = diagnose(text_of("executor_starved_beside_sleeping_pool.pyspy-locals.json"))
    healthy = diagnose(text_of("executor_waits_on_sleeping_pool.pyspy-locals.json"))
    for key in ("cause", "certainty", "summary", "alternatives"):
        assert starved.to_dict()[key] == healthy.to_dict()[key]


@pytest.mark.parametrize(
    ("name", "worker", "main"),
    [
        ("executor_nested_submit.pyspy.txt", "submit.py:10 in crawl", "submit.py:11 in <module>"),
        ("executor_nested_submit.faulthandler.txt", "submit.py:10 in crawl", "submit.py:11 in"),
        ("executor_nested_submit.pytest-timeout-signal.txt", "crawl.py:7 in", "py:8 in test_crawl"),
        ("executor_nested_submit.pytest-timeout-thread.txt", "crawl.py:7 in", "py:8 in test_crawl"),
        ("llvm12-gdb.txt", "nest.cpp:37 in nestedLevel", "nest.cpp:37 in nestedLevel"),
    ],
)
def test_names_the_users_lines(name, worker, main):
    diagnosis = diagnose(text_of(name))
    threads = diagnosis.to_dict()["threads"]
    assert [thread["state"] for thread in threads] == ["waiting"] * 3
    assert worker in diagnosis.explain() and main in diagnosis.explain()


def test_object_ids_group_workers_whatever_their_names():
    threads = json.loads(text_of("executor_starved_beside_sleeping_pool.pyspy-locals.json"))
    for number, thread in enumerate(threads):
        if thread["thread_name"] != "MainThread":
            thread["thread_name"] = f"shared_{number}"
    assert diagnose(json.dumps(threads)).cause == "pool-starvation"
    for frame in (frame for thread in threads for frame in thread["frames"]):
        frame["locals"] = None
    assert diagnose(json.dumps(threads)).cause == "running"


def test_a_renamed_worker_stays_in_its_pool():
    text = text_of("executor_nested_submit.pyspy-locals.json")
    assert diagnose(text.replace("ThreadPoolExecutor-0_1", "A")).summary == diagnose(text).summary


@pytest.mark.parametrize("state", ["idle", "busy"])
def test_a_healthy_llvm_is_running(state):
    assert diagnose((SAMPLES / f"llvm19-{state}-gdb.txt").read_text()).cause == "running"


def test_a_stripped_llvm_is_still_seen_to_starve():
    roots = r"(?m)^(#1[45] +0x\w+) in .*$"
    text = re.sub(roots, r"\1 in ?? () from /lib/libLLVM-12.so.1", text_of("llvm12-gdb.txt"))
    assert "ThreadPoolExecutor" not in text
    assert diagnose(text).cause == "pool-starvation"


def prefixed(prefix):
    def paste(text):
        lines = ["collecting [ 50%] {", *text.splitlines(), "Error: exit code 1 (ci.py:3)"]
        return "".join(f"{prefix.format(n)}{line}\n" for n, line in enumerate(lines, 8))

    return paste


def interleaved(text):
    noise = "INFO heartbeat ok (beat.py:12)\n"
    return "".join(line + noise * (n % 5 == 3) for n, line in enumerate(text.splitlines(True)))


def docker(text):
    records = ({"log": line, "stream": "stderr", "time": "10:00"} for line in text.splitlines(True))
    return "".join(json.dumps(record) + "\n" for record in records)


PASTES = {
    "docker": docker,
    "one-json-record": lambda text: json.dumps({"level": "warning", "message": text}),
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "crcrlf": lambda text: text.replace("\n", "\r\r\n"),
    "utf-8-bom": lambda text: text.encode("utf-8-sig"),
    "utf-16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "utf-16-be-bare": lambda text: text.encode("utf-16-be"),
    "stray-bytes": lambda text: b"caf\xe9 \xff\n" + text.encode(),
    "colour": lambda text: re.sub(r"\w+", "\x1b[1;32m\\g<0>\x1b[0m", text),
    "spelled-colour": lambda text: re.sub(r"\w+", "^[[32m\\g<0>^[[0m", text),
    "unindented": lambda text: re.sub(r"(?m)^ +", "", text),
    "double-spaced": lambda text: text.replace("\n", "\n\n"),
    "fenced": lambda text: f"It hangs:\n```\n{text}\n```\nAny idea?",
    "quoted": prefixed("> "),
    "github": prefixed("2026-03-01T10:00:{:02}.1234567Z "),
    "github-cli": prefixed("test (3.11)\tRun tests\t2026-03-01T10:00:{:02}.1234567Z "),
    "jenkins": prefixed("[2026-03-01T10:00:{:02}.123Z] "),
    "syslog": prefixed("Mar  1 10:00:00 host app[{}]: "),
    "compose": prefixed("web-1  | "),
    "buildkit": prefixed("#12 {}.5 "),
    "glued": prefixed("[10:00:{}]"),
    "interleaved": interleaved,
    "interleaved-and-stamped": lambda text: prefixed("10:00:{} ")(interleaved(text)),
}


@functools.cache
def answer_to_clean(text):
    return diagnose(text).to_dict()


@pytest.mark.usefixtures("without_sources")
@pytest.mark.parametrize("paste", PASTES)
def test_pasted_dumps_give_the_same_answer(paste):
    texts = {name: text_of(name) for name in ONE_OF_EACH}
    texts |= {name: (OURS / name).read_text() for name in ("app.print-stack.txt", "app.py-bt.txt")}
    texts["evidence"] = (SAMPLES / "evidence-v1.json").read_text()
    for name, text in texts.items():
        assert diagnose(PASTES[paste](text)).to_dict() == answer_to_clean(text), name


def test_compact_json_inside_a_log_line():
    text = text_of("executor_nested_submit.pyspy-locals.json")
    logged = '{"level": "info", "thread_id": 1}\n' * 300
    logged += f"start\n10:00 WARN [main] dump: {json.dumps(json.loads(text))} (took 3 ms)\n"
    assert diagnose(logged).to_dict() == diagnose(text).to_dict()


def test_a_colour_code_quoted_inside_json_does_not_break_it():
    evidence = json.loads((SAMPLES / "evidence-v1.json").read_text())
    evidence["command"] = ["printf", r"\033[31m \x1b[1m \e[0m"]
    assert diagnose(json.dumps(evidence)).certainty == "proved"


def test_gdb_frames_wrapped_by_the_terminal():
    text = text_of("llvm12-gdb.txt")
    assert diagnose(text.replace(") at ", ")\n    at ")).to_dict() == diagnose(text).to_dict()


def test_a_saved_dump_of_3_14_warns_of_its_line_numbers():
    text = text_of("executor_nested_submit.pyspy-locals.json")
    assert diagnose(text).notes == ()
    assert "-X tlbc=0" in diagnose(text.replace("python3.11", "python3.14t")).notes[0]


def test_windows_paths():
    text = text_of("executor_nested_submit.faulthandler.txt")
    text = text.replace("/usr/lib/python3.11", "C:/Python311/Lib").replace("/", "\\")
    assert diagnose(text).cause == "pool-starvation"


def test_of_repeated_dumps_the_last_counts():
    early = text_of("executor_nested_submit.faulthandler.txt")
    late = early[early.index("Current thread") :].splitlines()
    diagnosis = diagnose(f"Timeout (0:00:01)!\n{early}Timeout (0:00:01)!\n{late[0]}\n{late[-1]}")
    assert diagnosis.cause == "running"
    assert "this is the last" in diagnosis.notes[0]


def test_of_several_processes_the_starved_one_decides():
    text = text_of("exit_join_stuck_thread.pyspy.txt") + text_of("executor_nested_submit.pyspy.txt")
    report = diagnose(text).to_dict()
    assert report["cause"] == "pool-starvation"
    assert {thread["pid"] for thread in report["threads"]} == {25534, 25523}


def test_signatures_follow_the_hang_and_not_the_threads():
    same = {diagnose(text_of(n)).signature for n in FILES if n.startswith("mp_threadpool")}
    assert len(same) == 1
    text = text_of("executor_nested_submit.pyspy.txt")
    assert diagnose(text.replace("255", "777")).signature == diagnose(text).signature
    assert diagnose(text.replace(".py:10)", ".py:9)")).signature != diagnose(text).signature


def test_version_1_evidence_opens():
    diagnosis = diagnose((SAMPLES / "evidence-v1.json").read_text())
    assert (diagnosis.cause, diagnosis.certainty) == ("pool-starvation", "proved")


def test_a_threads_name_stays_text():
    threads = json.loads(text_of("executor_nested_submit.pyspy-locals.json"))
    threads[0]["thread_name"] = "[red]\x1b[2J\n\ud800_1"
    text = diagnose(json.dumps(threads)).explain()
    assert r"[red]\x1b[2J\n\ud800_1" in text
    assert text.replace("\n", "").isprintable()


@pytest.mark.parametrize(
    ("data", "words"),
    [
        (b"", "empty"),
        (b'Traceback (most recent call last):\n  File "a.py", line 1, in f\nOSError: x', "OSError"),
        (b'[{"os_thread_id": 1},' + b"{}," * 1_100_000 + b"{}]", "cut short or damaged"),
        (b"Traceback (most recent call last):\n  File a.py at line 1\n", "not a recognised"),
        (bytes(range(256)) * 9, "not a recognised"),
        (b'Thread 1 (idle): "MainThread"\n', "not a recognised"),
        (gzip.compress(b"dump"), "compressed"),
        (b'[{"pid": 1, "os_thread_id": 2, "frames": [{"na', "cut short"),
        (b'[{"thread_id": 2, "frames": [{"name": 3}]}]', "thread[0].frames[0].name"),
        (b"[" * 100_000 + b'"os_thread_id"', "cut short"),
        (b'{"format": "taskgroup-stress-report"}', "taskgroup-stress report"),
        (b'{"format": "taskgroup-evidence", "version": 2}', "format version 2"),
        (b'{"format": "taskgroup-evidence", "version": 1, "processes": [{}]}', "processes[0]"),
        (b'{"format": "taskgroup-evidence", "version": 1, "processes": []}', "no process"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_refusals_name_the_cause(data, words):
    with pytest.raises(InputError, match=re.escape(words)):
        read(data)


@pytest.mark.usefixtures("without_sources")
@given(st.sampled_from(ONE_OF_EACH), st.lists(st.tuples(st.floats(0, 1), st.integers(0, 900))))
def test_a_damaged_dump_is_answered_or_refused_and_never_proved(name, cuts):
    text = text_of(name)
    for place, length in cuts:
        start = int(place * len(text))
        text = text[:start] + text[start + length :]
    try:
        diagnosis = diagnose(text)
    except InputError:
        return
    assert diagnosis.to_dict()["certainty"] == "inferred"
