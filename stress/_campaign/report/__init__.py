"""Showing a campaign's results, writing them to files, and opening them again."""

from stress._campaign.report.files import ReportFiles, check_file
from stress._campaign.report.live import progress
from stress._campaign.report.stored import load_report
from stress._campaign.report.text import show_groups, show_report

__all__ = [
    "ReportFiles",
    "check_file",
    "load_report",
    "progress",
    "show_groups",
    "show_report",
]
