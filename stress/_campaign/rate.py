"""How sure a measured rate is."""

import math

_TAIL = 0.025


def interval(hits: int, runs: int) -> tuple[float, float]:
    """The exact (Clopper-Pearson) 95% interval of a rate.

    The usual approximations are too narrow for a handful of hits, which is what campaigns find.
    """
    return _lower(hits, runs), 1 - _lower(runs - hits, runs)


def _lower(hits: int, runs: int) -> float:
    """The rate at which `hits` or more have a chance of `_TAIL`."""
    if hits == 0:
        return 0.0
    low, high = 0.0, hits / runs
    for _ in range(50):
        middle = (low + high) / 2
        low, high = (middle, high) if _at_least(hits, runs, middle) < _TAIL else (low, middle)
    return low


def _at_least(hits: int, runs: int, rate: float) -> float:
    """The binomial tail, for a rate below hits / runs: there its terms only fall."""
    ways = math.lgamma(runs + 1) - math.lgamma(hits + 1) - math.lgamma(runs - hits + 1)
    total = term = math.exp(ways + hits * math.log(rate) + (runs - hits) * math.log1p(-rate))
    while hits < runs and term > total * 1e-12:
        term *= (runs - hits) / (hits + 1) * rate / (1 - rate)
        total += term
        hits += 1
    return total
