"""Whether a series of measurements has levelled off."""

from dataclasses import dataclass
from itertools import pairwise
from statistics import linear_regression, median

Series = list[tuple[float, float]]
"""Seconds since the start, and the value then."""

_PARTS = 5
SAMPLES_MIN = 2 * _PARTS


@dataclass(frozen=True)
class Trend:
    level: float
    slope: float
    """For each second."""
    keeps_growing: bool


def trend(series: Series, allowance: float) -> Trend:
    """It keeps growing if it rises by more than `allowance`, not counting its largest step.

    Medians hide the teeth of a log that fills and empties. One step is forgiven, because a heap or
    a log that once needed more room keeps it.
    """
    times, values = zip(*series, strict=True)
    bounds = [len(values) * part // _PARTS for part in range(_PARTS + 1)]
    levels = [median(values[start:end]) for start, end in pairwise(bounds)]
    largest_step = max(0, *(after - before for before, after in pairwise(levels)))
    rise = levels[-1] - levels[0] - largest_step
    return Trend(levels[-1], linear_regression(times, values).slope, rise > allowance)
