"""A runc container on overlayfs for each run, all in one boot."""

import os
import subprocess
import sys
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from pathlib import Path

from bench import SOURCES, TIMEOUT, runc
from bench.linux_side import FINISHED, LinuxSide
from bench.machine import Machine
from bench.samples import Samples
from bench.storage import virtiofs
from bench.storage.loads import DATA, DISK_SIZE, Load, Place

BOUND = {Place.VOLUME: "/run/disk/volume", Place.FOLDER: "/run/folder"}
STARTING, ENDED = "starting ", "ended with "


def _new_disk(scratch: Path) -> list[str]:
    """Initialised in full, or Linux would do that while it is measured."""
    path = scratch / "disk.img"
    path.unlink(missing_ok=True)
    make = ["mke2fs", "-q", "-t", "ext4", "-E", "lazy_itable_init=0,lazy_journal_init=0"]
    subprocess.check_output([*make, str(path), DISK_SIZE], timeout=TIMEOUT)
    return ["-drive", f"file={path.name},format=raw,if=virtio,cache=writeback"]


def _steps(load: Load) -> list[str]:
    mounts: list[dict[str, object]] = [{"destination": "/tmp", "type": "tmpfs", "source": "tmpfs"}]
    if source := BOUND.get(load.place):
        mounts.append({"destination": DATA, "type": "bind", "source": source, "options": ["bind"]})
    container = runc.contain("bench", load.command, "/run/root", mounts)
    steps = [f"echo {STARTING}{load.name}; with_layer {container}"] * load.containers
    if load.place is Place.FOLDER:
        return [f"if {virtiofs.MOUNT}; then", *steps, "umount /run/folder; fi"]
    return steps


def _outputs(lines: Iterable[str]) -> dict[str, list[str]]:
    """By load, of the containers that ended well. All else is shown."""
    outputs = defaultdict(list)
    name = None
    said: list[str] = []
    for line in lines:
        if line.startswith(STARTING):
            name, said = line.removeprefix(STARTING), []
        elif name and line == f"{ENDED}0":
            outputs[name].append("\n".join(said))
            name = None
        elif name and line.startswith(ENDED):
            print(f"Linux: {name} {line}", *said, sep="\n", file=sys.stderr)
            name = None
        elif name:
            said.append(line)
        elif line != FINISHED:
            print(f"Linux: {line}", file=sys.stderr)
    if name:
        print(f"Linux: {name} did not end", *said, sep="\n", file=sys.stderr)
    return outputs


def measure(
    side: LinuxSide, machine: Machine, loads: Sequence[Load], folder: Path
) -> dict[str, Samples]:
    script = [
        (SOURCES / name).read_text() for name in ("linux-prelude.sh", "storage/linux-mounts.sh")
    ]
    script += [step for load in loads for step in _steps(load)]
    side.set_script("\n".join([*script, "true"]))
    devices = _new_disk(side.scratch)
    # The host would otherwise write the new disks out during the first rows.
    os.sync()
    with ExitStack() as cleanup:
        if any(load.place is Place.FOLDER for load in loads):
            devices += cleanup.enter_context(virtiofs.serving(folder, side.scratch))
        outputs = _outputs(side.console(machine, devices=devices))
    return {load.name: load.samples(outputs.get(load.name, [])) for load in loads}
