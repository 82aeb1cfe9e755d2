"""The one table from a workload's name to the nested loops that it runs."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from repro._catalog import Shape, allow_nesting
from repro._support import InputError
from repro._workloads.loops import Job, locked_job, shape_job, tree_job


@dataclass(frozen=True)
class Workload:
    summary: str
    _make: Callable[[Shape, int, str | None], Job]
    reads_file: bool = False

    def prepare(
        self, *, shape: Shape = (3, 2), seed: int = 0, file: str | os.PathLike[str] | None = None
    ) -> Job:
        """Build the input, on this thread. Equal arguments give equal jobs in any process."""
        if file is not None and not self.reads_file:
            raise InputError("--input needs --workload verify or --workload compile")
        allow_nesting(shape)
        return self._make(shape, seed, None if file is None else os.fspath(file))


def _compiler(command: str, shape: Shape, seed: int, file: str | None) -> Job:
    from repro.compiler import prepare

    return prepare(command, shape, seed, file)


WORKLOADS = {
    "shape": Workload("nested loops of exactly the shape", shape_job),
    "locked": Workload(
        "the shape, with one lock that each outer item holds throughout", locked_job
    ),
    "tree": Workload("a seeded random tree of loops, about the size of the shape", tree_job),
    "verify": Workload(
        "the IR verifier, on a file or on seeded modules nested as the shape",
        partial(_compiler, "verify"),
        reads_file=True,
    ),
    "compile": Workload(
        "the pass manager, on a file or on seeded modules nested as the shape",
        partial(_compiler, "compile"),
        reads_file=True,
    ),
}
