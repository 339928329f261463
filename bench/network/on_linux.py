"""Two runc containers, with veths on a bridge whose uplink is Bulkhead's network process."""

import sys
from collections import defaultdict
from collections.abc import Sequence

from bench import SOURCES, TARGET, runc
from bench.linux_side import LinuxSide
from bench.machine import Machine
from bench.network import host
from bench.network.loads import REDIS, RUNS, Load
from bench.samples import Samples, together

UPLINK = TARGET / "release/uplink-standalone"
ADDRESS = "10.87.0.10"
SERVING = "serving"
DEVICE = "virtio-net-pci,disable-legacy=on,romfile=,netdev=uplink,host_mtu=65520"


def _contain(name: str, command: Sequence[str]) -> str:
    return runc.contain(name, command, network=f"/run/netns/{name}")


def _script(loads: Sequence[Load], port: int, machine: Machine) -> str:
    ping = f"ip netns exec client redis-cli -h {ADDRESS} -p {port + REDIS} ping"
    lines = [
        (SOURCES / "linux-prelude.sh").read_text(),
        (SOURCES / "network/linux-bridge.sh").read_text(),
        f"{_contain('server', ['servers', str(port)])} &",
        f"until {ping} > /dev/null 2>&1; do sleep 0.2; done",
    ]
    for load in loads:
        client = _contain("client", load.command(ADDRESS, port, machine))
        lines += [f"echo {load.name}: $({client})"] * machine.runs(RUNS)
    return "\n".join([*lines, f"echo {SERVING}", "wait"])


def _boot(
    side: LinuxSide, machine: Machine, loads: Sequence[Load], *arguments: str
) -> dict[str, Samples]:
    port, by_name = host.free_ports(), {load.name: load for load in loads}
    side.set_script(_script([load for load in loads if not load.is_on_host], port, machine))
    launcher = [str(UPLINK), ADDRESS, *host.published(port), "--"]
    hardware = ["-netdev", "{netdev}", "-device", DEVICE, *host.monitor_arguments(side.scratch)]
    samples = defaultdict(list)
    for line in side.console(machine, launcher, hardware, arguments):
        name, _, output = line.partition(": ")
        if name in by_name:
            samples[name].append(host.read(by_name[name], output))
        elif line == SERVING:
            for load in filter(lambda load: load.is_on_host, loads):
                samples[load.name] = [
                    host.measure(load, port, machine, side.scratch, runs=1)
                    for _ in range(machine.runs(RUNS))
                ]
            break
        else:
            print(f"Linux: {line}", file=sys.stderr)
    return {load.name: together(samples[load.name], machine.runs(RUNS)) for load in loads}


def measure(side: LinuxSide, machine: Machine, loads: Sequence[Load]) -> dict[str, Samples]:
    figures: dict[str, Samples] = {}
    if usual := [load for load in loads if not load.is_with_pti]:
        figures |= _boot(side, machine, usual)
    if isolated := [load for load in loads if load.is_with_pti]:
        figures |= _boot(side, machine, isolated, "pti=on")
    return figures
