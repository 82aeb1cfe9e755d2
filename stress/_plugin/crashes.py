"""Getting a diagnosis out of a process that pytest-timeout's thread method is about to end."""

import hashlib
import sys
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import Any

import pytest

_FOLDER_KEY = "taskgroup_diagnoses"


class CrashReports:
    """Adds a diagnosis to pytest-xdist's report that a worker crashed.

    A worker's standard output goes nowhere, so it leaves a file for the controller.
    """

    def __init__(self) -> None:
        self._folder: tempfile.TemporaryDirectory[str] | None = None

    @pytest.hookimpl(optionalhook=True)
    def pytest_configure_node(self, node: Any) -> None:
        with suppress(OSError):
            self._folder = self._folder or tempfile.TemporaryDirectory(prefix="taskgroup-")
            node.workerinput[_FOLDER_KEY] = self._folder.name

    @pytest.hookimpl(optionalhook=True)
    def pytest_handlecrashitem(self, crashitem: str, report: pytest.TestReport) -> None:
        if self._folder:
            with suppress(OSError):  # It crashed for another reason.
                file = _file(self._folder.name, crashitem)
                report.longrepr = f"{report.longrepr}\n\nTimeout.\n\n{file.read_text('utf-8')}"
                file.unlink()

    def pytest_unconfigure(self) -> None:
        if self._folder:
            self._folder.cleanup()


def announce(item: pytest.Item, explanation: str) -> None:
    """Show why `item` timed out, although its report will never be made."""
    worker = getattr(item.config, "workerinput", None)
    if worker is not None:
        with suppress(KeyError, OSError):  # The controller may be on another machine.
            _file(worker[_FOLDER_KEY], item.nodeid).write_text(explanation, "utf-8")
            return
    if capture := item.config.pluginmanager.getplugin("capturemanager"):
        capture.suspend(in_=False)
    print(f"\n{explanation}", file=sys.__stdout__ if worker is None else sys.__stderr__, flush=True)
    if capture:
        capture.resume()


def _file(folder: str, test: str) -> Path:
    return Path(folder, hashlib.sha256(ascii(test).encode()).hexdigest())
