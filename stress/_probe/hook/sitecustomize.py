"""Arms the probe as a Python starts, then steps aside for the user's own `sitecustomize`.

Any Python may run this file, even 2.7, and it may not be able to import `stress`.
"""

import os
import sys

_hook = os.path.dirname(os.path.abspath(__file__))
sys.path[:] = [_entry for _entry in sys.path if os.path.abspath(_entry) != _hook]

try:
    if "TASKGROUP_SWITCH_INTERVAL" in os.environ:
        sys.setswitchinterval(float(os.environ["TASKGROUP_SWITCH_INTERVAL"]))
    if "_taskgroup_probe" not in sys.modules:
        _package = sys.modules["_taskgroup_probe"] = type(sys)("_taskgroup_probe")
        _package.__path__ = [os.path.dirname(_hook)]
        __import__("_taskgroup_probe.agent").agent.arm(os.environ["TASKGROUP_PROBE"])
except Exception:
    pass  # too old a Python, or no threads: the program runs without a probe

# If the user has no sitecustomize this raises the ImportError that `site` expects and ignores.
_this = sys.modules.pop(__name__)  # kept, as Python 2 clears a module that nothing refers to
__import__(__name__)
