import json
import re
import shlex
from xml.etree import ElementTree

import pytest

import repro
from repro._catalog import RUNTIMES
from repro._demo import SharedSession, svg, wording
from repro._demo.program import nested_loops
from repro._demo.story import find_hang, the_fix
from repro._demo.timeline import run_timeline
from repro._hang import can_hang
from taskgroup.llvm import _guards
from tests.support import ROOT, python


@pytest.fixture(scope="module")
def output(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        for name in ("FORCE_COLOR", "TTY_COMPATIBLE"):  # each makes a pipe count as a terminal
            patch.delenv(name, raising=False)
        done = python("-m", "repro", cwd=tmp_path_factory.mktemp("demo"))
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


def test_is_short_and_is_plain_through_a_pipe(output):
    lines = output.splitlines()
    assert len(lines) <= 61
    assert max(map(len, lines)) <= 100
    assert all(line.isascii() and line.isprintable() for line in lines)


def test_columns_line_up(output):
    rows = [line for line in output.splitlines() if "|" in line]
    assert len(rows) > 10
    assert len({tuple(m.start() for m in re.finditer(r"\|", row)) for row in rows}) == 1


def test_tells_the_whole_story(output):
    assert re.search(r"leaves outer: decrements .*\| +0 +A B\n +\^\^\^ The bug", output)
    assert re.search(r"main waits for A \(stuck on worker \d\) and B \(stuck on worker", output)
    assert len(re.findall(r"worker \d waits for [AB]1 \(still queued\)", output)) == 2
    assert re.search(r"schedules finish .* schedules finish", output)
    assert re.search(r"inner loops serial: 6 ticks +inner loops parallel: [45] ticks", output)


def test_the_table_has_each_runtime_and_agrees_with_the_rules(output):
    rows = re.findall(r"^  (\S+) +(yes|no) +(yes|no) +(parallel|serial) ", output, re.MULTILINE)
    assert [(name, plain == "yes", locked == "yes") for name, plain, locked, _ in rows] == [
        (name, can_hang(name, 2, (3, 2), False), can_hang(name, 2, (3, 2), True))
        for name in RUNTIMES
    ]
    assert [row[0] for row in rows if row[3] == "serial"] == ["buggy", "fixed", "worker-guard"]


def test_the_replay_command_that_it_prints_gives_the_deadlock(output):
    (command,) = re.findall(r"taskgroup-repro (replay .*)", output)
    done = python("-m", "repro", *shlex.split(command), "--json")
    assert json.loads(done.stdout)["verdict"] == "deadlock"


def test_the_schedule_that_the_first_release_printed_still_replays():
    result = repro.replay(nested_loops("buggy"), "v1-23t2.27t1")
    assert result.reason.startswith("pool starvation")


def test_the_story_comes_from_the_run(monkeypatch):
    monkeypatch.setattr(_guards.Buggy, "leave", _guards.Fixed.leave)
    with SharedSession() as session, pytest.raises(RuntimeError, match="did not hang"):
        find_hang(session)


def test_the_runs_part_where_the_counter_first_goes_wrong():
    with SharedSession() as session:
        found = find_hang(session)
    assert found.parting == [wording.goes_wrong(move) for move in found.moves].index(True)
    assert found.moves[-1].after.outcome == "deadlock"
    assert found.fixed[-1].after.outcome == "finished"
    assert not any(move.after.wrong for move in found.fixed)


def test_the_fix_moves_one_line():
    added, removed = (line for line in the_fix() if line[0] in "+-")
    assert (added[0], removed[0], added[1:]) == ("+", "-", removed[1:])


@pytest.mark.parametrize("runtime", ["fixed", "context"])
def test_a_timeline_has_each_item_once_and_no_thread_in_two_places(runtime):
    with SharedSession() as session:
        slots = run_timeline(session, runtime).slots
    assert sorted(slot.path for slot in slots) == [(i, j) for i in range(2) for j in range(6)]
    assert len({(slot.thread, slot.tick) for slot in slots}) == len(slots)


def test_the_picture_in_the_docs_is_current_and_stands_alone():
    picture = svg.render()
    assert picture == (ROOT / "docs/hang.svg").read_text(), (
        "python -m repro._demo.svg docs/hang.svg"
    )
    assert "Deadlock." in ElementTree.fromstring(picture).itertext()
    assert re.findall(r"\w+://[^\"]*|url\(|href", picture) == ["http://www.w3.org/2000/svg"]
