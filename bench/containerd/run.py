"""Runs containerd's rows. runc runs on the host itself here."""

import os
import sys
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager

from bench import TIMEOUT
from bench.containerd import pods, starts
from bench.machine import MEMORY, Machine
from bench.results import WALL
from bench.run import Run
from support import containerd, pod_images
from support.node import Bulkhead
from support.spare_host import SpareHost, spare_host

CTR_RUN, POD_MEMORY = ROWS = ("ctr_run_vs_runc", "pod_memory")
HANDLERS = {"bulkhead": "bulkhead", "linux": "runc"}


@contextmanager
def _host(machine: Machine, sides: Sequence[str]) -> Iterator[tuple[SpareHost, Bulkhead | None]]:
    images = {pod_images.BUSYBOX: pod_images.busybox()}
    flags = ["--cpus", str(machine.cpus), "--memory", MEMORY, "--accel", machine.accel]
    with spare_host(TIMEOUT) as host:
        node = containerd.start_node(host, flags) if "bulkhead" in sides else None
        containerd.serve_images(host, images)
        containerd.start_containerd(host)
        yield host, node


def pod_row(part: str) -> str:
    """Its one sample is of KiB."""
    return f"{POD_MEMORY}: {part}"


def measure(run: Run, names: Collection[str]) -> None:
    if WALL not in run.machines:
        return
    if os.geteuid() != 0:
        print("containerd's rows need root.", file=sys.stderr)
        run.results.faults += ["containerd's rows did not run"] if run.options.rows else []
        return
    machine, sides = run.machines[WALL], run.side_names
    if CTR_RUN in names:
        with _host(machine, sides) as (host, _):
            times = starts.ctr_run(host, [HANDLERS[side] for side in sides])
        for side in sides:
            run.results.add(WALL, side, {CTR_RUN: times[HANDLERS[side]]})
    for side in sides if POD_MEMORY in names else ():
        with _host(machine, [side]) as (host, node):
            memory = pods.further_pod(host, HANDLERS[side], node)
        run.results.add(WALL, side, {pod_row(part): [size] for part, size in memory.items()})
