"""What is measured."""

from dataclasses import dataclass

EMPTY = ("/usr/bin/empty",)
PYTHON = ("/usr/bin/python3", "-c", "pass")
JOBS = "/jobs"

# A figure is nanoseconds, or the reason that there is none.
Figure = int | str
NOT_IMPLEMENTED = "not implemented"
FAILED = "failed"


@dataclass(frozen=True)
class Operation:
    """One of osbench's operations. With `guarded_` before its name, Bulkhead runs it as a user."""

    name: str

    @property
    def operation(self) -> str:
        return self.name.removeprefix("guarded_")

    @property
    def user(self) -> str:
        return "0" if self.name == self.operation else "1000"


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


Row = Operation | Life | Job | InARow | AtOnce | Command | Boot
WALL_TIME_ONLY = (AtOnce, Command, Boot)

OPERATIONS = """getppid clock_gettime stat open_close read_4k create_10k_unlink signal mmap_touch_1m
    thread_create_join fork_wait fork_exec_wait pipe_round_trip tcp_round_trip guarded_getppid"""

ROWS: list[Row] = [
    Boot("boot", runs=5),
    Life("empty_vs_process", EMPTY, runs=101),
    InARow("10000_vs_process", runs=10000, linux_runs=1000),
    Life("empty_vs_crun", EMPTY, runs=21, runtime="crun"),
    Life("empty_vs_runc", EMPTY, runs=5, runtime="runc"),
    Life("empty_vs_runsc", EMPTY, runs=3, runtime="runsc"),
    Command("command_vs_crun", runs=21),
    AtOnce("64_at_once_vs_crun", count=64),
    Life("python_vs_process", PYTHON, runs=11),
    Life("python_vs_crun", PYTHON, runs=11, runtime="crun"),
    *map(Operation, OPERATIONS.split()),
    Job("c_build_vs_crun", "c-build", runs=3),
    Job("ffmpeg_vs_crun", "ffmpeg", runs=3),
]


def parse_figure(text: str) -> Figure:
    """Reads what osbench printed."""
    if text.isdigit():
        return int(text)
    return NOT_IMPLEMENTED if text == NOT_IMPLEMENTED else FAILED
