import json

import pytest

from stress._bench import SUITES
from stress._bench.harness import Target, WrongResult, race
from tests.support import assert_refused, python


def test_contenders_take_turns_and_the_order_rotates():
    calls = []
    contenders = {name: lambda name=name: calls.append(name) for name in "abc"}
    assert list(race(contenders, expected=None, rounds=2)) == ["a", "b", "c"]
    assert "".join(calls) == "abc" + "bca" + "cab"


def test_a_wrong_result_is_never_timed():
    with pytest.raises(WrongResult, match="quick gave"):
        race({"right": lambda: 1, "quick": lambda: 0}, expected=1, rounds=1)


def test_a_target_can_be_missed_on_either_side():
    assert [Target("", value, "<=", 2).met for value in (2, 2.1)] == [True, False]
    assert [Target("", value, ">=", 2).met for value in (2, 1.9)] == [True, False]


def test_an_unknown_suite_is_refused():
    assert_refused(python("-m", "stress", "bench", "--suite", "nope"), "nope")


@pytest.mark.slow
@pytest.mark.timeout(240)
@pytest.mark.parametrize("suite", SUITES)
def test_a_quick_run_gives_rows_and_check_follows_their_targets(suite):
    command = ["-m", "stress", "bench", "--quick", "--check", "--json", "--suite", suite]
    done = python(*command, timeout=230)
    rows = json.loads(done.stdout)["rows"]
    assert {row["suite"] for row in rows} == {suite}
    assert all(seconds > 0 for row in rows for seconds in row["seconds"].values())
    missed = [target for row in rows for target in row["targets"] if not target["met"]]
    assert done.returncode == bool(missed)
