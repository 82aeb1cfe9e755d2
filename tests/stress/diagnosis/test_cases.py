"""Hangs modelled on bug reports, and healthy programs that look like them.

`cases/truth.tsv` has each program's kind. A finding must have it, and a line marked `# blame`.
"""

import csv
import json
import re
from pathlib import Path

import pytest

from stress._diagnosis import DetailedDiagnosis, examine
from stress._diagnosis.readers import read
from tests.stress.diagnosis.support import needs_proc, running, skip_without_ptrace, tree, until

pytestmark = needs_proc

CASES = Path(__file__).with_name("cases")
with (CASES / "truth.tsv").open() as table:
    TRUTH = {row["program"]: row["kind"] for row in csv.DictReader(table, delimiter="\t")}
QUICK = {"gc_del_lock", "pipe_full", "semaphore_leak", "healthy_signals"}
MAY_END = {"sqlalchemy_pool"}  # its wait has a timeout
PROVED = {"logging_str_lock", "futures_cycle", "two_pools_mutual"}
# Words of the cure, where the usual one for the kind would be wrong.
CURES = {
    "consumer_joins": "its own consumer",
    "exit_child": "the child",
    "read_lock_upgrade": "before asking for the write lock",
    "server_calls_itself": "not the server",
    "shutdown_in_handler": "another thread",
}


def kinds(diagnosis):
    return [finding.kind for finding in diagnosis.findings]


def has_blamed_line(finding, path):
    lines = path.read_text().splitlines()
    return any(at.file == str(path) and "# blame" in lines[at.line - 1] for at in finding.lines)


def comes_to_rest(look):
    """A diagnosis in which the threads stand as they did in the one before."""
    stacks = []

    def same_again():
        found = look()
        threads = found.to_dict()["threads"]
        stacks.append([(thread["id"], thread["state"], thread["at"]) for thread in threads])
        return stacks[-2:] == [stacks[-1]] * 2 and not found.at_work and found

    return until(same_again, pause=0.05)


@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=[pytest.mark.slow] * (name not in QUICK)) for name in TRUTH]
)
def test_kind_and_line_from_inside_and_outside(name, tmp_path):
    path, kind = CASES / f"{name}.py", TRUTH[name]
    if needed := re.search(r"Needs (\w+)\.", path.read_text()):
        pytest.importorskip(needed[1])

    def check(look, proved):
        if kind == "none":
            found = comes_to_rest(look)
            assert (found.cause, found.findings) == ("running", []), found.explain()
            return
        # On its way to the hang a program may show another finding, such as an exit that waits.
        found = until(lambda: kind in kinds(seen := look()) and seen, pause=0.05)
        worst = found.findings[0]
        assert (kinds(found), has_blamed_line(worst, path)) == ([kind], True), found.explain()
        assert worst.may_end == (found.cause == "running") == (name in MAY_END)
        assert (worst.certainty == "proved") <= proved
        assert CURES.get(name, "") in (worst.cure or "")
        saved = DetailedDiagnosis(read(json.dumps(found.evidence()).encode()))
        assert saved.to_dict() == found.to_dict()

    with running(path, probes=tmp_path) as process:
        check(lambda: examine(tree(process), tmp_path, py_spy=False), name in PROVED)
        skip_without_ptrace(process)
        check(lambda: examine(tree(process)), False)
