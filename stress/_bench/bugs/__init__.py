"""How many schedules it takes to find real packages' bugs, beside frontrun and interleave-test.

The suite installs old releases from the package index, so it runs only when it is named.
"""

from stress._bench.bugs.suite import run

__all__ = ["run"]
