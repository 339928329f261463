"""What is measured."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from bench.machine import Machine
from bench.samples import Samples, together

EMPTY = ("/usr/bin/empty",)
PYTHON = ("/usr/bin/python3", "-c", "pass")
JOBS = "/jobs"


@dataclass(frozen=True)
class Program:
    """A program that prints its own samples."""

    name: str
    command: tuple[str, ...]
    # Bulkhead runs it as a user, and Linux boots with `pti=on`.
    is_guarded: bool = False
    has_wall_time: bool = True


@dataclass(frozen=True)
class Pair:
    """Two compartments at once, on that many CPUs. Each is a sample."""

    work: str
    command: tuple[str, ...]
    cpus: int

    @property
    def name(self) -> str:
        return f"{self.work}_on_{self.cpus}"

    @property
    def cpu_list(self) -> str:
        return f"0-{self.cpus - 1}"


@dataclass(frozen=True)
class Life:
    """A compartment from the request to its last page freed, against a process or a container."""

    name: str
    command: tuple[str, ...]
    runs: int
    runtime: str | None = None


@dataclass(frozen=True)
class Job:
    """A job of `make conformance`, in that suite's image: a compartment's life, against crun."""

    name: str
    job: str
    runs: int

    @property
    def command(self) -> tuple[str, ...]:
        return (f"{JOBS}/{self.job}",)


@dataclass(frozen=True)
class InARow:
    """The mean of many lives, so that nothing can hide in a few slow ones."""

    name: str
    runs: int
    linux_runs: int


@dataclass(frozen=True)
class AtOnce:
    """From the first of many starts to the last end, against crun."""

    name: str
    count: int
    runs: int


@dataclass(frozen=True)
class Command:
    """The whole `bulkhead run`, against `crun run`. Only the node is emulated on our side."""

    name: str
    runs: int


@dataclass(frozen=True)
class Boot:
    """From no virtual machine to the empty program finished. It has no count of instructions."""

    name: str
    runs: int


Row = Program | Pair | Life | Job | InARow | AtOnce | Command | Boot


def suits(row: Row, guest: Machine) -> bool:
    if guest.counts_instructions:
        return not isinstance(row, (AtOnce, Command, Boot, Pair))
    if isinstance(row, Pair):
        return row.cpus <= guest.cpus
    return not isinstance(row, Program) or row.has_wall_time


def by_row(runs: Mapping[str, list[Samples]], rows: Sequence[Row]) -> dict[str, Samples]:
    """A row is run once for each time that it is listed."""
    listed = Counter(row.name for row in rows)
    return {name: together(runs[name], count) for name, count in listed.items()}


LIVES = [Life("empty_vs_process", EMPTY, runs=101), Life("python_vs_process", PYTHON, runs=5)]

STARTS: list[Row] = [
    Boot("boot", runs=5),
    InARow("10000_vs_process", runs=10000, linux_runs=1000),
    Life("empty_vs_crun", EMPTY, runs=21, runtime="crun"),
    Life("empty_vs_runc", EMPTY, runs=5, runtime="runc"),
    Life("empty_vs_runsc", EMPTY, runs=3, runtime="runsc"),
    Command("command_vs_crun", runs=21),
    AtOnce("64_at_once_vs_crun", count=64, runs=3),
    Life("python_vs_crun", PYTHON, runs=11, runtime="crun"),
    Job("c_build_vs_crun", "c-build", runs=3),
    Job("ffmpeg_vs_crun", "ffmpeg", runs=3),
]

OPERATIONS = """getppid clock_gettime stat open_close read_4k create_10k_unlink signal mmap_touch_1m
    thread_create_join fork_wait fork_exec_wait pipe_round_trip tcp_round_trip"""
OSBENCH = [Program(name, ("osbench", name)) for name in OPERATIONS.split()]
GUARDED = [Program(f"guarded_{row.name}", row.command, is_guarded=True) for row in OSBENCH]


def _sysbench(test: str, *options: str) -> Program:
    """It prints seconds, with four decimals."""
    nanoseconds = r"sed -n 's/ *total time: *\([0-9]*\)\.\([0-9]\{4\}\)s/\1\200000/p'"
    script = f"sysbench {test} --time=0 {' '.join(options)} run | {nanoseconds}"
    return Program(f"sysbench_{test}", ("sh", "-c", script), has_wall_time=False)


COMPUTING = [
    _sysbench("cpu", "--events=200"),
    _sysbench("memory", "--memory-block-size=1M", "--memory-total-size=512M"),
    Program("sieve", ("sieve", "3"), has_wall_time=False),
]

SIEVES = "sieves"
PAIRED = {
    SIEVES: ("sieve", "10"),
    "file_calls": ("osbench", "create_10k_unlink", "120"),
    "forks": ("osbench", "fork_exec_wait", "80"),
}
# Each is there several times, so that one CPU and two take turns.
PAIRS = [Pair(*each, cpus) for each in PAIRED.items() for _ in range(9) for cpus in (1, 2)]
