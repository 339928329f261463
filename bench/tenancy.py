"""How a node behaves with many tenants. These have no peer: each is held against an ideal."""

import json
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

Findings = dict[str, float]

CROWD = 2000
IDLE_SECONDS = 10
NEIGHBOURS = ["bench", "neighbours", "--helper"]


def _status(side: BulkheadSide) -> Any:
    return json.loads(side.bulkhead("node", "status", "--format", "json"))


def _host_cpu_seconds(status: Any) -> float:
    """Of QEMU and the daemon together."""
    lines = (Path(f"/proc/{status[key]}/stat").read_text() for key in ("pid", "qemu_pid"))
    ticks = sum(int(field) for line in lines for field in line.rsplit(")")[-1].split()[11:13])
    return ticks / os.sysconf("SC_CLK_TCK")


def crowd(side: BulkheadSide, machine: Machine) -> Findings:
    def life() -> float:
        return statistics.median(side.drive("in-a-row", 40) for _ in range(9))

    alone, free = life(), _status(side)["memory_free"]
    with ThreadPoolExecutor(4) as pool:
        sleeper = ["run", "--rm", "-d", *NEIGHBOURS, "sleeper"]
        list(pool.map(lambda _: side.bulkhead(*sleeper), range(CROWD)))
    crowded, status = life(), _status(side)
    assert status["compartments"] == CROWD
    findings = {
        f"a life beside {CROWD} idle ones, over one alone": crowded / alone,
        "KiB for each idle compartment": (free - status["memory_free"]) / CROWD / 1024,
    }
    if not machine.counts_instructions:
        before = _host_cpu_seconds(status)
        time.sleep(IDLE_SECONDS)
        used = _host_cpu_seconds(status) - before
        findings["% of a host core for the idle node"] = 100 * used / IDLE_SECONDS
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
    with ExitStack() as stack:
        measurer = stack.enter_context(_tenant(side, f"measure {milliseconds}", *flags))
        for rival in rivals:
            stack.enter_context(_tenant(side, rival))
        return int(measurer.communicate(timeout=TIMEOUT)[0]) / 10


def quota(side: BulkheadSide, machine: Machine) -> Findings:
    return {"% of a CPU with --cpus 0.25": _percent_of_a_cpu(side, machine, [], "--cpus", "0.25")}


def fair_share(side: BulkheadSide, machine: Machine) -> Findings:
    rivals = ["spinner 8", "memory_hog", "fork_bomb"]
    share = min(1, machine.cpus / (len(rivals) + 1))
    return {"% of its share beside three rivals": _percent_of_a_cpu(side, machine, rivals) / share}


EXPERIMENTS: dict[str, Callable[[BulkheadSide, Machine], Findings]] = {
    "crowd": crowd,
    "quota": quota,
    "fair_share": fair_share,
}


def measure(side: BulkheadSide, machine: Machine, names: list[str]) -> Findings:
    findings: Findings = {}
    for name in names:
        with side.using(machine):
            side.start(machine)
            findings |= EXPERIMENTS[name](side, machine)
    return findings
