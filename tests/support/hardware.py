"""A node's memory and its IOMMU's tables, read and written from outside as hardware would."""

import os
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import pytest

from support.node import Bulkhead

PAGE = 4096
ROOT_TABLE_REGISTER = 0xFED90020
# By PCI slot.
CHANNEL, BALLOON, NETWORK, VOLUME_DISK, SPILL_DISK = range(1, 6)


@dataclass
class Hardware:
    node: Bulkhead
    descriptor: int
    base: int

    def read(self, address: int, size: int) -> bytes:
        return os.pread(self.descriptor, size, self.base + address)

    def write(self, address: int, *words: int) -> None:
        os.pwrite(self.descriptor, struct.pack(f"<{len(words)}Q", *words), self.base + address)

    def find(self, page: bytes) -> list[int]:
        memory = self.read(0, self.node.status()["memory"])
        return [at for at in range(0, len(memory), PAGE) if memory.startswith(page, at)]

    def reach(self, slot: int) -> dict[int, int]:
        """The physical page behind each address that the device can use."""
        root = _last_number(self.node, f"xp /1gx {ROOT_TABLE_REGISTER}")
        tables = {0: self._entries(self._entries(root)[0])[2 * (slot << 3)]}
        for shift in 30, 21, 12:
            tables = {
                start + (index << shift): entry
                for start, table in tables.items()
                for index, entry in self._entries(table).items()
            }
        return tables

    def _entries(self, table: int) -> dict[int, int]:
        entries = enumerate(struct.unpack("<512Q", self.read(table, PAGE)))
        return {index: entry & -PAGE for index, entry in entries if entry & 3}

    def receive_descriptors(self) -> int:
        """The physical address of those that the network device receives into."""
        (path,) = (it["path"] for it in self.node.qmp("x-query-virtio") if "net" in it["name"])
        queue = self.node.qmp("x-query-virtio-queue-status", {"path": path, "queue": 0})
        address: int = queue["vring-desc"]
        return self.reach(NETWORK)[address] if self.node.status()["iommu"] else address


def _last_number(node: Bulkhead, command: str) -> int:
    return int(node.qmp("human-monitor-command", {"command-line": command}).split()[-1], 16)


@contextmanager
def hardware_of(node: Bulkhead) -> Iterator[Hardware]:
    """For a node of less than 2 GiB, whose memory is in one piece."""
    try:
        descriptor = os.open(f"/proc/{node.status()['qemu_pid']}/mem", os.O_RDWR)
    except PermissionError:
        pytest.skip("this host lets only root reach another process's memory")
    try:
        yield Hardware(node, descriptor, _last_number(node, "gpa2hva 0x100000") - 0x100000)
    finally:
        os.close(descriptor)
