"""Two compartments on a named network."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial

from bench.bulkhead_side import BulkheadSide
from bench.machine import Machine
from bench.network import host
from bench.network.loads import RUNS, Load
from bench.samples import Samples, together

ADDRESS = "10.86.0.10"


@dataclass(frozen=True)
class Servers:
    side: BulkheadSide
    machine: Machine
    port: int

    def measure(self, load: Load, runs: int = RUNS) -> Samples:
        if load.is_on_host:
            return host.measure(load, self.port, self.machine, self.side.scratch, runs)
        command = load.command(ADDRESS, self.port, self.machine)
        run = partial(self.side.bulkhead, "run", "--rm", "--network", "bench", "bench", *command)
        count = self.machine.runs(runs)
        return together((host.read(load, run()) for _ in range(count)), count)


@contextmanager
def serving(side: BulkheadSide, machine: Machine, *flags: str) -> Iterator[Servers]:
    machine, port = replace(machine, waits_for_host=True), host.free_ports()
    with side.using(machine, *host.monitor_arguments(side.scratch)):
        side.start(machine)
        side.bulkhead("network", "create", "--subnet", "10.86.0.0/24", "bench")
        ports = [word for each in host.published(port) for word in ("-p", each)]
        network = ["--network", "bench", "--ip", ADDRESS, *ports, *flags]
        name = side.bulkhead("run", "-d", "--rm", *network, "bench", "servers", str(port))
        try:
            host.await_servers(port)
            yield Servers(side, machine, port)
        finally:
            side.bulkhead("rm", "-f", name)
            side.bulkhead("network", "rm", "bench")


def measure(side: BulkheadSide, machine: Machine, loads: Sequence[Load]) -> dict[str, Samples]:
    if not loads:
        return {}
    with serving(side, machine) as servers:
        return {load.name: servers.measure(load) for load in loads}
