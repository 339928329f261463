"""How a network behaves at its limits. These have no peer: each is held against an ideal."""

from collections.abc import Callable

from bench.bulkhead_side import BulkheadSide
from bench.machine import Machine
from bench.network.loads import RUNS, SECOND, Load
from bench.network.on_bulkhead import serving
from bench.results import Finding
from bench.samples import Samples, median

IDLE_CONNECTIONS = 10_000
SECONDS_AT_A_RATE = 4
# Where the peer is, the client, and its streams.
WAYS = {
    "from the host": ("uplink_", "tcp_send", 1),
    "to the host, in eight streams": ("uplink_", "tcp_receive", 8),
    "from a neighbour, in eight streams": ("", "tcp_send", 8),
    "to a neighbour": ("", "tcp_receive", 1),
}


def idle_connections(side: BulkheadSide, machine: Machine) -> list[Finding]:
    alone: Samples = []
    crowded: Samples = []
    with serving(side, machine) as servers:
        for _ in range(machine.runs(RUNS)):
            for idle, samples in ((0, alone), (IDLE_CONNECTIONS, crowded)):
                samples.append(
                    median(servers.measure(Load("idle", "ping_redis", idle, 10000), runs=1))
                )
    text = f"A round trip to Redis beside {IDLE_CONNECTIONS:,} idle connections, over one alone"
    return [Finding(text, median(crowded) / median(alone), most=1.2)]


def bandwidth(side: BulkheadSide, machine: Machine) -> list[Finding]:
    """Of TCP's payload. A rate is of wall time, so there is nothing to count in instructions."""
    findings = []
    for megabits in () if machine.counts_instructions else (2, 200):
        rate = megabits * 125_000
        with serving(side, machine, "--bandwidth", f"{megabits}mbit") as servers:
            for way, (peer, tool, streams) in WAYS.items():
                load = Load(peer, tool, streams, rate * SECONDS_AT_A_RATE // 1024 // streams)
                percent = 100 * 1024 * SECOND / median(servers.measure(load, runs=1)) / rate
                findings.append(
                    Finding(f"% of `--bandwidth {megabits}mbit` {way}", percent, 90, 110)
                )
    return findings


EXPERIMENTS: dict[str, Callable[[BulkheadSide, Machine], list[Finding]]] = {
    "idle_connections": idle_connections,
    "bandwidth": bandwidth,
}
