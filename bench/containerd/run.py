"""Runs containerd's rows, and shows what they found."""

import os
import sys
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager

from bench import TIMEOUT, report
from bench.containerd import pods, starts
from bench.machine import MEMORY, Machine
from support import containerd, pod_images
from support.node import Bulkhead
from support.spare_host import SpareHost, spare_host

ALL, CTR_RUN, POD_MEMORY = "containerd", "ctr_run_vs_runc", "pod_memory"
NAMES = [ALL, CTR_RUN, POD_MEMORY]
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


def _memory_table(figures: Mapping[str, Mapping[str, int]]) -> str:
    lines: list[tuple[str, ...]] = [("KiB for each further pod", "Bulkhead", "runc")]
    for part in dict.fromkeys(part for each in figures.values() for part in each):
        ours, theirs = (figures.get(side, {}).get(part) for side in HANDLERS)
        lines.append((part, *("-" if n is None else f"{n:,}" for n in (ours, theirs))))
    return "".join("{:<37}{:>8}{:>17}\n".format(*line) for line in lines)


def run(rows: Collection[str], sides: Sequence[str], machines: Mapping[str, Machine]) -> bool:
    """Returns whether the rows that were asked for by name could run."""
    if "wall" not in machines:
        print("containerd's rows have no count of instructions.", file=sys.stderr)
        return True
    if os.geteuid() != 0:
        print("containerd's rows need root.", file=sys.stderr)
        return not rows
    chosen = NAMES if not rows or ALL in rows else rows
    machine = machines["wall"]
    figures: dict[str, dict[str, int]] = {side: {} for side in sides}
    print(f"Measuring under containerd on {' and '.join(sides)}...", file=sys.stderr)

    if CTR_RUN in chosen:
        with _host(machine, sides) as (host, _):
            times = starts.ctr_run(host, [HANDLERS[side] for side in sides])
        for side in sides:
            figures[side][CTR_RUN] = times[HANDLERS[side]]
        print(report.table(machine, [CTR_RUN], figures))
    if POD_MEMORY in chosen:
        memory = {}
        for side in sides:
            with _host(machine, [side]) as (host, node):
                memory[side] = pods.further_pod(host, HANDLERS[side], node)
            figures[side] |= {f"KiB for a pod: {part}": n for part, n in memory[side].items()}
        print(_memory_table(memory))

    emulated = ", and the node is emulated" if machine.accel == "tcg" else ""
    print(f"Here runc runs on the host itself, not in QEMU{emulated}.", end=" ")
    print(f"Saved {report.save(machines, {'wall': figures})}", flush=True)
    return True
