"""A result, in words and as a trace."""

from repro.explorer._report.layout import place
from repro.explorer._report.perfetto import chrome_trace
from repro.explorer._report.races import telling_races
from repro.explorer._report.report import Remarks
from repro.explorer._report.result import Result, Verdict, explain

__all__ = ["Remarks", "Result", "Verdict", "chrome_trace", "explain", "place", "telling_races"]
