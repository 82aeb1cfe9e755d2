"""`stress.diagnose`."""

import os
import sys

from stress._diagnosis.live import dump_self, dump_tree
from stress._diagnosis.readers import read_file
from stress._diagnosis.report import Diagnosis


def diagnose(target: int | str | os.PathLike[str] | None = None) -> Diagnosis:
    """Find the threads that are stuck, and name the cause.

    It takes none of the program's locks and runs none of its code. A live process is watched for a
    tenth of a second, together with its descendants, so the call blocks for at least that long.
    Like a debugger's, a look at this process can keep a waiting function's variables alive longer.

    Args:
        target: None for this process, which needs no right to trace; the pid of another Python
            process, which is read with py-spy; or the path of a saved dump.

    Returns:
        A `Diagnosis`. Its `findings` are empty if the program is healthy.

    Raises:
        ValueError: There is no such process, it cannot be read, or the file holds no dump.
        TypeError: `target` is none of the above.

    Example:
        >>> found = stress.diagnose()
        >>> found.cause, found.findings
        ('running', [])
    """
    if target is None or target == os.getpid():
        return Diagnosis(dump_self(sys._getframe(1)))
    if isinstance(target, int) and not isinstance(target, bool):
        return Diagnosis(dump_tree(target))
    if isinstance(target, str | os.PathLike):
        return Diagnosis(read_file(os.fspath(target)))
    raise TypeError(f"target must be None, a pid or a path, not {type(target).__name__}")
