"""How a node behaves with many tenants. These have no peer: each is held against an ideal."""

import os
import statistics
import subprocess
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from bench import TIMEOUT
from bench.bulkhead_side import BINARY, BulkheadSide
from bench.machine import Machine
from bench.results import Finding

CROWD = 2000
IDLE_SECONDS = 10
NEIGHBOURS = ["bench", "neighbours", "--helper"]


def _host_cpu_seconds(status: Any) -> float:
    """Of QEMU and the daemon together."""
    lines = (Path(f"/proc/{status[key]}/stat").read_text() for key in ("pid", "qemu_pid"))
    ticks = sum(int(field) for line in lines for field in line.rsplit(")")[-1].split()[11:13])
    return ticks / os.sysconf("SC_CLK_TCK")


def crowd(side: BulkheadSide, machine: Machine) -> list[Finding]:
    def life() -> float:
        return statistics.median(side.drive("in-a-row", 40) for _ in range(9))

    with side.started(machine):
        alone, free = life(), side.status()["memory_free"]
        with ThreadPoolExecutor(4) as pool:
            sleeper = ["run", "--rm", "-d", *NEIGHBOURS, "sleeper"]
            list(pool.map(lambda _: side.bulkhead(*sleeper), range(CROWD)))
        crowded, status = life(), side.status()
        assert status["compartments"] == CROWD
        each = (free - status["memory_free"]) / CROWD / 1024
        findings = [
            Finding(
                f"A life beside {CROWD:,} idle ones, over one alone", crowded / alone, most=1.2
            ),
            Finding("KiB for each idle one, with its reservation", each, most=512),
        ]
        if not machine.counts_instructions:
            before = _host_cpu_seconds(status)
            time.sleep(IDLE_SECONDS)
            used = 100 * (_host_cpu_seconds(status) - before) / IDLE_SECONDS
            findings.append(Finding("% of a host core for QEMU and the daemon then", used, most=1))
    return findings


@contextmanager
def _tenant(side: BulkheadSide, helper: str, *flags: str) -> Iterator[subprocess.Popen[bytes]]:
    command = [str(BINARY), "run", "--rm", "-i", *flags, *NEIGHBOURS, *helper.split()]
    pipe = subprocess.PIPE
    with subprocess.Popen(command, env=side.environment, stdin=pipe, stdout=pipe) as process:
        try:
            assert process.stdout
            assert process.stdout.readline() == b"ready\n"
            yield process
        finally:
            process.kill()


def _percent_of_a_cpu(
    side: BulkheadSide, machine: Machine, rivals: list[str], *flags: str
) -> float:
    milliseconds = 2000 if machine.counts_instructions else 10000
    with side.started(machine), ExitStack() as stack:
        measurer = stack.enter_context(_tenant(side, f"measure {milliseconds}", *flags))
        for rival in rivals:
            stack.enter_context(_tenant(side, rival))
        return int(measurer.communicate(timeout=TIMEOUT)[0]) / 10


def quota(side: BulkheadSide, machine: Machine) -> list[Finding]:
    percent = _percent_of_a_cpu(side, machine, [], "--cpus", "0.25")
    return [Finding("% of a CPU that a spinner gets with `--cpus 0.25`", percent, 23, 27)]


def fair_share(side: BulkheadSide, machine: Machine) -> list[Finding]:
    rivals = ["spinner 8", "memory_hog", "fork_bomb"]
    percent = _percent_of_a_cpu(side, machine, rivals) / min(1, machine.cpus / (len(rivals) + 1))
    return [Finding("% of its share that a spinner keeps beside three rivals", percent, least=90)]


EXPERIMENTS: dict[str, Callable[[BulkheadSide, Machine], list[Finding]]] = {
    "crowd": crowd,
    "quota": quota,
    "fair_share": fair_share,
}
