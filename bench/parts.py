"""The parts of the benchmark, in the order in which they run."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from functools import partial

from bench import files, growth, iommu, rows, tenancy
from bench.bulkhead_side import BulkheadSide
from bench.containerd import run as containerd
from bench.functions import run as functions
from bench.functions import workloads
from bench.machine import Machine
from bench.network import experiments
from bench.network import run as network
from bench.results import BULKHEAD, Finding
from bench.run import Image, Run
from bench.storage import run as storage

# The host's speed drifts, so the sides take turns at the rows that are close or quick.
TURNS = 3

Experiment = Callable[[BulkheadSide, Machine], list[Finding]]


@dataclass(frozen=True)
class Part:
    # It stands for all of the part's rows.
    name: str
    rows: Sequence[str]
    measure: Callable[[Run, Collection[str]], None]


def _compare(
    run: Run, names: Collection[str], listed: Sequence[rows.Row], turns: int, image: Image
) -> None:
    sides = run.sides(image)
    if any(isinstance(row, rows.Job) and row.name in names for row in listed):
        files.jobs_tar(sides.scratch)
    for measure, guest in run.machines.items():
        wanted = [row for row in listed if row.name in names and rows.suits(row, guest)]
        take = partial(sides.measure, guest=guest, rows=wanted)
        for _ in range(0 if not wanted else 1 if guest.counts_instructions else turns):
            run.compare(measure, guest, take)


def _compared(
    name: str, listed: Sequence[rows.Row], turns: int = 1, image: Image = files.root_tar
) -> Part:
    measure = partial(_compare, listed=listed, turns=turns, image=image)
    return Part(name, [*dict.fromkeys(row.name for row in listed)], measure)


def _experiments(name: str, by_name: dict[str, Experiment]) -> Part:
    def measure(run: Run, names: Collection[str]) -> None:
        for measure, guest in run.machines.items():
            for each in names if BULKHEAD in run.side_names else ():
                found = by_name[each](run.sides(files.root_tar).bulkhead, guest)
                run.results.findings.setdefault(measure, {})[each] = found

    return Part(name, [*by_name], measure)


PARTS = [
    _compared("lives", rows.LIVES, TURNS + 2),
    _compared("starts", rows.STARTS),
    _compared("osbench", rows.OSBENCH, TURNS),
    _compared("guarded", rows.GUARDED, TURNS),
    _compared("computing", rows.COMPUTING, image=files.computing_tar),
    _compared("pairs", rows.PAIRS),
    Part("growth", growth.ROWS, growth.measure),
    _experiments("tenants", tenancy.EXPERIMENTS),
    Part("network", network.ROWS, network.measure),
    _experiments("network_limits", experiments.EXPERIMENTS),
    Part("storage", storage.ROWS, storage.measure),
    Part("iommu", iommu.ROWS, iommu.measure),
    Part("containerd", containerd.ROWS, containerd.measure),
    Part("functions", workloads.ROWS, functions.measure),
]
NAMES = [name for part in PARTS for name in (part.name, *part.rows)]
