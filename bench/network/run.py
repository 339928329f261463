"""Runs the network's rows."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import partial

from bench import files
from bench.machine import Machine
from bench.network import on_bulkhead, on_linux
from bench.network.loads import LOADS, Load
from bench.results import LINUX
from bench.run import Run, Sides
from bench.samples import Samples

ROWS = [load.name for load in LOADS]


def _take(sides: Sides, guest: Machine, loads: Sequence[Load], side: str) -> dict[str, Samples]:
    if side == LINUX:
        return on_linux.measure(sides.linux, guest, loads)
    return on_bulkhead.measure(sides.bulkhead, guest, loads)


def measure(run: Run, names: Collection[str]) -> None:
    sides, loads = run.sides(files.root_tar), [load for load in LOADS if load.name in names]
    for measure, machine in run.machines.items():
        guest = replace(machine, waits_for_host=True)
        run.compare(measure, guest, partial(_take, sides, guest, loads))
