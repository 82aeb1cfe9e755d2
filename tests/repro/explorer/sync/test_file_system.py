"""Races and hangs through files."""

import itertools
import os
import shutil
import threading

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


def test_an_empty_folder_from_an_earlier_schedule_is_removed(tmp_path):
    folder = tmp_path / "cache"

    def program():
        together(*[lambda: folder.exists() or folder.mkdir()] * 2)

    result = repro.explore(program)
    assert isinstance(result.error, FileExistsError)
    assert repro.replay(program, result.schedule).verdict == "failure"


def test_a_file_with_contents_from_an_earlier_schedule_is_kept_and_is_no_pass(tmp_path):
    file = tmp_path / "cache"
    result = repro.explore(lambda: together(*[lambda: file.exists() or file.write_text("x")] * 2))
    assert result.verdict == "inconclusive"
    assert "an earlier schedule created or removed, at test_file_system.py:" in result.reason
    assert file.read_text() == "x"


def test_a_time_zone_that_only_the_first_run_has_to_read_is_no_step(tmp_path):
    cache = itertools.count()  # Like that of `zoneinfo`, it cannot be put back.
    lock = threading.Lock()

    def load():
        if not next(cache):
            os.path.exists(str(tmp_path / "zoneinfo" / "UTC"))
        with lock:
            pass

    result = repro.explore(lambda: together(load, lambda: lock.acquire() and lock.release()))
    assert result.verdict == "exhausted"
