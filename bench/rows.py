"""What is measured."""

from dataclasses import dataclass

EMPTY = ("/usr/bin/empty",)
PYTHON = ("/usr/bin/python3", "-c", "pass")

# A figure is nanoseconds, or the reason that there is none.
Figure = int | str
NOT_IMPLEMENTED = "not implemented"
FAILED = "failed"


@dataclass(frozen=True)
class Operation:
    """One of osbench's operations."""

    name: str


@dataclass(frozen=True)
class Life:
    """A compartment from the request to its last page freed, against a process or a container."""

    name: str
    command: tuple[str, ...]
    runs: int
    with_crun: bool = False


@dataclass(frozen=True)
class Boot:
    """From no virtual machine to the empty program finished. It has no count of instructions."""

    name: str
    runs: int


Row = Operation | Life | Boot

OPERATIONS = """getppid clock_gettime stat open_close read_4k create_10k_unlink signal mmap_touch_1m
    thread_create_join fork_wait fork_exec_wait pipe_round_trip tcp_round_trip"""

ROWS: list[Row] = [
    Boot("boot", runs=5),
    Life("empty_vs_process", EMPTY, runs=101),
    Life("empty_vs_crun", EMPTY, runs=21, with_crun=True),
    Life("python_vs_process", PYTHON, runs=11),
    Life("python_vs_crun", PYTHON, runs=11, with_crun=True),
    *map(Operation, OPERATIONS.split()),
]


def parse_figure(text: str) -> Figure:
    """Reads what osbench printed."""
    if text.isdigit():
        return int(text)
    return NOT_IMPLEMENTED if text == NOT_IMPLEMENTED else FAILED
