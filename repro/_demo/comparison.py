"""Each runtime: whether a search can hang it, and whether its inner loops are parallel."""

from itertools import islice
from typing import NamedTuple

from repro._catalog import RUNTIMES
from repro._demo.program import SHAPE, WORKERS, open_runtime
from repro._demo.session import SharedSession
from repro._demo.timeline import run_timeline
from repro._workloads import WORKLOADS
from repro.explorer import SAMPLERS

# A sample, since the hang on "helping" takes two preemptions, and trying every schedule with two
# takes minutes for all the runtimes.
SAMPLE_SIZE = 20


class Comparison(NamedTuple):
    runtime: str
    hangs_plain: bool
    hangs_locked: bool
    inner_loops: str  # "parallel" or "serial"


def compare_runtimes(session: SharedSession) -> list[Comparison]:
    return [
        Comparison(
            runtime,
            _hangs(session, runtime, "shape"),
            _hangs(session, runtime, "locked"),
            # With two workers to spare, so that no pool starves or is too busy to show it.
            run_timeline(session, runtime, WORKERS + 2, (2, 2)).inner_loops,
        )
        for runtime in RUNTIMES
    ]


def _hangs(session: SharedSession, runtime: str, workload: str) -> bool:
    job = WORKLOADS[workload].prepare(shape=SHAPE)

    def program() -> None:
        with open_runtime(runtime, WORKERS) as loop:
            job(loop)

    # Not `session.search`, which would spend most of its time on shortening and recording a hang.
    for run in islice(SAMPLERS["random"](0, early_timeouts=False), SAMPLE_SIZE):
        session.run(program, run)
        if run.outcome == "deadlock":
            return True
    return False
