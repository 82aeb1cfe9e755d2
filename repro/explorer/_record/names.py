"""Names for a run's threads, locks, queues and futures, as its source spells them."""

import os
import re
import sys
from collections import Counter
from collections.abc import Hashable, Mapping, Sequence
from types import CodeType, FrameType
from typing import NamedTuple, TypeVar

from repro.explorer._record.assignments import Assignments
from repro.explorer._runtime import Resource, Run, is_explorers, is_standard, program_frames

_Key = TypeVar("_Key", bound=Hashable)


class _Origin(NamedTuple):
    """Where an object was made."""

    kind: str  # the outermost standard class that was being built, such as "Event"
    code: CodeType | None = None  # the program's function
    offset: int = 0  # of the call, in its bytecode
    line: int = 0
    through: str = ""  # the standard function that it called, if that does not return the object
    nth: int = 0  # how many that call had just made, as in a comprehension
    is_new: bool = True  # if not, an earlier run made it, and this is where it was first used


class Names:
    """Notes where each object is made, and names them all when the run has ended."""

    def __init__(self, run: Run, library: tuple[str, ...]) -> None:
        self._run = run
        self._library = library
        self._origins: dict[Resource, _Origin] = {}
        self._repeats: Counter[Hashable] = Counter()

    def note(self, resource: Resource, kind: str) -> None:
        """Called on the thread that makes `resource`, or that first uses an older one."""
        if resource in self._origins:
            return
        self._origins[resource] = _Origin(kind)
        frames = [] if resource.label else list(program_frames(sys._getframe()))
        is_new = _is_being_made(sys._getframe())
        through = ""
        for frame in frames:
            code = frame.f_code
            owner, _, method = code.co_qualname.rpartition(".")
            # A future is better known by the line that submitted it than by a library's variable.
            passes_on = kind == "Future" and code.co_filename.startswith(self._library)
            if not (is_standard(code.co_filename) or passes_on):
                calls = self._run.steps, *(each.f_lasti for each in frames)
                nth, self._repeats[calls] = self._repeats[calls], self._repeats[calls] + 1
                if through == "submit":  # It takes steps, so `nth` would be 0 each time.
                    nth, through = -1, ""
                origin = _Origin(
                    kind, code, frame.f_lasti, frame.f_lineno or 0, through, nth, is_new
                )
                self._origins[resource] = origin
                return
            # A capital marks a function that stands for a class, as in `multiprocessing.Lock`.
            through = "" if method == "__init__" or method[:1].isupper() else method
            if owner.endswith("Waiter"):  # of `wait` or `as_completed`
                kind = "Futures"
            elif method == "__init__" and not re.match("_|Thread", owner) and not passes_on:
                kind = owner

    def kind(self, resource: Resource) -> str:
        return self._origins[resource].kind if resource in self._origins else ""

    def resolve(self, paths: Mapping[int, str]) -> dict[Resource, str]:
        """Each object's name, such as "Event done". `paths` has expressions for some, by `id`."""
        assignments = Assignments()
        spelled = {
            resource: (origin.kind, *_spelling(resource, origin, assignments))
            for resource, origin in self._origins.items()
        }
        uses = Counter(spelled.values())
        names = {}
        for resource, (kind, name, is_certain) in spelled.items():
            is_shared = uses[kind, name, is_certain] > 1
            if (
                is_shared and name.endswith("]") and not resource.label
            ):  # "forks[0] #2" would read as another index.
                name = f"of {_place(self._origins[resource])}"
            if is_shared or not is_certain:
                name = paths.get(id(resource), name)
            names[resource] = f"{kind} {name}".strip()
        return _numbered(names)


def _is_being_made(frame: FrameType | None) -> bool:
    """Whether the explorer's own frames, from `frame` outwards, include a constructor."""
    while frame is not None and is_explorers(frame.f_code.co_filename):
        if frame.f_code.co_name == "__new__":
            return True
        frame = frame.f_back
    return False


def _place(origin: _Origin) -> str:
    return f"{os.path.basename(origin.code.co_filename)}:{origin.line}" if origin.code else ""


def _spelling(resource: Resource, origin: _Origin, assignments: Assignments) -> tuple[str, bool]:
    """A name from the line that made it, and whether the source gives it just that name."""
    code = origin.code
    if code is None:
        return resource.label, bool(resource.label)
    place = _place(origin)
    if not origin.is_new:
        return f"used at {place}", False
    if origin.through:
        return f"of {origin.through}() at {place}", False
    assigned = assignments.of(code, origin.offset)
    if assigned is None or (assigned.repeated and origin.nth < 0):
        return f"of {place}", False
    # In "Table.__init__.<locals>.<listcomp>", the class is Table.
    classes = re.findall(r"(\w+)\.\w+(?:\.<locals>|$)", code.co_qualname)
    name = re.sub(r"^self(?=\.)", classes[-1] if classes else "self", assigned.target)
    return (f"{name}[{origin.nth}]", False) if assigned.repeated else (name, True)


def thread_names(given: Sequence[str]) -> list[str]:
    return list(_numbered(dict(enumerate(given))).values())


def _numbered(names: Mapping[_Key, str]) -> dict[_Key, str]:
    """Those that share a name get "#1", "#2" and so on, in the order that they were made."""
    total = Counter(names.values())
    so_far: Counter[str] = Counter()
    numbered = {}
    for key, name in names.items():
        so_far[name] += 1
        numbered[key] = f"{name} #{so_far[name]}" if total[name] > 1 else name
    return numbered
