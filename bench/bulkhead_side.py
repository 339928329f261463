"""Bulkhead, through its command, in a home of its own."""

import json
import os
import re
import shlex
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from bench import TARGET, TIMEOUT, files
from bench.machine import MEMORY, QEMU, Machine
from bench.rows import EMPTY, AtOnce, Boot, Command, InARow, Job, Life, Pair, Program, Row, by_row
from bench.samples import Samples, parse

BINARY = os.environ.get("BULKHEAD_BINARY", TARGET / "release/bulkhead")
DRIVER = TARGET / "release/bench-driver"


class Usage(NamedTuple):
    life: int
    peak_memory: int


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

    @contextmanager
    def started(self, machine: Machine) -> Iterator[None]:
        with self.using(machine):
            self.start(machine)
            yield

    def measure(self, machine: Machine, rows: Sequence[Row]) -> dict[str, Samples]:
        jobs = [row for row in rows if isinstance(row, Job)]
        if jobs and "jobs" not in self.bulkhead("images"):
            self.bulkhead("import", str(files.jobs_tar(self.scratch)), "jobs")
        taken = self._measure(machine, [row for row in rows if row not in jobs])
        # A clock that has leapt ahead is set back, and then `make` finds files from the future.
        return taken | self._measure(replace(machine, waits_for_host=True), jobs)

    def _measure(self, machine: Machine, rows: Sequence[Row]) -> dict[str, Samples]:
        taken: dict[str, list[Samples]] = {row.name: [] for row in rows}
        with self.using(machine):
            for row in rows:
                try:
                    self.start(machine)
                    taken[row.name].append(self._samples(machine, row))
                except subprocess.SubprocessError as error:
                    self.give_up(row.name, error)
        return by_row(taken, rows)

    def give_up(self, row: str, error: subprocess.SubprocessError) -> None:
        print(f"Bulkhead: {row}: {error}\n{getattr(error, 'output', None) or ''}", file=sys.stderr)
        self.bulkhead("node", "stop")

    def _samples(self, machine: Machine, row: Row) -> Samples:
        match row:
            case Boot():
                return [self._boot(machine) for _ in range(row.runs)]
            case Program():
                user = "1000" if row.is_guarded else "0"
                return parse(self.bulkhead("run", "--rm", "--user", user, "bench", *row.command))
            case Pair():
                run = ["--cpuset-cpus", row.cpu_list, "bench", *row.command]
                with ThreadPoolExecutor(2) as pool:
                    return list(pool.map(lambda _: self.usage(*run).life, range(2)))
            case Life() | Job():
                image = "jobs" if isinstance(row, Job) else "bench"
                return [self.usage(image, *row.command).life for _ in range(machine.runs(row.runs))]
            case InARow():
                return [self.drive("in-a-row", row.runs)]
            case AtOnce():
                return [self.drive("at-once", row.count) for _ in range(row.runs)]
            case Command():
                return [self._whole_run() for _ in range(row.runs)]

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

    def usage(self, *arguments: str) -> Usage:
        report = self.bulkhead("run", "--rm", "--time", *arguments)
        return Usage(*map(int, re.findall(r"life (\d+) ns.* peak memory (\d+)", report)[0]))

    def status(self) -> Any:
        return json.loads(self.bulkhead("node", "status", "--format", "json"))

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
