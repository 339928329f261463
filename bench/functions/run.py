"""Runs the function rows."""

import sys
from collections.abc import Collection
from functools import partial

from bench.functions import gateway, image, memory, on_bulkhead, on_linux
from bench.functions.figures import FILE, Figures
from bench.functions.options import plan
from bench.functions.series import Series
from bench.functions.workloads import MEMORY_ROW
from bench.machine import Machine
from bench.results import BULKHEAD, LINUX
from bench.run import Run, Sides


def _take(run: Run, names: Collection[str], measure: str, side: str) -> list[Series]:
    sides, guest = run.sides(image.root_tar), run.machines[measure]
    if not (wanted := plan(run.options, names, measure, side)):
        return []
    if side == LINUX:
        return on_linux.measure(sides.linux, guest, wanted)
    with gateway.serving(sides.bulkhead, guest, image.code(sides.scratch)) as served:
        return on_bulkhead.measure(served, wanted)


def _memory(sides: Sides, guest: Machine) -> dict[str, int] | None:
    try:
        with gateway.serving(sides.bulkhead, guest, image.code(sides.scratch)) as served:
            return memory.measure(served)
    except gateway.FAILURES as error:
        print(f"Bulkhead: {MEMORY_ROW}: {gateway.explain(error)}", file=sys.stderr)
        return None


def measure(run: Run, names: Collection[str]) -> None:
    figures, sides = Figures(run.results.surroundings), run.sides(image.root_tar)
    for measure, guest in run.machines.items():
        for taken in run.on_each_side(guest, partial(_take, run, names, measure)).values():
            if taken:
                figures.series.setdefault(measure, []).extend(taken)
        figures.save(run.folder / FILE)
    if MEMORY_ROW in names and BULKHEAD in run.side_names:
        figures.memory = _memory(sides, next(iter(run.machines.values())))
        figures.save(run.folder / FILE)
