"""Repeated measurements of one thing."""

import math
from collections.abc import Iterable

# Nanoseconds, unless a row says otherwise. A measurement that failed has none.
Samples = list[int]


def parse(text: str) -> Samples:
    words = text.split()
    return [*map(int, words)] if all(word.isdigit() for word in words) else []


def together(runs: Iterable[Samples], expected: int) -> Samples:
    """If any of the runs failed, or is missing, so has the measurement."""
    worked = [run for run in runs if run]
    return [sample for run in worked for sample in run] if len(worked) == expected else []


def percentile(samples: Samples, percent: int) -> int:
    """By nearest rank, so the 99th of fewer than 100 samples is the greatest."""
    return sorted(samples)[math.ceil(len(samples) * percent / 100) - 1]


def median(samples: Samples) -> int:
    return percentile(samples, 50)


def spread(samples: Samples) -> float | None:
    """Half the distance between the quartiles, over the median."""
    if len(samples) < 3 or not median(samples):
        return None
    return (percentile(samples, 75) - percentile(samples, 25)) / 2 / median(samples)


def ratio(ours: Samples, theirs: Samples) -> float | None:
    return median(ours) / median(theirs) if ours and theirs else None
