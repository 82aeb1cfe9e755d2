"""Self-contained pages: the lesson, and the same viewer for a hang of your own."""

from repro.lesson._result import render_result

__all__ = ["render_result"]
