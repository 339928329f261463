"""Measures Bulkhead and Linux side by side. A ratio below 1 means that Bulkhead costs less."""

import argparse
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

from bench import files, machine, report, tenancy
from bench.bulkhead_side import BulkheadSide
from bench.containerd import run as containerd
from bench.functions import options as function_options
from bench.functions import workloads
from bench.linux_side import LinuxSide
from bench.network import on_bulkhead, on_linux
from bench.network.loads import LOADS, Load
from bench.rows import FAILED, ROWS, WALL_TIME_ONLY, Figure
from bench.storage import run as storage

SIDES: dict[str, type[BulkheadSide | LinuxSide]] = {"bulkhead": BulkheadSide, "linux": LinuxSide}
MEASURES = ["wall", "instructions"]
EXPERIMENTS = [*tenancy.EXPERIMENTS, *on_bulkhead.EXPERIMENTS]
ALL_FUNCTION_ROWS = "functions"
FUNCTION_ROWS = [ALL_FUNCTION_ROWS, *workloads.ROWS]


def parse_options() -> argparse.Namespace:
    names = [*(row.name for row in ROWS), *(load.name for load in LOADS), *EXPERIMENTS]
    names += [*storage.NAMES, *containerd.NAMES, *FUNCTION_ROWS]
    parser = argparse.ArgumentParser("python3 -m bench", description=__doc__)
    parser.add_argument("rows", nargs="*", metavar="ROW", help=f"some of: {', '.join(names)}")
    parser.add_argument("--side", choices=SIDES, help="only this side")
    parser.add_argument("--measure", choices=MEASURES, help="only this measure")
    parser.add_argument("--cpus", type=int, default=2, help="for wall time (default: 2)")
    parser.add_argument("--iommu", choices=["on", "off"], default="on", help="of the node")
    function_options.add_to(parser)
    options = parser.parse_args()
    function_options.check(parser, options)
    if unknown := set(options.rows) - set(names):
        parser.error(f"no such row: {', '.join(sorted(unknown))}. --help lists them")
    return options


def measure_loads(
    side: BulkheadSide | LinuxSide, guest: machine.Machine, loads: list[Load]
) -> dict[str, Figure]:
    if isinstance(side, LinuxSide):
        return on_linux.measure(side, guest, loads)
    return on_bulkhead.measure(side, guest, loads) if loads else {}


def experiment(side: BulkheadSide, guest: machine.Machine, names: list[str]) -> tenancy.Findings:
    findings = tenancy.measure(side, guest, [name for name in names if name in tenancy.EXPERIMENTS])
    for name, run in on_bulkhead.EXPERIMENTS.items():
        if name in names:
            findings |= run(side, guest)
    return findings


def measure_rows(options: argparse.Namespace, machines: dict[str, machine.Machine]) -> bool:
    chosen = [row for row in ROWS if not options.rows or row.name in options.rows]
    loads = [load for load in LOADS if not options.rows or load.name in options.rows]
    experiments = [name for name in EXPERIMENTS if not options.rows or name in options.rows]
    results: dict[str, report.Figures] = {}

    with tempfile.TemporaryDirectory(prefix="bulkhead-bench-") as folder:
        scratch = Path(folder)
        root_tar = files.root_tar(scratch)
        names = [options.side] if options.side else SIDES
        sides = {name: SIDES[name](root_tar, scratch) for name in names}
        for measure, guest in machines.items():
            rows = [
                row for row in chosen if measure == "wall" or not isinstance(row, WALL_TIME_ONLY)
            ]
            print(f"Measuring {measure} on {' and '.join(sides)}...", file=sys.stderr)
            results[measure] = {
                name: side.measure(guest, rows) | measure_loads(side, guest, loads)
                for name, side in sides.items()
            }
            names_in_order = [row.name for row in rows] + [load.name for load in loads]
            print(report.table(guest, names_in_order, results[measure]), flush=True)
            if isinstance(ours := sides.get("bulkhead"), BulkheadSide):
                findings = experiment(ours, guest, experiments)
                results[measure] = {**results[measure], "tenancy": findings}
                print(report.findings(findings), flush=True)

    print("A ratio is Bulkhead's cost over Linux's.", f"Saved {report.save(machines, results)}")
    return not any(FAILED in side.values() for each in results.values() for side in each.values())


def measure_functions(options: argparse.Namespace, machines: dict[str, machine.Machine]) -> bool:
    # Only these rows need the packages of requirements.txt.
    from bench.functions import run

    if options.replot:
        return run.replot(options.replot)
    is_all = not options.rows or ALL_FUNCTION_ROWS in options.rows
    sides = [options.side] if options.side else list(SIDES)
    return run.run(options, workloads.ROWS if is_all else options.rows, sides, machines)


def main() -> None:
    options = parse_options()
    measures = [options.measure] if options.measure else MEASURES
    machines = {
        measure: replace(machine.for_measure(measure, options.cpus), iommu=options.iommu)
        for measure in measures
    }
    chosen, worked = set(options.rows), True
    sides = [options.side] if options.side else [*SIDES]
    apart = [*storage.NAMES, *containerd.NAMES, *FUNCTION_ROWS]
    if not options.replot and (not chosen or chosen.difference(apart)):
        worked &= measure_rows(options, machines)
    if not options.replot and (not chosen or chosen.intersection(storage.NAMES)):
        worked &= storage.run(options.rows, sides, machines)
    if not options.replot and (not chosen or chosen.intersection(containerd.NAMES)):
        worked &= containerd.run(options.rows, sides, machines)
    if options.replot or not chosen or chosen.intersection(FUNCTION_ROWS):
        worked &= measure_functions(options, machines)
    if not worked:
        sys.exit("Some rows failed; the reasons are above.")


if __name__ == "__main__":
    main()
