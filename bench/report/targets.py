"""What the rows are meant to achieve. A target that is not met does not fail a run."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from bench import growth, rows
from bench.markdown import show_ratio, table
from bench.network.loads import LOADS
from bench.report import derived
from bench.results import BULKHEAD, INSTRUCTIONS, MEASURES, WALL, Results
from bench.samples import ratio

# Takes a measure, and gives a figure for each row that the target covers.
Find = Callable[[Results, str], Mapping[str, float | None]]


@dataclass(frozen=True)
class Target:
    claim: str
    find: Find
    bound: float
    measures: tuple[str, ...] = MEASURES
    is_floor: bool = False


def _ratios(*names: str) -> Find:
    return lambda results, measure: {name: results.ratio(measure, name) for name in names}


def _osbench_mean(results: Results, measure: str) -> dict[str, float | None]:
    return {"osbench": derived.mean(results, rows.OSBENCH, measure)}


def _speed_ups(results: Results, _: str) -> dict[str, float | None]:
    return {work: ratio(*derived.pair_times(results, BULKHEAD, work)) for work in rows.PAIRED}


def _growth(cost: str) -> Find:
    def find(results: Results, measure: str) -> dict[str, float | None]:
        kinds = [it for it in growth.USUAL if measure == WALL or it != growth.IMPORT]
        return {kind: derived.growth_of(results, kind, measure, cost) for kind in kinds}

    return find


NETWORK = [load.name for load in LOADS]
STREAMS = [name for name in NETWORK if "tcp_mib" in name or "udp_datagram" in name]
FIO = [f"fio_{pattern}" for pattern in ("read", "write", "randread", "randwrite")]
JOBS = ["c_build_vs_crun", "python_vs_crun", "ffmpeg_vs_crun"]
COMPUTING = [row.name for row in rows.COMPUTING]
# A tree is deeper at ten times the size, and a table that doubles may be emptier.
MOST_GROWTH = 1.1 * growth.FACTOR

TARGETS = [
    Target("osbench, by geometric mean", _osbench_mean, 0.5),
    Target("Each row of osbench", _ratios(*(row.name for row in rows.OSBENCH)), 1),
    Target("A compartment's life, against a process's", _ratios("empty_vs_process"), 0.5),
    Target("The same over 10,000 in a row", _ratios("10000_vs_process"), 0.5),
    Target("Computing", _ratios(*COMPUTING), 1.02, (INSTRUCTIONS,)),
    Target("The speed-up on two CPUs", _speed_ups, 1.8, (WALL,), is_floor=True),
    Target("Growth of time, for ten times the work", _growth(growth.TIME), MOST_GROWTH),
    Target("Growth of memory", _growth(growth.MEMORY), MOST_GROWTH, (WALL,)),
    Target("Boot", _ratios("boot"), 1 / 10, (WALL,)),
    Target("The whole command, against crun", _ratios("command_vs_crun"), 1 / 15, (WALL,)),
    Target("64 starts at once, against crun", _ratios("64_at_once_vs_crun"), 1 / 20, (WALL,)),
    Target("A C build, Python's start and ffmpeg, against crun", _ratios(*JOBS), 1),
    Target("Each row of the network", _ratios(*NETWORK), 1, (INSTRUCTIONS,)),
    Target("The network's throughput", _ratios(*STREAMS), 1, (WALL,)),
    Target("The writable layer, against overlayfs", _ratios("fs_mark"), 0.5),
    Target("A volume, against ext4", _ratios(*FIO), 1 / 0.9, (WALL,)),
    Target("A host folder, against virtiofs", _ratios("c_build_in_folder"), 1, (WALL,)),
]


def _line(target: Target, results: Results) -> list[str]:
    cells, is_met, is_whole = [], True, True
    for measure in MEASURES:
        found = target.find(results, measure) if measure in target.measures else {}
        known = {name: value for name, value in found.items() if value is not None}
        is_whole &= len(known) == len(found)
        if not known:
            cells.append("")
            continue
        worst = (min if target.is_floor else max)(known, key=known.__getitem__)
        is_met &= known[worst] >= target.bound if target.is_floor else known[worst] <= target.bound
        cells.append(show_ratio(known[worst]) + (f" (`{worst}`)" if len(found) > 1 else ""))
    bound = f"at {'least' if target.is_floor else 'most'} {target.bound:.3g}"
    verdict = "**short**" if not is_met else "met" if is_whole else "met where measured"
    return [target.claim, bound, *cells, verdict if any(cells) else ""]


def verdicts(results: Results) -> str:
    heading = ["Figure", "Target", "Wall time, at worst", "Instructions, at worst", "Verdict"]
    return table([heading, *(_line(target, results) for target in TARGETS)], text_columns=2)
