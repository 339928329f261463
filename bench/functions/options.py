"""The flags of the function rows, and the series that they ask for."""

import argparse
import math
from collections.abc import Collection

from bench.functions.series import Series
from bench.functions.workloads import BURST, EMPTY, FORK, FORK_ROW, WAYS, WORKLOADS

# The targets rest on the empty function, so its series last this many times longer.
EMPTY_WEIGHT = 4
# Counts of instructions repeat closely. These are for the empty function, and for each other one.
COUNTED_EMPTY_CALLS, COUNTED_CALLS = 5, 1


def add_to(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("functions", "Each series goes on until it has all of these.")
    add = group.add_argument
    add("--calls", type=int, default=3, help="calls one at a time (default: 3)")
    add("--bursts", type=int, default=1, help=f"bursts of {BURST}, or 0 for none (default: 1)")
    add("--seconds", type=float, default=2, help="seconds of wall time (default: 2)")
    add = parser.add_argument
    ways = [way for side in WAYS.values() for way in side]
    add("--way", action="append", choices=ways, help="only this way to call; it may be repeated")


def check(parser: argparse.ArgumentParser, options: argparse.Namespace) -> None:
    if options.calls < 1 or options.bursts < 0 or not 0 <= options.seconds < math.inf:
        parser.error("--calls must be 1 or more, and --bursts and --seconds 0 or more")


def _sized(options: argparse.Namespace, measure: str, name: str, way: str, at_once: int) -> Series:
    is_empty = name == EMPTY.name
    if measure == "instructions":
        return Series(name, way, 1, COUNTED_EMPTY_CALLS if is_empty else COUNTED_CALLS, 0)
    rounds = options.calls if at_once == 1 else options.bursts
    return Series(name, way, at_once, rounds, options.seconds * (EMPTY_WEIGHT if is_empty else 1))


def plan(
    options: argparse.Namespace, rows: Collection[str], measure: str, side: str
) -> list[Series]:
    # Calls one at a time come first, and warm the caches for the bursts.
    crowds = [1, BURST] if measure == "wall" and options.bursts else [1]
    # No target rests on runc, so its instructions are counted only on request.
    ways = options.way or [way for way in WAYS[side] if measure == "wall" or way != "runc"]
    wanted = [
        (workload.name, way, at_once)
        for workload in WORKLOADS
        for way in WAYS[side]
        for at_once in crowds
        if workload.row in rows and way in ways
    ]
    against_fork = (EMPTY.name, FORK if side == "linux" else "template", 1)
    if FORK_ROW in rows and against_fork not in wanted:
        wanted.insert(0, against_fork)
    return [_sized(options, measure, *each) for each in wanted]
