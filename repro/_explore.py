"""`explore` and `replay`: the explorer, with the library's own state made fresh for each run."""

import inspect
import os
from collections.abc import Callable, Iterable

import taskgroup
from repro._isolation import LOCK_FREE, fresh_library
from repro._support import InputError
from repro.explorer import (
    STRATEGIES,
    Result,
    Schedule,
    Search,
    Session,
    Settings,
    Source,
    replay_in,
    tags_for,
)

__all__ = ["Result", "explore", "open_session", "replay", "replay_observed"]


def explore(
    program: Callable[[], object],
    preemptions: int | None = 2,
    *,
    strategy: str = "preemptions",
    seed: int = 0,
    max_schedules: int | None = None,
    timeout: float | None = 120.0,
    lines: Iterable[Source] = (),
    instructions: bool = False,
    prune: bool | None = None,
    early_timeouts: bool = True,
    races: bool = True,
) -> Result:
    """Run `program` under many schedules, and report the first that hangs or raises.

    `program` takes no arguments and is called once per schedule. It must do the same whenever it
    is scheduled the same. The call blocks until there is a verdict. While it runs `threading` and
    `time` are patched, though only the program's threads notice, and a search on another thread
    waits its turn.

    preemptions: how often a schedule may switch from a thread that could go on; None for no
        bound. The number of schedules grows exponentially with it.
    strategy: "preemptions" tries every schedule within the bound. "random", "pct" and "pileup"
        take a sample that `seed` decides, know no bound, and never say `exhausted`.
    max_schedules, timeout: the budget, in runs and in seconds; None for no limit. A sample has
        10,000 runs unless told otherwise.
    lines: modules, packages, their names or files, between whose lines threads may switch too.
    instructions: switch between their instructions instead.
    prune: None skips schedules that only reorder steps which touch no common lock or variable.
        True takes your word that shared data is touched only under locks, and so watches no
        variable, which is quicker. False skips nothing, and so does any search with `lines`.
    early_timeouts: whether a sleep or timeout may end while another thread could still run.
    races: whether to watch what threads read and write, and switch wherever they contest data.
        False switches only at locks, queues, threads and the clock, and puts no state back
        between runs.

    Returns a `Result`, whose `verdict` is "exhausted" (the only pass), "deadlock", "failure" or
    "inconclusive". What the program raises is in the result. Raises TypeError if `program` is not
    a plain function of no arguments, and ValueError for a bad option.

        result = repro.explore(transfer)
        assert result.verdict == "exhausted", result.explain()
    """
    if preemptions == "all":  # type: ignore[comparison-overlap]
        preemptions = None
    _check_count("preemptions", preemptions, 0)
    _check_count("max_schedules", max_schedules, 1)
    if timeout is not None and not timeout > 0:
        raise InputError(f"timeout must be a positive number of seconds or None, not {timeout!r}")
    if strategy not in STRATEGIES:
        raise InputError(f"strategy must be one of {', '.join(STRATEGIES)}, not {strategy!r}")
    if isinstance(lines, str | os.PathLike) or not isinstance(lines, Iterable):
        lines = [lines]
    tags = tags_for(list(lines) or ([program] if instructions else []))
    settings = Settings(
        preemptions, strategy, seed, max_schedules, timeout, prune, early_timeouts, races
    )
    with open_session(program, tags, instructions, version=2 if races else 1) as session:
        return Search(session, settings).run()


def replay(program: Callable[[], object], schedule: str) -> Result:
    """Run `program` once, on a schedule that `explore` found. Blocks until that run ends.

    `schedule` is the text from `Result.schedule`, which holds all the options that the run needs.
    Returns a `Result`. A schedule that finishes is "inconclusive", since it is only one. Raises
    ValueError if the schedule is malformed or does not fit the program.

        found = repro.explore(transfer)
        print(repro.replay(transfer, found.schedule).explain())
    """
    return replay_observed(program, schedule, None)


def replay_observed(
    program: Callable[[], object], schedule: str, observe: Callable[[], object] | None
) -> Result:
    """`replay`, keeping what `observe()` returns after each step in the result's trace."""
    parsed = Schedule.parse(schedule)
    with open_session(program, parsed.tags, parsed.instructions, version=parsed.version) as session:
        return replay_in(session, parsed, observe)


def open_session(
    program: Callable[[], object],
    tags: Iterable[str] = (),
    instructions: bool = False,
    users: bool = True,
    version: int = 1,
) -> Session:
    """`users`: the program is a user's, whose reports show its lines and not the library's."""
    check_program(program)
    packages = (taskgroup.__file__, __file__) if users else (__file__,)
    library = tuple(os.path.dirname(file) + os.sep for file in packages)
    return Session(
        program,
        around=fresh_library,
        tags=tuple(tags),
        instructions=instructions,
        library=library,
        lock_free=LOCK_FREE,
        version=version,
        pools=(taskgroup.Context, taskgroup.ThreadPoolExecutor),
    )


def check_program(program: object, name: str = "the program") -> None:
    """Refuse what would fail before it starts, or return without running and seem to pass."""
    if not callable(program):
        raise TypeError(f"{name} must be a function of no arguments, not {type(program).__name__}")
    lazy = (inspect.iscoroutinefunction, inspect.isgeneratorfunction, inspect.isasyncgenfunction)
    if any(test(program) for test in lazy):
        raise TypeError(f"{name} is a coroutine or generator function, so a call would not run it")
    try:
        signature = inspect.signature(program, follow_wrapped=False)
    except ValueError:
        return
    try:
        signature.bind()
    except TypeError as error:
        raise TypeError(f"{name} must be a function of no arguments: {error}") from None


def _check_count(name: str, value: object, least: int) -> None:
    if value is not None and (type(value) is not int or value < least):
        raise InputError(f"{name} must be a whole number from {least} up or None, not {value!r}")
