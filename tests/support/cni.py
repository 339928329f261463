"""A cluster's host and its pods' namespaces, in the shapes that CNI's plugins give them.

The host is a namespace too, so no packet can leave. It takes root.
"""

import os
import subprocess
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from support import commands
from support.namespace import Namespace, private_host

# The host's own addresses beyond the pods' subnets, from the ranges for examples.
HOST_V4, HOST_V6 = "198.51.100.1", "2001:db8:f::1"
POD_MAC, HOST_SIDE_MAC = "0a:58:00:00:00:07", "ee:ee:ee:ee:ee:ee"


@dataclass
class Pod:
    """A namespace with no program in it but the one that holds it."""

    path: Path

    @property
    def flags(self) -> list[str]:
        return ["--network", f"ns:{self.path}"]

    @property
    def prefix(self) -> list[str]:
        return ["nsenter", f"--net={self.path}"]

    def run(self, line: str, stdin: bytes = b"") -> commands.Result:
        environment = os.environ | {"PATH": os.environ["PATH"] + ":/usr/sbin:/sbin"}
        return commands.run([*self.prefix, *line.split()], stdin, env=environment)

    def ip(self, *lines: str) -> None:
        self.run("ip -batch -", "\n".join(lines).encode()).checked()

    def traces(self) -> str:
        """All that a compartment could leave behind."""
        lines = ["ls /proc/self/net/dev_snmp6", "tc qdisc show", "ss -Hltn"]
        return "".join(self.run(line).checked() for line in lines)


@dataclass
class Cluster:
    host: Namespace
    _stack: ExitStack
    _links: list[str] = field(default_factory=list)

    def host_ip(self, *lines: str) -> None:
        Pod(self.host.path).ip(*lines)

    def empty(self) -> Pod:
        command = ["unshare", "--net", "sh", "-c", "echo; read -r line"]
        pipe = subprocess.PIPE
        holder = self._stack.enter_context(subprocess.Popen(command, stdin=pipe, stdout=pipe))
        assert holder.stdout
        assert holder.stdout.readline()
        pod = Pod(Path(f"/proc/{holder.pid}/ns/net"))
        pod.ip("link set lo up")
        return pod

    def wired(self, *lines: str) -> tuple[Pod, str]:
        """With a veth, and then these lines. Also returns the name of the host's end."""
        pod, outer = self.empty(), f"veth{len(self._links)}"
        self._links.append(outer)
        inner = f"eth0 mtu 1450 netns {pod.path.parts[2]}"
        self.host_ip(f"link add {outer} up address {HOST_SIDE_MAC} mtu 1450 type veth peer {inner}")
        pod.ip("link set eth0 up", *lines)
        return pod, outer

    def on_bridge(self, number: int, *lines: str) -> Pod:
        """At 10.244.0.N and fd00:244::N, as the plugin `bridge` does it."""
        pod, outer = self.wired(
            f"address add 10.244.0.{number}/24 dev eth0",
            f"address add fd00:244::{number}/64 dev eth0 nodad",
            "route add default via 10.244.0.1",
            "route add default via fd00:244::1",
            *lines,
        )
        self.host_ip(f"link set {outer} master cni0")
        return pod

    def point_to_point(self, number: int) -> Pod:
        """At 10.245.0.N, as `ptp` does it: even its own subnet lies beyond the gateway."""
        pod, outer = self.wired(
            f"address add 10.245.0.{number}/24 dev eth0 noprefixroute",
            "route add 10.245.0.1 dev eth0",
            "route add 10.245.0.0/24 via 10.245.0.1",
            "route add default via 10.245.0.1",
        )
        self.host_ip(
            f"address add 10.245.0.1/32 dev {outer}", f"route add 10.245.0.{number} dev {outer}"
        )
        return pod

    def routed(self, address: str) -> Pod:
        """As Calico does it. Nobody has the gateway's address, or answers for it."""
        gateway = "fe80::1" if ":" in address else "169.254.1.1"
        pod, outer = self.wired(
            f"address add {address} dev eth0" + " nodad" * (":" in address),
            f"route add {gateway} dev eth0",
            f"route add default via {gateway} dev eth0",
            f"neighbour add {gateway} lladdr {HOST_SIDE_MAC} dev eth0 nud permanent",
        )
        self.host_ip(f"route add {address} dev {outer}")
        return pod


@contextmanager
def cluster(empty_folder: Path) -> Iterator[Cluster]:
    with private_host(empty_folder) as host, ExitStack() as stack:
        settings = ["ipv4/ip_forward=1", "ipv6/conf/all/forwarding=1"]
        for name, value in (it.split("=") for it in [*settings, "ipv6/conf/default/accept_dad=0"]):
            host.configure("sh", "-c", f"echo {value} > /proc/sys/net/{name}")
        made = Cluster(host, stack)
        made.host_ip(
            f"address add {HOST_V4} dev lo",
            f"address add {HOST_V6} dev lo",
            "link add cni0 up address 0a:58:00:00:00:01 type bridge",
            "address add 10.244.0.1/24 dev cni0",
            "address add fd00:244::1/64 dev cni0",
        )
        yield made
