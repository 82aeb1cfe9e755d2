"""A run's steps as one integer each, so that a later run can be held to them cheaply."""

from typing import NamedTuple

from repro.explorer._runtime.operations import Op

_OP_BITS, _THREAD_BITS = 5, 22


class LoggedStep(NamedTuple):
    thread: int
    op: Op
    serial: int  # of what it acts on


def pack(thread: int, op: Op, serial: int) -> int:
    return (serial << _THREAD_BITS | thread) << _OP_BITS | op


def op_of(step: int) -> int:
    return step & ((1 << _OP_BITS) - 1)


def thread_of(step: int) -> int:
    return step >> _OP_BITS & ((1 << _THREAD_BITS) - 1)


def unpack(step: int) -> LoggedStep:
    return LoggedStep(thread_of(step), Op(op_of(step)), step >> (_OP_BITS + _THREAD_BITS))
