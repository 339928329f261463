"""Bulkhead, through its command, in a home of its own."""

import os
import re
import shlex
import statistics
import subprocess
import sys
import time
from collections.abc import Sequence
from pathlib import Path

from bench import TARGET, TIMEOUT
from bench.machine import MEMORY, QEMU, Machine
from bench.rows import EMPTY, FAILED, Boot, Figure, Life, Operation, Row, parse_figure

BINARY = os.environ.get("BULKHEAD_BINARY", TARGET / "release/bulkhead")


class BulkheadSide:
    def __init__(self, root_tar: Path, scratch: Path) -> None:
        self._qemu = scratch / "qemu"
        self._environment = os.environ | {
            "BULKHEAD_HOME": str(scratch / "home"),
            "BULKHEAD_QEMU": str(self._qemu),
        }
        self._bulkhead("import", str(root_tar), "bench")

    def measure(self, machine: Machine, rows: Sequence[Row]) -> dict[str, Figure]:
        # QEMU obeys the last -cpu that it is given.
        extra = shlex.join(machine.qemu_arguments())
        self._qemu.write_text(f'#!/bin/sh\nexec {shlex.quote(QEMU)} "$@" {extra}\n')
        self._qemu.chmod(0o755)
        try:
            return {row.name: self._figure(machine, row) for row in rows}
        finally:
            self._bulkhead("node", "stop")

    def _figure(self, machine: Machine, row: Row) -> Figure:
        try:
            if isinstance(row, Boot):
                return statistics.median_low(self._boot(machine) for _ in range(row.runs))
            self._start(machine)
            if isinstance(row, Operation):
                return parse_figure(self._bulkhead("run", "--rm", "bench", "osbench", row.name))
            return statistics.median_low(self._life(row) for _ in range(row.runs))
        except (subprocess.CalledProcessError, subprocess.TimeoutExpired) as error:
            print(f"Bulkhead: {row.name}: {error}\n{error.output or ''}", file=sys.stderr)
            self._bulkhead("node", "stop")
            return FAILED

    def _boot(self, machine: Machine) -> int:
        self._bulkhead("node", "stop")
        start = time.monotonic_ns()
        self._start(machine)
        self._bulkhead("run", "--rm", "bench", *EMPTY)
        return time.monotonic_ns() - start

    def _life(self, row: Life) -> int:
        report = self._bulkhead("run", "--rm", "--time", "bench", *row.command)
        return int(re.findall(r"life (\d+) ns", report)[0])

    def _start(self, machine: Machine) -> None:
        size = ["--cpus", str(machine.cpus), "--memory", MEMORY]
        self._bulkhead("node", "start", "--accel", machine.accel, *size)

    def _bulkhead(self, *arguments: str) -> str:
        return subprocess.check_output(
            [BINARY, *arguments],
            env=self._environment,
            stdin=subprocess.DEVNULL,
            stderr=subprocess.STDOUT,
            text=True,
            timeout=TIMEOUT,
        ).strip()
