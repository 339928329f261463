"""Drives tests/tenants/packets.c: a tenant that reads and writes its port's rings by itself."""

import struct
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from ipaddress import ip_address

from support.node import Bulkhead
from support.tenants import started

TCP, UDP = 6, 17
SYN, ACK = 0x02, 0x10

Endpoint = tuple[str, int]


def packet(source: str, destination: str, protocol: int, payload: bytes) -> bytes:
    addresses = ip_address(source).packed + ip_address(destination).packed
    if ip_address(source).version == 4:
        start = struct.pack("!BxH4xBB2x", 0x45, 20 + len(payload), 64, protocol)
    else:
        start = struct.pack("!B3xHBB", 0x60, len(payload), protocol, 64)
    return start + addresses + payload


def udp(source: Endpoint, destination: Endpoint, data: bytes = b"") -> bytes:
    header = struct.pack("!3H2x", source[1], destination[1], 8 + len(data))
    return packet(source[0], destination[0], UDP, header + data)


def tcp(source: Endpoint, destination: Endpoint, flags: int) -> bytes:
    header = struct.pack("!2H8xBB6x", source[1], destination[1], 0x50, flags)
    return packet(source[0], destination[0], TCP, header)


@dataclass
class Puppet:
    process: subprocess.Popen[bytes]
    v4: str
    v6: str

    def tell(self, order: str, packet: bytes = b"", count: int = 1) -> None:
        assert self.process.stdin
        self.process.stdin.write(f"{order} {count} {packet.hex()}\n".encode())
        self.process.stdin.flush()

    def answer(self) -> str:
        assert self.process.stdout
        line = self.process.stdout.readline()
        assert line, self.process.communicate()
        return line.decode().strip()

    def do(self, order: str, packet: bytes = b"", count: int = 1) -> str:
        self.tell(order, packet, count)
        return self.answer()

    def send(self, *packets: bytes) -> None:
        for each in packets:
            self.do("send", each)

    def assert_next(self, packet: bytes) -> None:
        assert self.do("receive") == packet.hex()

    def assert_refused(self, packet: bytes) -> None:
        self.send(packet)
        assert self.do("receive") == f"refused {packet[:64].hex()}"


@contextmanager
def puppet(node: Bulkhead, name: str, network: str, *flags: str) -> Iterator[Puppet]:
    with started(node, "packets puppet", "--name", name, "--network", network, *flags) as process:
        endpoint = node.inspect(name)["NetworkSettings"]["Networks"][network]
        yield Puppet(process, endpoint["IPAddress"], endpoint["GlobalIPv6Address"])
