"""Runs the storage rows, and shows what they found."""

import shutil
import sys
import tempfile
from collections.abc import Collection, Mapping, Sequence
from functools import cached_property
from pathlib import Path

from bench import CHECKOUT, SOURCES, files, report
from bench.bulkhead_side import BulkheadSide
from bench.linux_side import LinuxSide
from bench.machine import Machine
from bench.rows import FAILED, Figure
from bench.storage import on_bulkhead, on_linux
from bench.storage.loads import LOADS, Load

ALL = "storage"
NAMES = [ALL, *(load.name for load in LOADS)]
PROJECT = CHECKOUT / "conformance/programs/jobs/squeeze"


class Sides:
    """Both keep their disks and their host folders in the one scratch folder."""

    def __init__(self, scratch: Path) -> None:
        self._scratch = scratch
        self._image = files.path_from(SOURCES / "storage/image")

    @cached_property
    def _bulkhead(self) -> BulkheadSide:
        return BulkheadSide(self._image, self._scratch)

    @cached_property
    def _linux(self) -> LinuxSide:
        return LinuxSide(on_linux.root_tar(self._image, self._scratch), self._scratch)

    def measure(self, side: str, machine: Machine, loads: Sequence[Load]) -> dict[str, Figure]:
        folder = Path(tempfile.mkdtemp(dir=self._scratch))
        shutil.copytree(PROJECT, folder, dirs_exist_ok=True)
        if side == "linux":
            return on_linux.measure(self._linux, machine, loads, folder)
        return on_bulkhead.measure(self._bulkhead, machine, loads, folder)


def _verdicts(loads: Sequence[Load], figures: report.Figures) -> str:
    lines = []
    for load in loads:
        ours, theirs = (figures.get(side, {}).get(load.name) for side in ("bulkhead", "linux"))
        if load.target and isinstance(ours, int) and isinstance(theirs, int):
            verdict = "met" if ours / theirs <= load.target else "not met"
            lines.append(f"{load.name:<28}a ratio of at most {load.target:.2f}: {verdict}\n")
    return "".join(lines)


def run(rows: Collection[str], names: Sequence[str], machines: Mapping[str, Machine]) -> bool:
    """Returns whether every row worked. A target that is not met is no failure."""
    chosen = [load for load in LOADS if not rows or ALL in rows or load.name in rows]
    results: dict[str, report.Figures] = {}
    with tempfile.TemporaryDirectory(prefix="bulkhead-bench-") as folder:
        sides = Sides(Path(folder))
        for measure, machine in machines.items():
            if loads := [load for load in chosen if measure == "wall" or load.counts_instructions]:
                print(
                    f"Measuring storage by {measure} on {' and '.join(names)}...", file=sys.stderr
                )
                results[measure] = {name: sides.measure(name, machine, loads) for name in names}
                print(report.table(machine, [load.name for load in loads], results[measure]))
    if not results:
        print("These storage rows have no count of instructions.", file=sys.stderr)
        return True
    print(_verdicts(chosen, results.get("wall", {})), end="")
    print("A figure is the cost of a file, a request or a build.", end=" ")
    print(f"Saved {report.save(machines, results)}", flush=True)
    return not any(FAILED in side.values() for each in results.values() for side in each.values())
