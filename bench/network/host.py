"""The host's part, which is the same for both sides: ports, clients, and QEMU's own count."""

import os
import random
import socket
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path

from bench import TIMEOUT
from bench.machine import Machine
from bench.monitor import monitor_at
from bench.network.loads import NGINX, REDIS, RUNS, UDP_PORTS, Load
from bench.samples import Samples, together

LOOPBACK = "127.0.0.1"


def published(port: int) -> list[str]:
    udp = [f"{port + offset}:{port + offset}/udp" for offset in range(UDP_PORTS)]
    return [*udp, *(f"{port + offset}:{port + offset}" for offset in (0, NGINX, REDIS))]


def free_ports() -> int:
    """The first of enough in a row, below those that the host hands out by itself."""
    while True:
        first = random.randrange(20000, 30000)
        try:
            with ExitStack() as stack:
                for port in range(first, first + REDIS + 1):
                    for kind in (socket.SOCK_STREAM, socket.SOCK_DGRAM):
                        stack.enter_context(socket.socket(type=kind)).bind((LOOPBACK, port))
        except OSError:
            continue
        return first


def await_servers(port: int) -> None:
    """Redis is the last to start."""
    deadline = time.monotonic() + 120
    while time.monotonic() < deadline:
        try:
            with socket.create_connection((LOOPBACK, port + REDIS), timeout=10) as redis:
                redis.sendall(b"PING\r\n")
                if redis.recv(16) == b"+PONG\r\n":
                    return
        except OSError:
            pass
        time.sleep(0.2)
    raise TimeoutError("the servers did not start")


def monitor_arguments(scratch: Path) -> list[str]:
    return ["-qmp", f"unix:{scratch / 'monitor'},server=on,wait=off"]


def _instructions(scratch: Path) -> int:
    """All that the guest has run. Its own clock will not do, since that goes on while it idles."""
    with monitor_at(scratch / "monitor") as monitor:
        return int(monitor.ask("query-replay")["icount"])


def measure(load: Load, port: int, machine: Machine, scratch: Path, runs: int = RUNS) -> Samples:
    def once() -> Samples:
        before = _instructions(scratch) if machine.counts_instructions else None
        client = subprocess.run(
            load.command(LOOPBACK, port, machine),
            env=os.environ | {"PATH": f"{scratch}:{os.environ['PATH']}"},
            stdout=subprocess.PIPE,
            text=True,
            timeout=TIMEOUT,
        )
        return read(
            load, client.stdout, None if before is None else _instructions(scratch) - before
        )

    return together((once() for _ in range(machine.runs(runs))), machine.runs(runs))


def read(load: Load, output: str, instructions: int | None = None) -> Samples:
    if (cost := load.cost(output, instructions)) is None:
        print(f"{load.name}: {output}", file=sys.stderr)
    return [] if cost is None else [cost]
