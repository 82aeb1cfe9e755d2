"""The demo's text. Colour only repeats what the words say, and every character is ASCII."""

from collections.abc import Iterator

from rich.text import Text

from repro._catalog import RUNTIMES, format_shape
from repro._demo import wording
from repro._demo.comparison import SAMPLE_SIZE, compare_runtimes
from repro._demo.program import SHAPE, WORKERS, item_name, thread_name
from repro._demo.session import SharedSession
from repro._demo.story import PREEMPTIONS, FoundHang, find_hang, prove_finishes, the_fix
from repro._demo.timeline import UNEVEN, Timeline, run_timeline
from repro._support import counted, listed

_THREADS = range(WORKERS + 1)
_COLOURS = ("blue", "magenta", "cyan")
_LANES = (29, 25, 25)
_HALF = 49


def lines() -> Iterator[Text]:
    """The whole demo. Each part is run as it is reached."""
    with SharedSession() as session:
        yield from _parts(session)


def _parts(session: SharedSession) -> Iterator[Text]:
    found = find_hang(session)
    yield from introduction("1. The hang.")
    tried = counted(found.result.schedules, "thread schedule")
    yield Text(f"A search just ran {tried} on the real code (runtime buggy), and this one hangs:")
    yield from picture(found)
    yield from _fix(found)
    yield from _cures(session)
    yield from _comparison(session)
    yield Text()
    target = f"--runtime buggy --workers {WORKERS} --shape {format_shape(SHAPE)}"
    for purpose, command in (
        ("See every step:", f"replay {found.result.schedule} {target}"),
        ("Search in full:", "explore --runtime helping --workload locked"),
        ("Hang for real:", "hang"),
        ("Cause it yourself:", "lesson --output lesson.html"),
    ):
        yield Text.assemble(f"{purpose:<19}", (f"taskgroup-repro {command}", "bold"))


def _heading(title: str, rest: str) -> Text:
    return Text.assemble((title, "bold reverse"), " ", rest)


def introduction(title: str) -> Iterator[Text]:
    outer = listed([item_name((index,)) for index in range(SHAPE[0])])
    yield _heading(
        title,
        f"LLVM 13.0.0's parallel-for on {WORKERS} workers. Items {outer} each run a loop of "
        f"{SHAPE[1]}.",
    )
    yield Text(
        "A parallel loop queues its items, runs the last, and waits. If every worker waits, "
        "nothing runs."
    )
    yield Text(
        "So inner loops must be serial: a loop is parallel only if the counter of open loops is 0."
    )


def _row(step: str, cells: list[Text], counter: Text, queued: str) -> Text:
    row = Text.assemble((f"{step:>2} ", "dim"))
    for cell, width in zip(cells, _LANES, strict=True):
        row.append_text(Text.assemble(("| ", "dim"), cell, " " * (width - 2 - len(cell))))
    row.append_text(Text.assemble(("| ", "dim"), counter, " " * (8 - len(counter)), queued))
    row.rstrip()
    return row


def picture(found: FoundHang) -> Iterator[Text]:
    """The moves in one column per thread, and who waits for what at the end."""
    names = [Text(thread_name(thread), f"bold {_COLOURS[thread]}") for thread in _THREADS]
    yield _row("", names, Text("counter"), "queued")
    yield Text("---" + "".join("+".ljust(width, "-") for width in (*_LANES, 16)), "dim")
    first_wrong = next(move for move in found.moves if wording.goes_wrong(move))
    for step, move in enumerate(found.moves, 1):
        cells = [Text() for _ in _THREADS]
        style = "bold red" if move is first_wrong else _COLOURS[move.thread]
        cells[move.thread] = Text(wording.brief(move), style)
        counter = Text(f"{move.after.counter:^7}", "bold red" if move.after.wrong else "")
        yield _row(str(step), cells, counter, " ".join(move.after.stack))
        if move is first_wrong:
            yield Text(
                f"     ^^^ The bug: the counter is 0, but {listed(move.after.unfinished)} "
                "have not finished. Their loops can be parallel.",
                "bold red",
            )
    end = found.moves[-1].after
    yield Text()
    yield Text.assemble(("Deadlock. ", "bold red"), wording.why_stuck(end))
    for line in wording.who_waits(end):
        yield Text(f"  {line}")


def _fix(found: FoundHang) -> Iterator[Text]:
    yield Text()
    yield _heading(
        "2. The fix.", "On leaving a loop, wait first: it stays counted until its tasks finish."
    )
    for line in the_fix():
        yield Text(f"  {line[0]} {line[1:].strip()}", {"-": "red", "+": "green"}.get(line[0], ""))
    move = found.fixed[found.parting]
    later = [each for each in found.fixed[found.parting :] if wording.opens_serial(each)]
    serial = listed([each.before.threads[each.thread].subject for each in later])
    yield Text(
        f"  Now at step {found.parting + 1} {thread_name(move.thread)} {wording.brief(move)} with "
        f"the counter at {move.after.counter}, so {serial} are serial."
    )


def _cures(session: SharedSession) -> Iterator[Text]:
    yield Text()
    yield _heading(
        "3. Two cures.",
        "That fix, or a pool whose waiters run the work they wait for. On the same loops:",
    )
    for left, right in zip(_cure(session, "fixed"), _cure(session, "context"), strict=True):
        row = Text.assemble("  ", left, " " * max(1, _HALF - len(left)), right)
        row.rstrip()
        yield row


def _cure(session: SharedSession, runtime: str) -> Iterator[Text]:
    result = prove_finishes(session, runtime)
    run = run_timeline(session, runtime)
    yield Text.assemble((runtime, "bold"), f" ({RUNTIMES[runtime].summary})")
    bound = counted(PREEMPTIONS, "preemption")
    yield Text(f"all {result.schedules:,} schedules finish (up to {bound})", "green")
    yield Text(f"timed on {UNEVEN[0]} loops of {UNEVEN[1]}, a tick an item:")
    for thread in _THREADS:
        yield Text(f"  {thread_name(thread):<9}{_track(run, thread)}", _COLOURS[thread])
    style = "bold green" if run.inner_loops == "parallel" else "bold yellow"
    yield Text(f"inner loops {run.inner_loops}: {run.ticks} ticks", style)


def _comparison(session: SharedSession) -> Iterator[Text]:
    yield Text()
    yield _heading(
        "4. LLVM 23.", "A waiting worker runs any queued task, even one that wants a lock it holds."
    )
    yield Text(
        f'  In locked loops each outer item holds one lock. Here "no" means: not in {SAMPLE_SIZE} '
        "random schedules."
    )
    yield Text(f"  {'runtime':<14}{'hangs plain':<13}{'hangs locked':<14}inner loops", "dim")
    for runtime, plain, locked, inner_loops in compare_runtimes(session):
        yield Text.assemble(
            (f"  {runtime:<14}", "bold"),
            (f"{'yes' if plain else 'no':<13}", "red" if plain else "green"),
            (f"{'yes' if locked else 'no':<14}", "red" if locked else "green"),
            (f"{inner_loops:<13}", "green" if inner_loops == "parallel" else "yellow"),
            (RUNTIMES[runtime].summary, "dim"),
        )


def _track(run: Timeline, thread: int) -> str:
    names = {slot.tick: item_name(slot.path) for slot in run.slots if slot.thread == thread}
    return " ".join(names.get(tick, "..") for tick in range(run.ticks))
