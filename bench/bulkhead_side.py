"""Bulkhead, through its command, in a home of its own."""

import os
import re
import shlex
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from bench import TARGET, TIMEOUT, files
from bench.machine import MEMORY, QEMU, Machine
from bench.rows import (
    EMPTY,
    FAILED,
    AtOnce,
    Boot,
    Command,
    Figure,
    InARow,
    Job,
    Life,
    Operation,
    Row,
    parse_figure,
)

BINARY = os.environ.get("BULKHEAD_BINARY", TARGET / "release/bulkhead")
DRIVER = TARGET / "release/bench-driver"


class BulkheadSide:
    def __init__(self, root_tar: Path, scratch: Path) -> None:
        self.scratch = scratch
        self._qemu = scratch / "qemu"
        self.environment = os.environ | {
            "BULKHEAD_HOME": str(scratch / "home"),
            "BULKHEAD_QEMU": str(self._qemu),
        }
        self.bulkhead("import", str(root_tar), "bench")

    @contextmanager
    def using(self, machine: Machine, *hardware: str) -> Iterator[None]:
        # QEMU obeys the last -cpu that it is given.
        extra = shlex.join([*machine.qemu_arguments(), *hardware])
        self._qemu.write_text(f'#!/bin/sh\nexec {shlex.quote(QEMU)} "$@" {extra}\n')
        self._qemu.chmod(0o755)
        try:
            yield
        finally:
            self.bulkhead("node", "stop")

    def measure(self, machine: Machine, rows: Sequence[Row]) -> dict[str, Figure]:
        if any(isinstance(row, Job) for row in rows):
            self.bulkhead("import", str(files.jobs_tar(self.scratch)), "jobs")
        with self.using(machine):
            return {row.name: self._figure(machine, row) for row in rows}

    def _figure(self, machine: Machine, row: Row) -> Figure:
        try:
            self.start(machine)
            match row:
                case Boot():
                    return statistics.median_low(self._boot(machine) for _ in range(row.runs))
                case Operation():
                    command = ["--user", row.user, "bench", "osbench", row.operation]
                    return parse_figure(self.bulkhead("run", "--rm", *command))
                case Life():
                    return statistics.median_low(self._life("bench", row) for _ in range(row.runs))
                case Job():
                    return statistics.median_low(self._life("jobs", row) for _ in range(row.runs))
                case InARow():
                    return self.drive("in-a-row", row.runs)
                case AtOnce():
                    return statistics.median_low(self.drive("at-once", row.count) for _ in range(5))
                case Command():
                    return statistics.median_low(self._whole_run() for _ in range(row.runs))
        except (subprocess.CalledProcessError, subprocess.TimeoutExpired) as error:
            print(f"Bulkhead: {row.name}: {error}\n{error.output or ''}", file=sys.stderr)
            self.bulkhead("node", "stop")
            return FAILED

    def _boot(self, machine: Machine) -> int:
        self.bulkhead("node", "stop")
        start = time.monotonic_ns()
        self.start(machine)
        self.bulkhead("run", "--rm", "bench", *EMPTY)
        return time.monotonic_ns() - start

    def _whole_run(self) -> int:
        start = time.monotonic_ns()
        self.bulkhead("run", "--rm", "bench", *EMPTY)
        return time.monotonic_ns() - start

    def _life(self, image: str, row: Life | Job) -> int:
        report = self.bulkhead("run", "--rm", "--time", image, *row.command)
        return int(re.findall(r"life (\d+) ns", report)[0])

    def start(self, machine: Machine) -> None:
        size = ["--cpus", str(machine.cpus), "--memory", MEMORY]
        self.bulkhead("node", "start", "--accel", machine.accel, "--iommu", machine.iommu, *size)

    def drive(self, how: str, count: int) -> int:
        return int(self._output(DRIVER, how, str(count), "bench", *EMPTY))

    def bulkhead(self, *arguments: str) -> str:
        return self._output(BINARY, *arguments)

    def _output(self, *command: str | Path) -> str:
        return subprocess.check_output(
            command,
            env=self.environment,
            stdin=subprocess.DEVNULL,
            stderr=subprocess.STDOUT,
            text=True,
            timeout=TIMEOUT,
        ).strip()
