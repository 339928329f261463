"""Tenants whose every byte passes through every driver and the switch, and is then compared."""

import os
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from subprocess import Popen

from support import servers
from support.commands import wait_until
from support.namespace import Namespace
from support.network import ONE
from support.node import Bulkhead

BLOCK = 1 << 16
AHEAD = 2

ECHO = """
import socket, threading
def echo(caller):
    while data := caller.recv(1 << 16): caller.sendall(data)
server = socket.create_server(("", 7)); print("ready", flush=True)
while True: threading.Thread(target=echo, args=server.accept()[:1]).start()
"""
# The world is open to it only by name, and the neighbour may only answer.
RELAY = f"""
import os, socket, sys
peers = [socket.create_connection((name, 7)) for name in ("one.test", "echo")]
file, count = os.open("/data/file", os.O_RDWR | os.O_CREAT), 0
while block := sys.stdin.buffer.read({BLOCK}):
    for peer in peers:
        peer.sendall(block)
        block = peer.recv({BLOCK}, socket.MSG_WAITALL)
    offset, count = count % 64 * {BLOCK}, count + 1
    os.pwrite(file, block, offset); os.fsync(file)
    sys.stdout.buffer.write(os.pread(file, {BLOCK}, offset)); sys.stdout.flush()
"""
# Its file spills, and the memory that it frees goes to the balloon.
CHURN = """
    dd if=/dev/urandom of=/seed bs=1M count=1; for n in $(seq 24); do cat /seed; done > /large
    sum=$(cksum < /large); echo ready
    until [ -e /enough ]; do
        cp /large /copy; [ "$(cksum < /copy)" = "$sum" ] || exit 1; rm /copy
    done
"""


@dataclass
class Tenant:
    process: Popen[bytes]
    blocks: int = 0
    is_whole: bool = True
    enough: threading.Event = field(default_factory=threading.Event)

    def exchange(self) -> None:
        assert self.process.stdin
        assert self.process.stdout
        sent: list[bytes] = []
        while self.is_whole and (sent or not self.enough.is_set()):
            if len(sent) < AHEAD and not self.enough.is_set():
                sent.append(os.urandom(BLOCK))
                self.process.stdin.write(sent[-1])
                self.process.stdin.flush()
            else:
                self.is_whole = self.process.stdout.read(BLOCK) == sent.pop(0)
                self.blocks += 1

    def await_block(self) -> None:
        before = self.blocks
        wait_until(lambda: self.blocks > before or not self.is_whole, "a block has come back")
        assert self.is_whole


@contextmanager
def _tenant(node: Bulkhead, volume: str) -> Iterator[Tenant]:
    flags = ["--network=busy", "--allow=one.test:7", "--allow=echo:7", "-v", f"{volume}:/data"]
    with node.background("run", "--rm", "-i", *flags, "servers", "python3", "-c", RELAY) as process:
        tenant = Tenant(process)
        thread = threading.Thread(target=tenant.exchange, daemon=True)
        thread.start()
        yield tenant
        tenant.enough.set()
        thread.join()
        assert (tenant.is_whole, process.communicate(), process.returncode) == (True, (b"", b""), 0)
    node("volume", "rm", volume).checked()


@contextmanager
def traffic(node: Bulkhead, host: Namespace) -> Iterator[list[Tenant]]:
    node("network", "create", "busy").checked()
    flags = ["--name=echo", "--network=busy", "--allow=two.test"]
    node("run", "-d", "--rm", *flags, "servers", "python3", "-c", ECHO).checked()
    churn = node.detach(CHURN, "-m", "24m", "--cpus", "0.3", image="servers")
    for compartment in "echo", churn:
        node.await_log(compartment, "ready")
    with servers.serving(host.bind(ONE, 7), servers.echo), ExitStack() as stack:
        yield [stack.enter_context(_tenant(node, name)) for name in ("first", "second")]
    node("exec", churn, "touch", "/enough").checked()
    assert node("wait", churn).checked() == "0\n"


def survive_kills(node: Bulkhead, host: Namespace, tasks: list[str], kills: int) -> None:
    """Compartments also start and end all the while."""
    with traffic(node, host) as tenants:
        for task in tasks:
            counter = {"network": "network_driver"}.get(task, task) + "_restarts"
            before = node.status()[counter]
            for number in range(kills):
                tenants[number % 2].await_block()
                brief = ["run", "--rm", "--network=busy", "busybox", "echo", str(number)]
                with node.background(*brief) as process:
                    node("node", "restart-driver", task).checked()
                    assert process.communicate() == (b"%d\n" % number, b"")
            assert node.status()[counter] == before + kills
