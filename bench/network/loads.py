"""The clients, and how to read what they print."""

import re
from dataclasses import dataclass

from bench.machine import Machine

# Where `servers` puts each, above its first port.
NETBENCH, NGINX, REDIS = 0, 8, 9
UDP_PORTS = 8
SECOND = 10**9


@dataclass(frozen=True)
class Load:
    """With `uplink_` before its name, the client is on the host, and not in a second container."""

    name: str
    tool: str
    streams: int = 1
    count: int = 0
    # How many of the tool's units make the row's.
    unit: int = 1

    @property
    def is_on_host(self) -> bool:
        return self.name.startswith("uplink_")

    @property
    def is_with_pti(self) -> bool:
        return self.name.endswith("_vs_pti")

    def command(self, address: str, port: int, machine: Machine) -> list[str]:
        match self.tool:
            case "wrk":
                # A second of instructions takes many seconds.
                seconds = 1 if machine.counts_instructions and not self.is_on_host else 4
                words = f"wrk -t1 -c{self.streams} -d{seconds} --timeout 60"
                words += f" http://{address}:{port + NGINX}/"
            case "redis-benchmark":
                words = f"redis-benchmark -h {address} -p {port + REDIS} -t set --csv"
                words += f" -c {self.streams} -n {self.count}"
            case _:
                at = port + (REDIS if self.tool == "ping_redis" else NETBENCH)
                words = f"netbench {self.tool} {address} {at} {self.streams} {self.count}"
        preload = [] if self.is_on_host else ["env", "LD_PRELOAD=/usr/lib/monotonic.so"]
        return [*preload, *words.split()]

    def cost(self, output: str, instructions: int | None = None) -> int | None:
        """That of one unit: by the client's clock, or else in those instructions."""
        if found := re.search(r"(\d+) requests in.*Requests/sec: +([\d.]+)", output, re.DOTALL):
            has_failures = "Socket errors" in output or "Non-2xx" in output
            units, per_second = 0 if has_failures else int(found[1]), float(found[2])
        elif found := re.search(r'"SET","([\d.]+)"', output):
            units, per_second = self.count, float(found[1])
        elif found := re.fullmatch(r"\s*(\d+) (\d+)\s*", output):
            units, per_second = int(found[2]), int(found[2]) * SECOND / int(found[1])
        else:
            return None
        if not units:
            return None
        return round(self.unit * (instructions / units if instructions else SECOND / per_second))


def _loads(prefix: str) -> list[Load]:
    return [
        Load(f"{prefix}udp_round_trip", "udp_round_trip", count=2000),
        Load(f"{prefix}tcp_mib", "tcp_send", count=128 << 10, unit=1024),
        Load(f"{prefix}tcp_mib_8", "tcp_send", streams=8, count=16 << 10, unit=1024),
        Load(f"{prefix}udp_datagram", "udp_send", count=16000),
        Load(f"{prefix}udp_datagram_8", "udp_send", streams=8, count=2000),
        Load(f"{prefix}redis", "redis-benchmark", streams=50, count=10000),
        Load(f"{prefix}nginx", "wrk", streams=32),
        Load(f"{prefix}nginx_vs_pti", "wrk", streams=32),
    ]


LOADS = [
    *_loads(""),
    *_loads("uplink_"),
    Load("uplink_tcp_mib_out", "tcp_receive", count=128 << 10, unit=1024),
    Load("uplink_tcp_mib_out_8", "tcp_receive", streams=8, count=16 << 10, unit=1024),
]
RUNS = 3
