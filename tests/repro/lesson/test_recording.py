import json
import random
import re
import runpy
import threading
import time

import pytest

import repro
from repro._demo import LockedGame, PortGame, SharedSession, every_move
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
    assert "(?<" not in text, "Safari before 16.4 cannot parse a lookbehind"


@pytest.mark.parametrize("game", ["port", "locked"])
def test_only_the_first_of_each_pair_can_hang_and_every_other_state_has_a_move(data, game):
    buggy, fixed = data[game]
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


@pytest.mark.parametrize("game", ["port", "locked"])
def test_every_hint_leads_one_move_nearer_the_deadlock(data, game):
    buggy = data[game][0]
    assert buggy["states"][0]["hint"]
    for state in buggy["states"]:
        moves = moves_from(buggy, state)
        if state["hint"]:
            thread, distance = state["hint"]
            after = moves[thread][1]
            assert distance - 1 == (0 if after["outcome"] == "deadlock" else after["hint"][1])
        else:
            assert not any(to["hint"] or to["outcome"] == "deadlock" for _, to in moves.values())


def test_the_reasons_given_for_fixed_and_context_hold_in_every_state(data):
    fixed, context = data["port"][1], data["locked"][1]
    for state in fixed["states"]:
        workers = [fixed["lanes"][lane] for lane in state["lanes"][1:]]
        assert all(lane["status"] != "waiting" for lane in workers)
        assert all(count is None for lane in workers for _, count in lane["groups"])
    stacks = {tuple(name for name, _ in lane["items"]) for lane in context["lanes"]}
    assert ("A", "A1") in stacks
    assert all(top.startswith(stack[0]) for stack in stacks for top in stack)


@pytest.mark.slow
@pytest.mark.parametrize(
    "game",
    [PortGame("buggy"), PortGame("fixed"), LockedGame("helping"), LockedGame("context")],
    ids=["buggy", "fixed", "helping", "context"],
)
def test_random_games_match_fresh_runs_of_the_real_code(game):
    # The graph merges runs that reach equal states. That is sound only if a state says it all.
    chance = random.Random(0)
    with SharedSession() as session:
        graph = every_move(session, game)
        for _ in range(40 if isinstance(game, PortGame) else 300):
            state, moves = next(iter(graph)), []
            while graph[state]:
                moves.append(chance.choice(list(graph[state].values())))
                state = moves[-1].after
            assert moves == follow(session, game, [move.thread for move in moves])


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
    text = render_result(repro.explore(nested_loops("buggy"), races=False))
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


def test_the_lines_of_a_deadlock_are_shown_however_long_the_stretch_of_source(tmp_path):
    path = tmp_path / "long.py"
    steps = "    with lock: pass\n" + "    # nothing\n" * 9
    body = f"    lock = threading.Lock()\n{steps * 330}    with lock, lock: 'the end'\n"
    path.write_text(f"import threading\ndef main():\n{body}")
    text = render_result(repro.explore(runpy.run_path(str(path))["main"]))
    recording = json.loads(re.search(r'id="data">(.*?)</script>', text)[1])
    first = recording["sources"][0]
    assert first["lines"][3304 - first["first"]].endswith("'the end'")
    assert len(recording["sources"]) == 12
    assert recording["omitted"] > 0


def test_a_page_for_a_data_race_says_who_read_and_who_wrote():
    def program():
        made = []

        def get():
            if not made:
                made.append(1)

        thread = threading.Thread(target=get, name="other")
        thread.start()
        get()
        thread.join()
        assert made == [1]

    text = render_result(repro.explore(program))
    recording = json.loads(re.search(r'id="data">(.*?)</script>', text)[1])
    noted = [event["text"] for event in recording["events"] if event["alarming"]]
    assert re.findall(r"(reads|writes) made \(line \d+\)", " ".join(noted)) == ["reads", "writes"]
    assert "A race on made: nothing orders the read by" in recording["states"][-1]["summary"]
