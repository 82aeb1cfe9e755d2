"""`verify` and `compile` as workloads: a run on any loop must give what the plain loop gives."""

import functools
import math
import os
from collections.abc import Callable

from repro._catalog import Loop, Shape, serial_loop
from repro._support import InputError
from repro.compiler._generator import generate
from repro.compiler._passes import run_passes
from repro.compiler._printer import print_file
from repro.compiler._reader import MAX_DEPTH, read
from repro.compiler._rematerialize import rematerialize
from repro.compiler._source import InvalidIR, Source
from repro.compiler._verifier import verify

MAX_FUNCTIONS = 10_000
# Below the modules come a function and a region inside it.
_MAX_LEVELS = MAX_DEPTH - 2

_Job = Callable[[Loop], None]


def prepare(command: str, shape: Shape, seed: int, file: str | None) -> _Job:
    if file is not None:
        try:
            status = os.stat(file)
        except OSError as error:
            raise InputError(f"cannot read {file!r}: {error.strerror}") from None
        return _file_job(command, file, (status.st_ino, status.st_mtime_ns, status.st_size))
    if len(shape) > _MAX_LEVELS or math.prod(shape) > MAX_FUNCTIONS:
        raise InputError(
            f"the shape is over the {command} workload's limit of {_MAX_LEVELS} levels, "
            f"{MAX_FUNCTIONS:,} functions"
        )
    # Some functions are invalid for `verify`, so that there are diagnostics to put in order.
    text = generate(shape, seed, steps=1, broken=0.3 if command == "verify" else 0)
    return _job(command, Source(text, "<generated>"))


@functools.lru_cache(maxsize=1)
def _file_job(command: str, file: str, version: object) -> _Job:
    return _job(command, Source.load(file))


def _job(command: str, source: Source) -> _Job:
    def compile_(loop: Loop) -> object:
        file = read(source)  # Each time, since the pass changes it.
        return run_passes(file.module, [rematerialize], loop), print_file(file)

    try:
        work = functools.partial(verify, read(source).module) if command == "verify" else compile_
        expected = work(serial_loop)
    except InvalidIR as invalid:
        raise InputError(source.render(invalid.diagnostics).splitlines()[0]) from None

    def job(loop: Loop) -> None:
        def counted(n: int, body: Callable[[int], object]) -> None:
            ran: list[int] = []

            def item(index: int) -> None:
                body(index)
                ran.append(index)

            loop(n, item)
            if sorted(ran) != list(range(n)):
                raise AssertionError(f"a loop of {n} items ran {sorted(ran)}")

        if work(counted) != expected:
            raise AssertionError(f"{command} gave another result than on the plain loop")

    return job
