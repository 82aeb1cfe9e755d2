import pytest

from taskgroup import find_races
from taskgroup._races import entry
from tests.taskgroup.races.table import read

RACY, SAFE = read("racy"), read("safe")


@pytest.mark.parametrize("case", RACY + SAFE + read("programs"), ids=lambda case: case.title)
def test_exactly_the_marked_lines_are_reported(case, monkeypatch):
    body = case.load()["body"]
    findings = find_races(body)
    assert [(finding.line, finding.name) for finding in findings] == case.expected
    for finding in findings:
        assert finding.analysed
        assert f"`{finding.name}`" in finding.message
        assert "parallel_reduce" in finding.message or "parallel_map" in finding.message
        assert "lock" in finding.message
    # In a large body the check reuses its earlier runs of a function. The answers must hold.
    monkeypatch.setattr(entry, "_STEPS_BEFORE_REUSE", 0)
    assert find_races(body) == findings


def test_the_tables_are_what_they_are_called():
    assert len(RACY) >= 20 and all(case.expected for case in RACY)
    assert len(SAFE) >= 20 and not any(case.expected for case in SAFE)
