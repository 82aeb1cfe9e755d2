"""Self-contained pages: the lesson, and the same viewer for a hang of your own."""

from repro.lesson._lesson import _render_lesson as _render_lesson  # for the command
from repro.lesson._result import render_result

__all__ = ["render_result"]
