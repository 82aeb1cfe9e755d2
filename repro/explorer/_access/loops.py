"""Letting the other threads run beside a loop that takes no step, in case it waits for them.

A loop that waits for a plain flag must give way, or the write and its race would never be seen.
A loop that computes must not, or the schedules in which it finishes first would be out of reach.
The two can look alike. So a long loop gives way at first, and if that shows no race, the search
starts again with more patience.
"""

from repro.explorer._access.sites import Site
from repro.explorer._runtime import SLICE, ControlledThread, Op

ROUNDS_PER_TURN = 10_000
# After this many turns a loop no longer gives way, and the session sees that it has stalled.
MAX_TURNS = 100
# A `for` loop nearly always ends by itself, so this many of its items count as one round.
_ITEMS_PER_ROUND = 100
_FEW = 100
# A schedule carries its patience among the tags of its switch points: n stands for 2**n rounds.
PATIENCE = frozenset(range(1, 64))


def patience_for(rounds: int) -> int:
    """The tag with which a loop of about this many rounds does not give way."""
    return (2 * rounds).bit_length()


class Loops:
    """Counts the rounds of one thread's loops."""

    def __init__(self, thread: ControlledThread) -> None:
        self._thread = thread
        self._patience = 2 ** max(thread.run.points & PATIENCE, default=0)
        self.rounds = 0  # since its last step other than to give way
        self._items = 0
        self.longest = 0  # the most `rounds` so far, to the last full turn, unless it spun
        self.interrupted = False  # it has given way although it was not spinning
        self._spun: tuple[Site, int] | None = None  # its latest spin loop, and its writes then
        self._fruitless = 0  # rounds of that loop in a row that changed nothing
        self._spun_at = 0  # `rounds` at the latest of them

    def is_spinning(self) -> bool:
        """Whether it has long been in a loop that changes nothing, so it is surely waiting."""
        return self._fruitless > _FEW and 0 <= self.rounds - self._spun_at < _FEW

    def go_round(self, site: Site, writes: int) -> None:
        """The thread begins another round of a loop, and has made `writes` writes in all."""
        if site.loop == "for":
            self._items += 1
            if self._items % _ITEMS_PER_ROUND:
                return
        me = self._thread
        run = me.run
        if site.loop == "spin" and run.version > 1:
            is_fruitless = self._spun == (site, writes)
            self._fruitless = self._fruitless + 1 if is_fruitless else 0
            self._spun, self._spun_at = (site, writes), self.rounds
            if is_fruitless and me.op is Op.ACCESS:
                run.polled_in_vain()
        self.rounds += 1
        if not self.rounds % ROUNDS_PER_TURN and run.version > 1:
            self._end_turn()

    def _end_turn(self) -> None:
        me = self._thread
        run = me.run
        spins = self.is_spinning()
        if not spins:
            self.longest = max(self.longest, self.rounds)
        overdue = self.rounds if spins else self.rounds - self._patience
        if 0 < overdue <= MAX_TURNS * ROUNDS_PER_TURN and len(run.live) > 1:
            self.interrupted |= not spins
            while run.streak < SLICE:
                run.polled_in_vain()
            run.step(me, Op.ACCESS, me)
