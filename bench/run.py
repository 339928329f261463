"""What the parts of one run share."""

import argparse
import os
import re
import subprocess
import tempfile
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, replace
from datetime import datetime, timezone
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

from bench import OUTPUT, TIMEOUT, machine
from bench.bulkhead_side import BulkheadSide
from bench.linux_side import LinuxSide
from bench.machine import Machine
from bench.results import LINUX, MEASURES, SIDES, Results
from bench.rows import Row
from bench.samples import Samples

T = TypeVar("T")
# Makes a tar in the folder that it is given.
Image = Callable[[Path], Path]


class Sides:
    """Images are large, so a side gets one only when a row needs that side."""

    def __init__(self, image: Image, scratch: Path) -> None:
        self.scratch = scratch
        self._tar = image(scratch)

    @cached_property
    def bulkhead(self) -> BulkheadSide:
        return BulkheadSide(self._tar, self.scratch)

    @cached_property
    def linux(self) -> LinuxSide:
        return LinuxSide(self._tar, self.scratch)

    def measure(self, side: str, guest: Machine, rows: Sequence[Row]) -> dict[str, Samples]:
        return (self.linux if side == LINUX else self.bulkhead).measure(guest, rows)


class Run:
    def __init__(self, options: argparse.Namespace, scratch: Path) -> None:
        self.options, self.scratch = options, scratch
        self.side_names = [options.side] if options.side else [*SIDES]
        self.machines = {
            measure: replace(machine.for_measure(measure, options.cpus), iommu=options.iommu)
            for measure in ([options.measure] if options.measure else MEASURES)
        }
        now = datetime.now(timezone.utc)
        self.results = Results(_surroundings(now, self.machines))
        self.folder = OUTPUT / f"{now:%Y%m%dT%H%M%SZ}"
        self.folder.mkdir(parents=True, exist_ok=True)
        self._sides: dict[Image, Sides] = {}

    def sides(self, image: Image) -> Sides:
        if image not in self._sides:
            self._sides[image] = Sides(image, Path(tempfile.mkdtemp(dir=self.scratch)))
        return self._sides[image]

    def on_each_side(self, guest: Machine, action: Callable[[str], T]) -> dict[str, T]:
        """They go at once if the host's speed cannot change what is measured."""
        at_once = guest.counts_instructions and not guest.waits_for_host
        with ThreadPoolExecutor(len(SIDES)) as pool:
            taken = (pool.map if at_once else map)(action, self.side_names)
            return dict(zip(self.side_names, taken, strict=True))

    def compare(
        self, measure: str, guest: Machine, take: Callable[[str], Mapping[str, Samples]]
    ) -> None:
        for side, taken in self.on_each_side(guest, take).items():
            self.results.add(measure, side, taken)
        self.results.save(self.folder)


def _surroundings(now: datetime, machines: Mapping[str, Machine]) -> dict[str, Any]:
    version = subprocess.check_output([machine.QEMU, "--version"], text=True, timeout=TIMEOUT)
    host_cpu = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    return {
        "date": f"{now:%Y-%m-%d}",
        "host": {"cpu": host_cpu[0], "cores": os.cpu_count(), "qemu": version.splitlines()[0]},
        "guest": {"cpu": machine.CPU, "memory": machine.MEMORY},
        **{measure: asdict(guest) for measure, guest in machines.items()},
    }
