"""One session of the explorer for all that the demo or the lesson runs."""

from collections.abc import Callable
from typing import Self

from repro._explore import open_session
from repro.explorer import Result, Run, Search, Settings

Program = Callable[[], object]


class SharedSession:
    """Runs one program after another. Opening a session takes as long as dozens of runs.

    It switches threads only at locks, since the lesson's moves and the demo's schedule are
    counted in those steps.
    """

    def __init__(self) -> None:
        # Not an attribute read through `self`: a session takes over all that its program can reach,
        # and must not reach itself.
        programs: list[Program] = []
        self._programs = programs
        self._session = open_session(lambda: programs[-1](), version=1)

    def __enter__(self) -> Self:
        self._session.__enter__()
        return self

    def __exit__(self, *exc_info: object) -> None:
        self._session.__exit__(*exc_info)

    def search(self, program: Program, settings: Settings) -> Result:
        self._begin(program)
        return Search(self._session, settings).run()

    def run(self, program: Program, run: Run, at_end: Callable[[], None] | None = None) -> None:
        """Run it once. Raises RuntimeError unless it finishes, deadlocks or is paused."""
        self._begin(program)
        outcome = self._session.execute(run, at_end)
        if outcome not in ("paused", "deadlock", "finished"):
            raise RuntimeError(f"a recorded run ended as {outcome!r}") from run.error

    def _begin(self, program: Program) -> None:
        """Forget what earlier searches learned or assumed."""
        self._programs[:] = [program]
        self._session.watched.clear()
        self._session.race_free = False
