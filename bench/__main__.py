"""Measures Bulkhead and Linux side by side. A ratio below 1 means that Bulkhead costs less."""

import argparse
import sys
import tempfile
import time
from pathlib import Path

from bench import report
from bench.functions import options as function_options
from bench.parts import NAMES, PARTS
from bench.results import MEASURES, SIDES
from bench.run import Run


def parse_options() -> tuple[argparse.Namespace, bool]:
    """Also says whether they ask for the whole of the usual run."""
    parser = argparse.ArgumentParser("python3 -m bench", description=__doc__)
    add = parser.add_argument
    add("rows", nargs="*", metavar="ROW", help=f"some of: {', '.join(NAMES)}")
    add("--side", choices=SIDES, help="only this side")
    add("--measure", choices=MEASURES, help="only this measure")
    add("--cpus", type=int, default=2, help="for wall time (default: 2)")
    add("--iommu", choices=["on", "off"], default="on", help="of the node")
    add("--replot", type=Path, metavar="RUN", help="show a saved run, and measure nothing")
    add("--publish", action="store_true", help="write a whole run's figures into the docs")
    function_options.add_to(parser)
    options = parser.parse_args()
    function_options.check(parser, options)
    if unknown := set(options.rows) - set(NAMES):
        parser.error(f"no such row: {', '.join(sorted(unknown))}. --help lists them")
    is_whole = vars(options) | {"publish": False} == vars(parser.parse_args([]))
    if options.publish and not (is_whole or options.replot):
        parser.error("--publish takes a whole run, so it goes with no option but --replot")
    return options, is_whole


def measure(options: argparse.Namespace, is_whole: bool) -> Path:
    with tempfile.TemporaryDirectory(prefix="bulkhead-bench-") as scratch:
        run, start = Run(options, Path(scratch)), time.monotonic()
        for part in PARTS:
            is_all = not options.rows or part.name in options.rows
            if names := [name for name in part.rows if is_all or name in options.rows]:
                print(f"{time.monotonic() - start:4.0f} s: {part.name}", file=sys.stderr)
                part.measure(run, names)
                run.results.save(run.folder)
    run.results.is_whole = is_whole
    run.results.save(run.folder)
    return run.folder


def main() -> None:
    options, is_whole = parse_options()
    found = report.load(options.replot or measure(options, is_whole))
    report.show(found)
    for fault in found.faults():
        print(f"error: {fault}", file=sys.stderr)
    if found.faults():
        sys.exit("Some rows failed; the reasons are above.")
    if options.publish:
        report.publish(found)


if __name__ == "__main__":
    main()
