"""Library functions that change what the whole process shares."""

import sys
from collections.abc import Hashable

from taskgroup._races import peek
from taskgroup._races.finding import race
from taskgroup._races.frame import AbstractFrame
from taskgroup._races.values import Atom, Method, SharedRef

# The state, the cure, and the functions that change it.
_TABLE = (
    ("the working directory", "Use absolute paths", "os.chdir os.fchdir contextlib.chdir"),
    ("the environment", "Pass `env=` to each subprocess", "os.putenv os.unsetenv"),
    (
        "the random generator",
        "Give each item a generator of its own",
        """random.seed random.setstate numpy.random.seed numpy.random.set_state
        torch.manual_seed""",
    ),
    (
        "the warning filters (unless Python runs with context-aware warnings)",
        "Set them once, around the loop",
        """warnings.catch_warnings warnings.simplefilter warnings.filterwarnings
        warnings.resetwarnings""",
    ),
    (
        "the standard streams",
        "Give each item a file of its own",
        "contextlib.redirect_stdout contextlib.redirect_stderr",
    ),
    (
        "the current figure",
        "Give each item a `matplotlib.figure.Figure`",
        "matplotlib.pyplot.figure matplotlib.pyplot.plot matplotlib.pyplot.savefig",
    ),
    (
        "a setting",
        "Set it once, before the loop",
        """os.umask locale.setlocale time.tzset socket.setdefaulttimeout sys.setrecursionlimit
        signal.alarm logging.disable pandas.set_option pandas.option_context unittest.mock.patch""",
    ),
)
_ADVICE = {name: (state, cure) for state, cure, names in _TABLE for name in names.split()}


def check_call(frame: AbstractFrame, callee: Atom) -> bool:
    """Report a call of a function in the table, unless a lock is held. True if it is one."""
    name = _full_name(frame, callee)
    if name not in _ADVICE:
        return False
    frame.analysis.understood = True
    if all(lock.keyed for lock in frame.state.held()):
        state, cure = _ADVICE[name]
        message = (
            f"`{name}` changes {state} for the whole process, so items disturb each other. "
            f"{cure}, or hold a lock that all items share."
        )
        frame.record(race(name, message, frame.where()))
    return True


def _full_name(frame: AbstractFrame, atom: Atom) -> str:
    """Also for a function whose module is not loaded yet, as `numpy.random` may not be."""
    if isinstance(atom, Method):
        return f"{_full_name(frame, atom.receiver)}.{atom.name}"
    if not isinstance(atom, SharedRef):
        return ""
    start = atom.base if type(atom.base) is str else frame.analysis.names.get(atom.base, "")
    return ".".join([start, *(str(getattr(key, "value", "")) for key in atom.keys)])


def names_by_id() -> dict[Hashable, str]:
    """The table's functions and their packages, so that they are known under any alias."""
    found: dict[Hashable, str] = {}
    for name in _ADVICE:
        module, _, function = name.rpartition(".")
        package = name.partition(".")[0]
        found[id(peek.stored(sys.modules.get(module), function))] = name
        found[id(sys.modules.get(package, peek.MISSING))] = package
    found.pop(id(peek.MISSING), None)
    return found
