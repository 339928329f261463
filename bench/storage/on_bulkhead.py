"""A compartment for each run, on one node."""

import subprocess
from collections.abc import Sequence
from pathlib import Path

from bench.bulkhead_side import BulkheadSide
from bench.machine import Machine
from bench.samples import Samples
from bench.storage.loads import DATA, DISK_SIZE, Load, Place

# Linux's disk has no limit, so this one is out of reach.
BANDWIDTH = "100GB/s"


def _samples(side: BulkheadSide, machine: Machine, load: Load, folder: Path) -> Samples:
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
        return load.samples(outputs)
    except subprocess.SubprocessError as error:
        side.give_up(load.name, error)
        return []


def measure(
    side: BulkheadSide, machine: Machine, loads: Sequence[Load], folder: Path
) -> dict[str, Samples]:
    with side.using(machine):
        return {load.name: _samples(side, machine, load, folder) for load in loads}
