"""Tenants that write raw packets cannot see, forge or reach what they were not granted.

A port's packets keep their order. So when a later one arrives first, those before it were dropped.
"""

import random
import socket
import threading
import time
from contextlib import ExitStack
from itertools import count

import pytest

from support.puppets import ACK, SYN, packet, puppet, tcp, udp
from support.tenants import started

HOST = "10.87.0.1"
BULK = random.Random(0).randbytes(20_000)


@pytest.fixture
def node(net, tenants_tar):
    """The node on the private host, which must afterwards free every compartment."""
    if "tenants" not in net("images").checked():
        net("import", tenants_tar, "tenants").checked()
    yield net
    net.idle_free_memory()


@pytest.fixture
def start(node):
    """Starts a puppet, by default on the network `inside`."""
    networks = {"nat"}
    names = (f"puppet{number}" for number in count())
    with ExitStack() as stack:

        def start(*flags, network="inside"):
            if network not in networks:
                node("network", "create", network).checked()
                networks.add(network)
            return stack.enter_context(puppet(node, next(names), network, *flags))

        yield start


@pytest.fixture
def host_socket(host):
    with host.bind("127.0.0.1", 0, socket.SOCK_DGRAM) as bound:
        yield bound


@pytest.mark.parametrize(("network", "held"), [("none", set()), ("nat", {"packets", "switch"})])
def test_only_a_compartment_with_a_network_holds_a_port(node, network, held):
    with started(node, "neighbours honest", "--name", "holder", "--network", network):
        names = {each["Name"] for each in node.inspect("holder")["Capabilities"]}
        assert "rings" in names
        assert names & {"packets", "switch"} == held


def test_forged_and_malformed_packets_never_arrive_and_a_bystander_sees_nothing(start):
    sender, receiver, bystander = start(), start(), start()
    plain = udp((sender.v4, 1), (receiver.v4, 2), b"plain")
    sender.send(
        udp((bystander.v4, 1), (receiver.v4, 2)),
        udp((bystander.v6, 1), (receiver.v6, 2)),
        udp((HOST, 1), (receiver.v4, 2)),
        udp((f"::ffff:{sender.v4}", 1), (receiver.v6, 2)),
        plain[:6] + b"\x20\x00" + plain[8:],  # A first fragment
        plain[:6] + b"\x00\x01" + plain[8:],  # A last one
        packet(sender.v6, receiver.v6, 44, bytes([17, 0, 0, 1, 0, 0, 0, 0]) + plain[20:]),
        b"\x46" + plain[1:],  # Options
        plain + b"beyond its length",
        plain[:-1],
        b"",
        BULK[:100],
    )
    for each in (plain, udp((sender.v6, 1), (receiver.v6, 2), b"plain")):
        sender.send(each)
        receiver.assert_next(each)
    sender.send(last := udp((sender.v4, 1), (bystander.v4, 2)))
    bystander.assert_next(last)


@pytest.mark.parametrize("networks", [("nat", "nat"), ("inside", "outside"), ("nat", "inside")])
def test_strangers_cannot_reach_each_other(start, networks):
    one, other = (start(network=network) for network in networks)
    for sender, target in [(one, other), (other, one)]:
        sender.assert_refused(tcp((sender.v4, 1), (target.v4, 80), SYN))
        sender.assert_refused(udp((sender.v6, 1), (target.v6, 53), BULK[:100]))


def test_a_confined_tenant_keeps_to_its_rules_and_only_answers_its_callers(start, host_socket):
    friend, caller = start(), start()
    confined = start("--allow", f"{friend.v4}:80/tcp")
    own, calling = (confined.v4, 8080), (caller.v4, 999)
    confined.assert_refused(tcp(own, (friend.v4, 81), SYN))
    confined.assert_refused(udp(own, (friend.v4, 80)))
    confined.assert_refused(udp(own, (HOST, host_socket.getsockname()[1])))
    confined.send(allowed := tcp(own, (friend.v4, 80), SYN))
    friend.assert_next(allowed)

    confined.assert_refused(answer := tcp(own, calling, SYN | ACK))
    caller.send(call := tcp(calling, own, SYN))
    confined.assert_next(call)
    confined.assert_refused(tcp(own, calling, SYN))
    confined.assert_refused(tcp((confined.v4, 8081), calling, ACK))
    confined.assert_refused(udp(own, calling))
    confined.send(answer)
    caller.assert_next(answer)


def test_a_corrupt_ring_a_flood_and_a_deaf_port_harm_only_their_owners(start):
    client, server, deaf, flooder = start(), start(), start(), start()
    # Whatever its scribbles come to mean, they go nowhere.
    scribbler = start("--allow", deaf.v4)
    server.do("echo")
    flooder.do("flood", udp((flooder.v4, 1), (deaf.v4, 2), BULK[:500]))
    scribbler.do("scribble")
    for target in (deaf, flooder, scribbler):
        client.do("send", udp((client.v4, 1), (target.v4, 2), BULK), 40)
    assert client.do("converse", udp((client.v4, 1), (server.v4, 7), BULK), 100) == ""


@pytest.mark.parametrize("direction", [1, -1], ids=["out", "in"])
def test_a_rate_holds_against_a_tenant_that_ignores_it(start, direction):
    sender, receiver = [start("--bandwidth", "1mbit"), start()][::direction]
    thousand = udp((sender.v4, 1), (receiver.v4, 2), BULK[:972])
    began = time.monotonic()
    sender.do("send", thousand, 70)
    assert receiver.do("receive", count=70) == thousand.hex()
    assert time.monotonic() - began > 0.5


def test_killing_the_driver_loses_no_frame_and_no_memory(node, start, host_socket):
    def echo():
        while (received := host_socket.recvfrom(len(BULK)))[0]:
            host_socket.sendto(*received)

    def converse(restarts):
        client = start("--allow", f"localhost:{port}", network="nat")
        client.tell("converse", udp((client.v4, 1), (HOST, port), BULK), 0)
        host_socket.sendto(*host_socket.recvfrom(len(BULK)))
        (server := threading.Thread(target=echo, daemon=True)).start()
        for _ in range(restarts):
            node("node", "restart-driver", "net").checked()
        client.tell("nothing")
        assert client.process.communicate() == (b"\n\n", b"")
        host_socket.sendto(b"", ("127.0.0.1", port))
        server.join()
        return node.idle_free_memory()

    port = host_socket.getsockname()[1]
    assert converse(restarts=1) == converse(restarts=30)
    assert node.status()["network_driver_restarts"] >= 31
    assert "restarting Network: Asked" in node.logs()
