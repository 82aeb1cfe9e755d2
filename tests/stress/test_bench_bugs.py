"""The benchmark of real bugs. It installs releases from the package index."""

import pytest

from repro._support import InputError
from stress._bench.bugs import catalog, releases, suite

pytestmark = pytest.mark.slow
FIXED = [bug for bug in catalog.BUGS if bug.fix_is_complete]


@pytest.mark.timeout(600)
@pytest.mark.parametrize("bug", FIXED, ids=lambda bug: bug.name)
def test_the_bug_is_found_and_its_fix_is_exhausted(bug):
    try:
        releases.install(bug.distribution, bug.buggy)
    except InputError as error:
        pytest.skip(str(error))
    row = suite._row(bug, ["repro.explore"])
    assert all(target.met for target in row.targets), row.note


def test_a_release_that_cannot_be_installed_is_named_and_not_cached(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    with pytest.raises(InputError, match="cannot install tqdm==not a version"):
        releases.install("tqdm", "not a version")
    assert not list(tmp_path.rglob("site-packages"))
