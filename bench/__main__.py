"""Measures Bulkhead and Linux side by side. A ratio below 1 means that Bulkhead costs less."""

import argparse
import sys
import tempfile
from pathlib import Path

from bench import files, machine, report, tenancy
from bench.bulkhead_side import BulkheadSide
from bench.linux_side import LinuxSide
from bench.rows import FAILED, ROWS, WALL_TIME_ONLY

SIDES: dict[str, type[BulkheadSide | LinuxSide]] = {"bulkhead": BulkheadSide, "linux": LinuxSide}
MEASURES = ["wall", "instructions"]


def parse_options() -> argparse.Namespace:
    names = [*(row.name for row in ROWS), *tenancy.EXPERIMENTS]
    parser = argparse.ArgumentParser("python3 -m bench", description=__doc__)
    parser.add_argument("rows", nargs="*", metavar="ROW", help=f"some of: {', '.join(names)}")
    parser.add_argument("--side", choices=SIDES, help="only this side")
    parser.add_argument("--measure", choices=MEASURES, help="only this measure")
    parser.add_argument("--cpus", type=int, default=2, help="for wall time (default: 2)")
    options = parser.parse_args()
    if unknown := set(options.rows) - set(names):
        parser.error(f"no such row: {', '.join(sorted(unknown))}. --help lists them")
    return options


def main() -> None:
    options = parse_options()
    chosen = [row for row in ROWS if not options.rows or row.name in options.rows]
    experiments = [name for name in tenancy.EXPERIMENTS if not options.rows or name in options.rows]
    measures = [options.measure] if options.measure else MEASURES
    machines = {measure: machine.for_measure(measure, options.cpus) for measure in measures}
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
            results[measure] = {name: side.measure(guest, rows) for name, side in sides.items()}
            print(report.table(guest, rows, results[measure]), flush=True)
            if isinstance(ours := sides.get("bulkhead"), BulkheadSide):
                findings = tenancy.measure(ours, guest, experiments)
                results[measure] = {**results[measure], "tenancy": findings}
                print(report.findings(findings), flush=True)

    print("A ratio is Bulkhead's cost over Linux's.", f"Saved {report.save(machines, results)}")
    if any(FAILED in side.values() for each in results.values() for side in each.values()):
        sys.exit("Some rows failed; the reasons are above.")


if __name__ == "__main__":
    main()
