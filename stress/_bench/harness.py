"""Timing contenders side by side, and the rows that hold the outcome."""

import gc
import statistics
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal


class WrongResult(Exception):
    """A contender computed something else, so its time means nothing."""


@dataclass(frozen=True)
class Target:
    """A ratio of two figures from the same run, and the bound that it should keep."""

    what: str
    value: float
    relation: Literal["<=", ">="]
    bound: float

    @property
    def met(self) -> bool:
        return self.value <= self.bound if self.relation == "<=" else self.value >= self.bound


@dataclass(frozen=True)
class Row:
    work: str
    seconds: Mapping[str, float] = field(default_factory=dict)
    targets: Sequence[Target] = ()
    note: str = ""


def race(
    contenders: Mapping[str, Callable[[], object]], *, expected: object, rounds: int
) -> dict[str, float]:
    """Each contender's median seconds over `rounds` calls, after one call to warm up.

    The contenders take turns, and the turn starts one further on in each round, so that a noisy
    spell or a predecessor's leftovers fall on all alike. Every call must return `expected`.
    One that is far behind and has taken long sits out after three rounds.
    """
    names = list(contenders)
    times: dict[str, list[float]] = {name: [] for name in names}
    for turn in range(rounds + 1):
        first = turn % len(names)
        for name in names[first:] + names[:first]:
            if _is_far_behind(times[name], times):
                continue
            gc.collect()
            began = time.perf_counter()
            result = contenders[name]()
            times[name].append(time.perf_counter() - began)
            if result != expected:
                raise WrongResult(f"{name} gave a wrong result")
            del result
    return {name: statistics.median(each[1:]) for name, each in times.items()}


def _is_far_behind(own: list[float], times: Mapping[str, list[float]]) -> bool:
    return len(own) > 3 and sum(own) > 2 and min(own) > 20 * min(map(min, times.values()))
