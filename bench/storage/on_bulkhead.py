"""A compartment for each run, on one node."""

import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from bench.bulkhead_side import BulkheadSide
from bench.machine import Machine
from bench.rows import FAILED, Figure
from bench.storage.loads import DATA, DISK_SIZE, Load, Place

# Linux's disk has no limit, so this one is out of reach.
BANDWIDTH = "100GB/s"


def _figure(side: BulkheadSide, machine: Machine, load: Load, folder: Path) -> Figure:
    mount = []
    try:
        side.start(machine)
        if load.place is Place.VOLUME:
            terms = ["--size", DISK_SIZE, "--bandwidth", BANDWIDTH]
            side.bulkhead("volume", "create", *terms, load.name)
            mount = ["--volume", f"{load.name}:{DATA}"]
        elif load.place is Place.FOLDER:
            mount = ["--volume", f"{folder}:{DATA}"]
        run = ["run", "--rm", *mount, "bench", *load.command]
        outputs = [side.bulkhead(*run) for _ in range(load.containers)]
        if load.place is Place.VOLUME:
            side.bulkhead("volume", "rm", load.name)
        return load.figure(outputs)
    except (subprocess.CalledProcessError, subprocess.TimeoutExpired) as error:
        print(f"Bulkhead: {load.name}: {error}\n{error.output or ''}", file=sys.stderr)
        side.bulkhead("node", "stop")
        return FAILED


def measure(
    side: BulkheadSide, machine: Machine, loads: Sequence[Load], folder: Path
) -> dict[str, Figure]:
    with side.using(machine):
        return {load.name: _figure(side, machine, load, folder) for load in loads}
