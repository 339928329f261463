"""Shows and saves the figures."""

import json
import os
import re
import subprocess
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from datetime import datetime, timezone
from pathlib import Path

from bench import OUTPUT, TIMEOUT
from bench.machine import CPU, MEMORY, QEMU, Machine
from bench.rows import Figure

# By side, then by row.
Figures = Mapping[str, Mapping[str, Figure | float]]

TIME_UNITS = [(10**9, "s"), (10**6, "ms"), (10**3, "µs")]


def show_time(nanoseconds: int) -> str:
    for size, unit in TIME_UNITS:
        if nanoseconds >= size:
            return f"{nanoseconds / size:.2f} {unit}"
    return f"{nanoseconds} ns"


def _show(figure: Figure | float | None, machine: Machine) -> str:
    if not isinstance(figure, int):
        return str(figure or "-")
    return f"{figure:,}" if machine.counts_instructions else show_time(figure)


def table(machine: Machine, rows: Sequence[str], figures: Figures) -> str:
    title = "Instructions" if machine.counts_instructions else "Wall time"
    lines = [(f"{title} ({machine.accel}, CPUs: {machine.cpus})", "Bulkhead", "Linux", "ratio")]
    for row in rows:
        ours, theirs = (figures.get(side, {}).get(row) for side in ("bulkhead", "linux"))
        ratio = f"{ours / theirs:.3f}" if isinstance(ours, int) and isinstance(theirs, int) else "-"
        lines.append((row, _show(ours, machine), _show(theirs, machine), ratio))
    return "".join("{:<28}{:>17}{:>17}{:>9}\n".format(*line) for line in lines)


def findings(values: Mapping[str, float]) -> str:
    return "".join(f"{name:<62}{value:>9.2f}\n" for name, value in values.items())


def surroundings() -> dict[str, object]:
    version = subprocess.check_output([QEMU, "--version"], text=True, timeout=TIMEOUT)
    host_cpu = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    return {
        "host": {"cpu": host_cpu[0], "cores": os.cpu_count(), "qemu": version.splitlines()[0]},
        "guest": {"cpu": CPU, "memory": MEMORY},
    }


def new_path(ending: str) -> Path:
    OUTPUT.mkdir(parents=True, exist_ok=True)
    return OUTPUT / f"{datetime.now(timezone.utc):%Y%m%dT%H%M%SZ}{ending}"


def save(machines: Mapping[str, Machine], results: Mapping[str, Figures]) -> Path:
    measured = {name: {"machine": asdict(machines[name]), **results[name]} for name in results}
    path = new_path(".json")
    path.write_text(json.dumps(surroundings() | measured, indent=2) + "\n")
    return path
