"""The pytest plugin, on a project that has a package named `repro` of its own."""

import re
import shlex
import shutil
from pathlib import Path

import pytest

from tests.support import python

SAMPLE = "tests/repro/test_sample.py"


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    root = tmp_path_factory.mktemp("project")
    (root / SAMPLE).parent.mkdir(parents=True)
    (root / SAMPLE).with_name("__init__.py").touch()
    (root / "pytest.ini").write_text("[pytest]\naddopts = --strict-markers\n")
    shutil.copy(Path(__file__).with_name("sample.py"), root / SAMPLE)
    return root


def run_pytest(project, *args, **options):
    env = {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "COLUMNS": "200"}
    return python("-m", "pytest", *args, cwd=project, env=env, timeout=280, **options)


@pytest.fixture(scope="module")
def explored(project):
    return run_pytest(project, "-p", "repro.pytest_plugin", "--explore", "-v")


@pytest.mark.timeout(300)
@pytest.mark.slow
def test_outcomes_reports_and_replay(project, explored):
    out = explored.stdout
    outcomes = dict(re.findall(rf"^{SAMPLE}::(\S+) ([A-Z]+) ", out, re.MULTILINE))
    due = {
        name: re.findall("passed|xfailed|failed|skipped|inconclusive", name)[-1]
        for name in outcomes
    }
    assert outcomes == {
        name: word.upper().replace("XFAILED", "XFAIL") for name, word in due.items()
    }
    assert explored.returncode == 1
    assert "16 failed, 9 passed, 3 skipped, 3 xfailed, 4 inconclusive in" in out
    assert f"INCONCLUSIVE {SAMPLE}::test_inconclusive[0]\ninconclusive: the budget" in out
    assert "cannot explore: preemptions must be a whole number" in out
    assert "deadlock: lock cycle" in out
    assert out.count("\none run's output") == 1

    (command,) = re.findall(r"^  (pytest .*::test_failed_lost_update)$", out, re.MULTILINE)
    again = run_pytest(project, *shlex.split(command)[1:], "--pdb", input="p counter.value\nq\n")
    before, _, after = again.stdout.partition("entering PDB")
    assert "[preempted]" in before
    assert command in before
    assert "(Pdb) 1\n" in after


@pytest.mark.timeout(300)
def test_only_marked_tests_are_explored_and_inconclusive_alone_fails_the_session(project):
    chosen = "lost_update or built_in or (inconclusive and 0)"
    done = run_pytest(project, "-p", "repro.pytest_plugin", "-k", chosen)
    assert done.returncode == 1
    assert re.search(r"2 passed, \d+ deselected, 1 inconclusive in", done.stdout)
