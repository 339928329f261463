"""Figures that are worked out from several rows."""

from collections.abc import Sequence

from bench import growth, rows
from bench.results import BULKHEAD, INSTRUCTIONS, WALL, Results, geometric_mean
from bench.samples import Samples, median


def mean(
    results: Results,
    listed: Sequence[rows.Row],
    measure: str,
    peers: Sequence[rows.Row] | None = None,
) -> float | None:
    both = zip(listed, peers or listed, strict=True)
    return geometric_mean(results.ratio(measure, row.name, peer.name) for row, peer in both)


def pair_times(results: Results, side: str, work: str) -> tuple[Samples, Samples]:
    one, two = (results.of(WALL, side, rows.Pair(work, (), cpus).name) for cpus in (1, 2))
    return one, two


def growth_costs(results: Results) -> list[tuple[str, str]]:
    """Each is a measure and a cost. Either measure's run finds the memory."""
    either = WALL if WALL in results.samples else INSTRUCTIONS
    return [(WALL, growth.TIME), (INSTRUCTIONS, growth.TIME), (either, growth.MEMORY)]


def growth_of(results: Results, kind: str, measure: str, cost: str) -> float | None:
    """The large run's cost over the usual one's, each less the cost of no work."""
    taken = [results.of(measure, BULKHEAD, growth.key(kind, n, cost)) for n in growth.counts(kind)]
    if not all(taken):
        return None
    none, usual, large = map(median, taken)
    # A cost that the work hardly adds to would only divide noise by noise.
    return (large - none) / (usual - none) if usual > 2 * none else large / usual
