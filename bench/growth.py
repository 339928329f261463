"""How time and memory grow with the work: at its usual size, and at ten times that."""

import io
import os
import random
import subprocess
import tarfile
import time
from collections import defaultdict
from collections.abc import Collection
from pathlib import Path

from bench import files
from bench.bulkhead_side import BINARY, BulkheadSide
from bench.machine import Machine
from bench.results import BULKHEAD
from bench.run import Run
from bench.samples import Samples

FACTOR = 10
RUNS = 5
IMAGE_FILE_SIZE = 64 << 10
IMAGE, IMPORT = "image", "import"
USUAL = {"files": 5000, "mappings": 4000, "threads": 200, "processes": 100, "descriptors": 1000}
# These two count an image's files. One reads them all, and the other is `bulkhead import`.
USUAL |= {IMAGE: 1000, IMPORT: 1000}
ROWS = [f"growth_{kind}" for kind in USUAL]
TIME, MEMORY = "time", "memory"


def key(kind: str, count: int, cost: str) -> str:
    return f"growth_{kind}, {count}, {cost}"


def counts(kind: str) -> tuple[int, int, int]:
    """The first shows what is spent on no work at all."""
    return 0, USUAL[kind], FACTOR * USUAL[kind]


def _image_tar(scratch: Path, count: int) -> Path:
    path = scratch / f"files-{count}.tar"
    if not path.exists():
        with tarfile.open(path, "w") as archive:
            archive.add(scratch / "growth", "usr/bin/growth")
            for number in range(count):
                entry = tarfile.TarInfo(f"files/{number}")
                entry.size = IMAGE_FILE_SIZE
                archive.addfile(entry, io.BytesIO(random.Random(number).randbytes(entry.size)))
    return path


def _import(side: BulkheadSide, count: int) -> tuple[int, int]:
    """Its time, and the command's peak of resident memory."""
    command = [str(BINARY), "import", str(_image_tar(side.scratch, count)), f"grown-{count}"]
    start = time.monotonic_ns()
    with subprocess.Popen(command, env=side.environment, stdout=subprocess.DEVNULL) as process:
        peak = 0
        # What `wait` reports would include the memory of this process, from before the exec.
        while os.waitid(os.P_PID, process.pid, os.WEXITED | os.WNOHANG | os.WNOWAIT) is None:
            status = Path(f"/proc/{process.pid}/status").read_text().partition("VmHWM:")[2]
            peak = 1024 * int(status.split()[0]) if status else peak
            time.sleep(0.001)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, command)
    return time.monotonic_ns() - start, peak


def _cost(side: BulkheadSide, kind: str, count: int) -> tuple[int, int]:
    if kind != IMPORT:
        return side.usage(
            f"grown-{count}" if kind == IMAGE else "bench", "growth", kind, str(count)
        )
    cost = _import(side, count)
    side.bulkhead("rmi", f"grown-{count}")
    return cost


def _grow(side: BulkheadSide, guest: Machine, kind: str) -> dict[str, Samples]:
    taken = defaultdict(list)
    images = counts(kind) if kind == IMAGE else ()
    try:
        side.start(guest)
        for count in images:
            _import(side, count)
        for turn in range(1 + (1 if guest.counts_instructions else RUNS)):
            for count in counts(kind):
                duration, peak = _cost(side, kind, count)
                # The first has the host back the node's memory, and fills the emulator's caches.
                if turn:
                    taken[key(kind, count, TIME)].append(duration)
                    taken[key(kind, count, MEMORY)].append(peak)
        for count in images:
            side.bulkhead("rmi", f"grown-{count}")
    except subprocess.SubprocessError as error:
        side.give_up(f"growth_{kind}", error)
        return {f"growth_{kind}": []}
    return taken


def measure(run: Run, names: Collection[str]) -> None:
    for measure, guest in run.machines.items() if BULKHEAD in run.side_names else ():
        side = run.sides(files.root_tar).bulkhead
        with side.using(guest):
            for kind, row in zip(USUAL, ROWS, strict=True):
                if row in names and not (kind == IMPORT and guest.counts_instructions):
                    run.results.add(measure, BULKHEAD, _grow(side, guest, kind))
