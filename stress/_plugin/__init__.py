"""The parts of `stress.pytest_plugin`."""

from stress._plugin.crashes import CrashReports
from stress._plugin.exit import ExitGuard
from stress._plugin.timeouts import TimeoutDiagnosis

__all__ = ["CrashReports", "ExitGuard", "TimeoutDiagnosis"]
