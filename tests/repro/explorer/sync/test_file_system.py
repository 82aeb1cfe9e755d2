"""Races and hangs through files."""

import os
import shutil

import pytest

import repro
from tests.repro.explorer.classics import together
from tests.repro.explorer.sync.test_adopt import in_both_orders


@pytest.mark.parametrize(("exist_ok", "verdict"), [(False, "failure"), (True, "exhausted")])
def test_checking_and_then_creating(tmp_path, exist_ok, verdict):
    folder = tmp_path / "cache"

    def make():
        if not folder.exists():
            folder.mkdir(exist_ok=exist_ok)

    def program():
        assert os.stat in os.supports_fd
        shutil.rmtree(folder, ignore_errors=True)
        together(make, make)

    assert repro.explore(program, 1).verdict == verdict


@pytest.mark.parametrize(("name", "verdict"), [("settings", "failure"), ("new", "exhausted")])
@pytest.mark.slow
def test_reading_a_file_that_is_being_rewritten(tmp_path, name, verdict):
    file = tmp_path / "settings"

    def write():
        file.with_name(name).write_text("new")
        file.with_name(name).replace(file)

    def read():
        assert file.read_text()

    def program():
        file.write_text("old")
        together(write, read)

    assert repro.explore(program, 1).verdict == verdict


@pytest.mark.slow
def test_a_cycle_of_file_locks(tmp_path):
    fcntl = pytest.importorskip("fcntl")

    class FileLock:
        def __init__(self, name):
            self.path, self.files = tmp_path / name, []

        def __enter__(self):
            file = self.path.open("w")
            try:
                fcntl.flock(file, fcntl.LOCK_EX)
            except BaseException:
                file.close()
                raise
            self.files.append(file)

        def __exit__(self, *exc_info):
            self.files.pop().close()

    result = repro.explore(lambda: in_both_orders(FileLock("a"), FileLock("b")), 1)
    assert result.reason.startswith("lock cycle")
