"""Rematerialization by score: a model of the stage in LLVM's AMDGPU scheduler, not a back end.

The pass moves a cheap definition down to its only user, so that it holds no register in between.
"""

from dataclasses import dataclass
from typing import Literal

from repro.compiler._ir import Block, Operation, Region
from repro.compiler._pressure import MAX_WAVES, REGISTERS, Liveness, budget, occupancy
from repro.compiler._scheduler import PLACEHOLDER, schedule
from repro.compiler._scoring import Rounds, find_candidates

Outcome = Literal["unchanged", "rescheduled", "moved", "rolled back"]


@dataclass(frozen=True)
class RematReport:
    """What the pass did to one function."""

    objective: Literal["spilling", "occupancy"]
    outcome: Outcome
    # The values that were moved, best first, by their names in the input. Kept after a rollback.
    moves: tuple[str, ...]
    rounds: int
    registers_before: int
    registers_after: int

    @property
    def occupancy_before(self) -> int:
        return occupancy(self.registers_before)

    @property
    def occupancy_after(self) -> int:
        return occupancy(self.registers_after)


def rematerialize(function: Operation, *, rollback_first: bool = False) -> RematReport | None:
    """Run the pass on a valid function, in place. A declaration gives None.

    `rollback_first` undoes a failed attempt in the wrong order, to show what the verifier is for.
    """
    (body,) = function.regions
    if not body:
        return None
    liveness = Liveness(body)
    before = liveness.registers()
    given = function.attributes.named.get("register_limit")
    limit = min(given, REGISTERS) if isinstance(given, int) else REGISTERS
    spilling = before > limit or occupancy(before) == MAX_WAVES
    goal = limit if spilling else budget(occupancy(before) + 1)

    rounds = Rounds(find_candidates(body, liveness), liveness, goal, spilling=spilling)
    rounds.run()
    outcome: Outcome = "unchanged"
    if rounds.moved:
        edit = _Edit(body, liveness, rounds, reversible=not spilling)
        outcome = edit.keep_the_better() if spilling else edit.meet_or_undo(goal, rollback_first)
        liveness = edit.liveness
    return RematReport(
        "spilling" if spilling else "occupancy",
        outcome,
        tuple(candidate.value.name for candidate in rounds.moved.values()),
        rounds.count,
        before,
        liveness.registers() if rounds.moved else before,
    )


class _Edit:
    """The moves, made in the IR, and what is needed to take them back."""

    def __init__(self, body: Region, liveness: Liveness, rounds: Rounds, reversible: bool) -> None:
        self._body = body
        self.liveness = liveness
        placeholders = {op: Operation(PLACEHOLDER, op.offset) for op in rounds.moved if reversible}
        self._originals = {placeholder: op for op, placeholder in placeholders.items()}
        self._changed = {
            b for each in rounds.moved.values() for b in (each.source, each.destination)
        }
        # Each rescheduled block's former order. It is an order of the operations there now.
        self._former: dict[Block, list[Operation]] = {}
        for block in self._changed:
            block.operations = rounds.order(block, placeholders)

    def keep_the_better(self) -> Outcome:
        """Fewer spills are always welcome, so the moves stay. Each block takes its better order."""
        outcome: Outcome = "moved"
        for block in self._changed:
            order = schedule(block, self.liveness)
            if self.liveness.pressure(block, order) < self.liveness.pressure(block):
                block.operations = order
                outcome = "rescheduled"
        return outcome

    def meet_or_undo(self, goal: int, rollback_first: bool) -> Outcome:
        moves_suffice = self.liveness.registers() <= goal
        for block in self._changed:
            self._former[block] = block.operations
            block.operations = schedule(block, self.liveness)
        if self.liveness.registers() <= goal:
            self._drop_placeholders()
            return "rescheduled"
        if moves_suffice:
            self._revert()
            self._drop_placeholders()
            return "moved"
        # Revert comes before rollback. The scheduler may have lifted a placeholder above the
        # operands of what it stands for, and to revive that there is a use before definition.
        undo = [self._revert, self._roll_back]
        for step in reversed(undo) if rollback_first else undo:
            step()
        return "rolled back"

    def _revert(self) -> None:
        for block, order in self._former.items():
            block.operations = order
        self._former.clear()

    def _roll_back(self) -> None:
        moved = set(self._originals.values())
        for block in self._changed:
            block.operations = [
                self._originals.get(op, op) for op in block.operations if op not in moved
            ]
        self._former.clear()  # Those orders name placeholders, which are gone.
        self.liveness = Liveness(self._body)

    def _drop_placeholders(self) -> None:
        for block in self._changed:
            block.operations = [op for op in block.operations if op not in self._originals]
