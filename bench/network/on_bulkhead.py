"""Two compartments on a named network."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial

from bench.bulkhead_side import BulkheadSide
from bench.machine import Machine
from bench.network import host
from bench.network.loads import SECOND, Load
from bench.rows import Figure

ADDRESS = "10.86.0.10"
IDLE_CONNECTIONS = 10_000
SECONDS_AT_A_RATE = 4


@dataclass(frozen=True)
class Servers:
    side: BulkheadSide
    machine: Machine
    port: int

    def measure(self, load: Load) -> Figure:
        if load.is_on_host:
            return host.measure(load, self.port, self.machine, self.side.scratch)
        command = load.command(ADDRESS, self.port, self.machine)
        run = partial(self.side.bulkhead, "run", "--rm", "--network", "bench", "bench", *command)
        return host.median(host.read(load, run()) for _ in range(host.runs(self.machine)))

    def number(self, load: Load) -> int:
        figure = self.measure(load)
        assert isinstance(figure, int), f"{load} failed"
        return figure


@contextmanager
def _serving(side: BulkheadSide, machine: Machine, *flags: str) -> Iterator[Servers]:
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


def measure(side: BulkheadSide, machine: Machine, loads: Sequence[Load]) -> dict[str, Figure]:
    with _serving(side, machine) as servers:
        return {load.name: servers.measure(load) for load in loads}


def idle_connections(side: BulkheadSide, machine: Machine) -> dict[str, float]:
    with _serving(side, machine) as servers:
        alone, crowded = (
            servers.number(Load("idle", "ping_redis", idle, 10000))
            for idle in (0, IDLE_CONNECTIONS)
        )
    return {f"a round trip beside {IDLE_CONNECTIONS} idle ones, over one alone": crowded / alone}


def bandwidth(side: BulkheadSide, machine: Machine) -> dict[str, float]:
    """Of TCP's payload. A rate is of wall time, so there is nothing to count in instructions."""
    findings = {}
    for megabits in () if machine.counts_instructions else (2, 200):
        rate = megabits * 125_000
        with _serving(side, machine, "--bandwidth", f"{megabits}mbit") as servers:
            for peer, tool, streams in [
                ("uplink_", "tcp_send", 1),
                ("uplink_", "tcp_receive", 8),
                ("", "tcp_send", 8),
                ("", "tcp_receive", 1),
            ]:
                load = Load(peer, tool, streams, rate * SECONDS_AT_A_RATE // 1024 // streams)
                way = "from" if tool == "tcp_send" else "to"
                way += " the host" if peer else " a neighbour"
                name = f"% of {megabits}mbit {way}, streams: {streams}"
                findings[name] = 100 * 1024 * SECOND / servers.number(load) / rate
    return findings


EXPERIMENTS: dict[str, Callable[[BulkheadSide, Machine], dict[str, float]]] = {
    "idle_connections": idle_connections,
    "bandwidth": bandwidth,
}
