"""Runs the function rows, and shows what they found."""

import argparse
import sys
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from functools import cached_property
from pathlib import Path

from bench import report
from bench.bulkhead_side import BulkheadSide
from bench.functions import gateway, image, memory, on_bulkhead, on_linux, plots, tables
from bench.functions.figures import Figures
from bench.functions.options import plan
from bench.functions.series import Series
from bench.functions.workloads import MEMORY_ROW
from bench.linux_side import LinuxSide
from bench.machine import Machine


class Sides:
    """The image is large, so a side gets it only when a row needs that side."""

    def __init__(self, scratch: Path) -> None:
        self._scratch = scratch
        self._root_tar = image.root_tar(scratch)
        self._code = image.code(scratch)

    @cached_property
    def _bulkhead(self) -> BulkheadSide:
        return BulkheadSide(self._root_tar, self._scratch)

    @cached_property
    def _linux(self) -> LinuxSide:
        return LinuxSide(self._root_tar, self._scratch)

    def measure(self, side: str, machine: Machine, wanted: list[Series]) -> list[Series]:
        if side == "linux":
            return on_linux.measure(self._linux, machine, wanted)
        with gateway.serving(self._bulkhead, machine, self._code) as served:
            return on_bulkhead.measure(served, wanted)

    def measure_memory(self, machine: Machine) -> dict[str, int] | None:
        try:
            with gateway.serving(self._bulkhead, machine, self._code) as served:
                return memory.measure(served)
        except gateway.FAILURES as error:
            print(f"Bulkhead: {MEMORY_ROW}: {gateway.explain(error)}", file=sys.stderr)
            return None


def run(
    options: argparse.Namespace,
    rows: list[str],
    names: Sequence[str],
    machines: Mapping[str, Machine],
) -> bool:
    """Returns whether every call worked. A target that is not met is no failure."""
    guests = {measure: asdict(machine) for measure, machine in machines.items()}
    figures = Figures(report.surroundings() | guests)
    path = report.new_path("-functions") / "figures.json"
    path.parent.mkdir()
    with tempfile.TemporaryDirectory(prefix="bulkhead-bench-") as folder:
        sides = Sides(Path(folder))
        for measure, machine in machines.items():
            for name in names:
                if wanted := plan(options, rows, measure, name):
                    print(f"Measuring functions by {measure} on {name}...", file=sys.stderr)
                    taken = sides.measure(name, machine, wanted)
                    figures.series.setdefault(measure, []).extend(taken)
                    figures.save(path)
        if MEMORY_ROW in rows and "bulkhead" in names:
            figures.memory = sides.measure_memory(next(iter(machines.values())))
    figures.save(path)
    return _show(figures, path)


def replot(path: Path) -> bool:
    try:
        figures = Figures.load(path)
    except (OSError, ValueError, KeyError, TypeError) as error:
        sys.exit(f"cannot read {path}: {error}")
    return _show(figures, path)


def _show(figures: Figures, path: Path) -> bool:
    print("A time is the median / the 99th percentile (of so many calls).\n")
    print("\n".join(filter(None, tables.everything(figures))))
    plots.draw(figures, path.parent)
    print(f"The figures are in {path}, and the plots beside it.")
    for fault in figures.faults():
        print(f"error: {fault}", file=sys.stderr)
    return not figures.faults()
