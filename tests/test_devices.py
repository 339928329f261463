"""A device reaches only its own driver's buffers, and QEMU and the daemon are confined too."""

import itertools
import os
import re
import socket
from pathlib import Path

import pytest

from support.commands import wait_until
from support.hardware import NETWORK, PAGE, SPILL_DISK, VOLUME_DISK, hardware_of
from support.oci import require

SECRET = "A tenant's own page. " * 10
KEEP = f'printf "{SECRET}" > /dev/shm/secret; echo ready; sleep 1000'
SPILL = "head -c 30000000 /dev/zero > /large; echo ready; sleep 1000"


def started(node, script, *flags):
    node.await_log(compartment := node.detach(script, "--rm", *flags), "ready")
    return compartment


def page_of_a_tenant(node, hardware):
    victim = started(node, KEEP)
    (page,) = hardware.find(SECRET.encode().ljust(PAGE, b"\0"))
    return page, lambda: node("exec", victim, "cat", "/dev/shm/secret").checked() == SECRET


@pytest.mark.parametrize("iommu", ["on", "off"])
def test_only_an_iommu_stops_a_device_that_is_pointed_at_a_tenant(offline, host, iommu):
    node = offline
    node("node", "start", "--memory", "128m", "--iommu", iommu).checked()
    assert ("trusted" in node("node", "status").out) == (iommu == "off")
    started(node, "busybox httpd -p 80 -h /etc; echo ready; sleep 1000", "-p", "8089:80")
    with hardware_of(node) as hardware:
        page, is_intact = page_of_a_tenant(node, hardware)
        descriptors = hardware.receive_descriptors()
        for index in range(128):
            hardware.write(descriptors + 16 * index, page)
    fetch = ["curl", "--silent", "--noproxy", "*", "http://127.0.0.1:8089/passwd", "--max-time"]
    if iommu == "off":
        host.run(*fetch, "0.3")
        wait_until(lambda: not is_intact(), "the device has written there")
    else:
        assert "ada" in host.run(*fetch, "30").checked()
        assert "restarting Network: Trespassed" in node.logs()
        assert is_intact()


def test_two_disks_share_nothing(busybox):
    node = busybox
    node("node", "start", "--memory", "128m").checked()
    writer = started(node, "echo ready; sleep 1000", "-v", "data:/data")
    started(node, SPILL, "-m", "16m")
    with hardware_of(node) as hardware:
        reaches = {
            slot: hardware.reach(slot) for slot in range(1, SPILL_DISK + 1) if slot != NETWORK
        }
        for one, other in itertools.combinations(reaches.values(), 2):
            assert not set(one.values()) & set(other.values())

        # The volumes' driver now takes a buffer of the other device's for its own pages.
        address = max(reaches[SPILL_DISK])
        assert address not in reaches[VOLUME_DISK]
        theirs = hardware.read(reaches[SPILL_DISK][address], PAGE)
        hardware.write(reaches[VOLUME_DISK][0] + 8, *[address] * 34)
        node("exec", writer, "sh", "-c", "echo kept > /data/file; busybox sync").checked()
        assert hardware.read(reaches[SPILL_DISK][address], PAGE) == theirs
    assert set(re.findall(r"restarting (\w+: \w+)", node.logs())) == {"VolumeDisk: Trespassed"}
    node("rm", "-f", writer).checked()
    assert node.run("-v", "data:/data", "busybox", "cat", "/data/file").checked() == "kept\n"


def test_every_thread_of_qemus_is_under_its_filter(debian):
    threads = Path(f"/proc/{debian.status()['qemu_pid']}/task").glob("*/status")
    assert {re.search(r"Seccomp:\t(\d)", each.read_text())[1] for each in threads} == {"2"}


def test_the_daemon_ignores_another_user_even_if_its_socket_is_opened_up(bulkhead):
    require("setpriv")
    bulkhead("node", "start").checked()
    (path,) = (it for it in (bulkhead.home / "node").glob("*.sock") if it.name != "qmp.sock")
    for each in bulkhead.home, path.parent, path:
        each.chmod(0o777)

    def greeting(user):
        with socket.socket(socket.AF_UNIX) as caller:
            os.seteuid(user)
            try:
                caller.connect(str(path))
            finally:
                os.seteuid(0)
            return caller.recv(100)

    assert (b"version" in greeting(0), greeting(65534)) == (True, b"")
