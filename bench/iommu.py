"""What the IOMMU costs. The node runs with it, and then without."""

from collections.abc import Collection
from dataclasses import replace

from bench import files, rows
from bench.network import on_bulkhead
from bench.network.loads import LOADS
from bench.results import BULKHEAD, WALL
from bench.run import Run
from bench.storage import run as storage

COMPARED = ["boot", "uplink_tcp_mib", "fio_read"]
ROWS = [f"iommu_{name}" for name in COMPARED]
SETTINGS = ["on", "off"]


def side_with(setting: str) -> str:
    return f"{BULKHEAD} --iommu {setting}"


def measure(run: Run, names: Collection[str]) -> None:
    wanted = [name for name, row in zip(COMPARED, ROWS, strict=True) if row in names]
    for setting in SETTINGS if WALL in run.machines and BULKHEAD in run.side_names else ():
        guest, side = replace(run.machines[WALL], iommu=setting), run.sides(files.root_tar).bulkhead
        taken = side.measure(guest, [row for row in rows.STARTS if row.name in wanted])
        taken |= on_bulkhead.measure(side, guest, [load for load in LOADS if load.name in wanted])
        taken |= storage.take(run.sides(storage.root_tar), guest, wanted, BULKHEAD)
        run.results.add(WALL, side_with(setting), taken)
