import json
import random
import re
import threading
import time

import pytest

import repro
from repro._demo import wording
from repro._demo.moves import follow
from repro._demo.program import nested_loops
from repro.lesson import render_result
from repro.lesson._page import one_line
from tests.support import assert_refused, python


def test_the_page_is_small_and_stands_alone(lesson):
    text = lesson.read_text("utf-8")
    assert lesson.stat().st_size < 2_000_000
    assert not re.search(r"://|url\(|@import|\ssrc=", text)
    assert repro.__path__[0] not in text


def test_only_buggy_can_hang_and_every_other_state_has_a_move(data):
    buggy, fixed = data["port"]
    assert {state["outcome"] for state in buggy["states"]} == {None, "finished", "deadlock"}
    assert {state["outcome"] for state in fixed["states"]} == {None, "finished"}
    assert not any(state["wrong"] or state["hint"] for state in fixed["states"])
    for state in buggy["states"] + fixed["states"]:
        assert bool(state["moves"]) != bool(state["outcome"])


def moves_from(recording, state):
    return {
        recording["events"][event]["thread"]: (recording["events"][event], recording["states"][to])
        for event, to in state["moves"]
    }


def test_every_hint_leads_one_move_nearer_the_deadlock(data):
    buggy = data["port"][0]
    assert buggy["states"][0]["hint"]
    for state in buggy["states"]:
        moves = moves_from(buggy, state)
        if state["hint"]:
            thread, distance = state["hint"]
            after = moves[thread][1]
            assert distance - 1 == (0 if after["outcome"] == "deadlock" else after["hint"][1])
        else:
            assert not any(to["hint"] or to["outcome"] == "deadlock" for _, to in moves.values())


@pytest.mark.slow
@pytest.mark.parametrize("index", [0, 1], ids=["buggy", "fixed"])
def test_random_games_match_fresh_runs_of_the_real_code(data, index):
    # The graph merges runs that reach equal states. That is sound only if a state says it all.
    recording, chance = data["port"][index], random.Random(index)
    for _ in range(40):
        state, order, shown = recording["states"][0], [], []
        while moves := moves_from(recording, state):
            order.append(chance.choice(list(moves)))
            event, state = moves[order[-1]]
            shown.append((event["sentence"], state["counter"], state["stack"], state["outcome"]))
        assert shown == [
            (wording.sentence(m), m.after.counter, list(m.after.stack), m.after.outcome)
            for m in follow(recording["name"], order)
        ]


def test_a_result_with_no_run_gives_its_report():
    text = render_result(repro.explore(lambda: None), title="<all> $well")
    assert "<h1>&lt;all&gt; $well</h1>" in text
    assert "<b>exhausted:</b>" in text


def test_a_long_run_keeps_its_last_steps():
    def program():
        lock = threading.Lock()
        for _ in range(1500):
            with lock:
                time.monotonic()
        threading.Event().wait()

    text = render_result(repro.explore(program))
    assert re.search(r"The first 2,\d{3} steps are left out", text)
    assert '"outcome":"deadlock"' in text
    assert len(text) < 2_000_000


def test_the_source_where_threads_hang_comes_first():
    text = render_result(repro.explore(nested_loops("buggy")))
    sources = json.loads(re.search(r'id="data">(.*?)</script>', text)[1])["sources"]
    assert len(sources) > 1
    assert any("def sync" in line for line in sources[0]["lines"])


def test_what_cannot_be_seen_is_spelt_out():
    assert one_line("é\x00\x1b[1m\u202e\ud800\n") == r"é\x00\x1b[1m\u202e\ud800\n"


@pytest.mark.parametrize(
    ("name", "word"), [("missing/lesson.html", "no folder"), (".", "director")]
)
def test_an_output_that_cannot_be_written_is_refused(tmp_path, name, word):
    assert_refused(python("-m", "repro", "lesson", "--output", tmp_path / name), word)
