"""The state of the analysis: of one body, of one call, and at one point in that call."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from types import CodeType
from typing import Any, NamedTuple, TypeAlias

from taskgroup._races import peek
from taskgroup._races.bytecode import Program
from taskgroup._races.finding import LocatedFinding, Where, not_analysed
from taskgroup._races.heap import Heap
from taskgroup._races.values import Arguments, Live, LockGuard, LockName, Place, Value
from taskgroup._races.verdict import Access

Effect: TypeAlias = Access | LocatedFinding

_MAX_STEPS = 32_000  # about half a second; counted and not timed, so that answers repeat
_MAX_DEPTH = 32


class Summary(NamedTuple):
    """One run of a function. `heap` and `held` are as it left them."""

    given: list[Value]
    result: Value
    effects: list[Effect]
    heap: Heap
    held: frozenset[LockName]


@dataclass(slots=True)
class FrameState:
    """What is known at one point in a call: the stack, the variables, the heap and the locks."""

    stack: list[Value]
    names: dict[str, Value]
    heap: Heap
    acquired: frozenset[LockName]
    """The locks held by callers or through `acquire()`. Those of `with` are on the stack."""

    def copy(self) -> FrameState:
        return FrameState(self.stack.copy(), self.names.copy(), self.heap.copy(), self.acquired)

    def size(self) -> int:
        return len(self.names) + len(self.heap.objects)

    def narrow(self, value: Value, possible: Value) -> None:
        """Let each variable that holds this very `value` hold `possible` instead."""
        if len(possible) < len(value):
            self.stack[:] = [possible if each is value else each for each in self.stack]
            self.names |= {name: possible for name, each in self.names.items() if each is value}

    def held(self) -> frozenset[LockName]:
        guards = (atom for value in self.stack for atom in value if isinstance(atom, LockGuard))
        return self.acquired.union(*(guard.locks for guard in guards if guard.entered))


@dataclass(slots=True)
class Analysis:
    """What all the calls under one body have in common: the budget and the caches."""

    home: str
    """The body's own package, which is followed even if it is an installed one."""
    call: Callable[[AbstractFrame, Value, Arguments], Value]
    names: dict[Hashable, str]
    """The full names of the functions in `process`, by their ids."""
    steps: int = 0
    understood: bool = False
    """Whether the body turned out to be anything that the check knows."""
    skipped: str = ""
    """The first function that was left out, or cut short, for lack of budget."""
    written: set[Place] = field(default_factory=set)
    """The places written so far. They may no longer hold the objects that are there now."""
    relied_on: set[Place | None] = field(default_factory=set)
    """The places whose present objects have decided a branch."""
    programs: dict[Live, Program] = field(default_factory=dict)
    entered: Counter[Live] = field(default_factory=Counter)
    active: list[tuple[Live, Hashable]] = field(default_factory=list)
    summaries: dict[Hashable, Summary] = field(default_factory=dict)

    def affords(self, code: CodeType, steps: int) -> bool:
        """Count `steps` of work on `code`. False, with `code` noted, if that passes the budget.

        Deep calls stop first, so that the rest of the body and its own helpers are still read.
        """
        depth = len(self.active)
        limit = _MAX_STEPS * (1 - 0.03 * min(depth - 1, 5))
        if depth > _MAX_DEPTH or self.steps + steps > limit:
            self.skipped = self.skipped or code.co_qualname
            return False
        self.steps += steps
        return True

    def follows(self, function: Any) -> bool:
        filename = function.__code__.co_filename
        if not peek.is_library(filename):
            return True
        return peek.package(function) == self.home and not peek.is_ours(filename)


@dataclass(slots=True)
class AbstractFrame:
    """One call under analysis: an interpreter's frame, with descriptions in place of values."""

    analysis: Analysis
    state: FrameState
    code: CodeType | None = None
    """None for the loop itself, which calls the body."""
    namespace: dict[str, Any] = field(default_factory=dict)
    path: int = 0
    """A hash of the calls that lead here."""
    locks_only: bool = False
    """In a library's decorator, which is followed only for the locks that it takes."""
    index: int = 0
    line: int = 0
    made: int = 0
    """How many containers the current operation has made."""
    in_loop: bool = False
    effects: list[Effect] = field(default_factory=list)
    yields: list[tuple[Value, frozenset[LockName]]] = field(default_factory=list)

    @property
    def heap(self) -> Heap:
        return self.state.heap

    def site(self, label: Hashable = None) -> int:
        """Names what the current operation makes."""
        return hash((self.path, self.index, label))

    def where(self) -> Where:
        if self.code is None:
            return Where()
        module = peek.module_name(self.namespace)
        return Where(self.code.co_filename, self.line, module, id(self.code))

    def push(self, *values: Value) -> None:
        self.state.stack += values

    def pop(self) -> Value:
        return self.state.stack.pop()

    def pop_many(self, count: int) -> list[Value]:
        return [self.pop() for _ in range(count)][::-1]

    def call(self, callee: Value, *positional: Value) -> Value:
        return self.analysis.call(self, callee, Arguments(positional))

    def record(self, effect: Effect) -> None:
        if not self.locks_only:
            self.effects.append(effect)

    def give_up(self, name: str, reason: str) -> None:
        self.record(not_analysed(name, reason, self.where()))
