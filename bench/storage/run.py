"""Runs the storage rows. Both sides keep their disks and their host folders in one folder."""

import shutil
import tarfile
import tempfile
from collections.abc import Collection
from functools import partial
from pathlib import Path

from bench import CHECKOUT, SOURCES, files
from bench.machine import Machine
from bench.results import LINUX
from bench.run import Run, Sides
from bench.samples import Samples
from bench.storage import on_bulkhead, on_linux
from bench.storage.loads import LOADS

ROWS = [load.name for load in LOADS]
PROJECT = CHECKOUT / "conformance/programs/jobs/squeeze"


def root_tar(scratch: Path) -> Path:
    path = shutil.copyfile(files.path_from(SOURCES / "storage/image"), scratch / "root.tar")
    with tarfile.open(path, "a") as archive:
        files.add_linux_parts(archive)
    return path


def take(sides: Sides, guest: Machine, names: Collection[str], side: str) -> dict[str, Samples]:
    loads = [load for load in LOADS if load.name in names]
    loads = [load for load in loads if load.counts_instructions or not guest.counts_instructions]
    if not loads:
        return {}
    folder = Path(tempfile.mkdtemp(dir=sides.scratch))
    shutil.copytree(PROJECT, folder, dirs_exist_ok=True)
    if side == LINUX:
        return on_linux.measure(sides.linux, guest, loads, folder)
    return on_bulkhead.measure(sides.bulkhead, guest, loads, folder)


def measure(run: Run, names: Collection[str]) -> None:
    for measure, guest in run.machines.items():
        run.compare(measure, guest, partial(take, run.sides(root_tar), guest, names))
