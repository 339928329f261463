"""A compartment reaches what it was granted, and nothing else."""

import socket
import time
from contextlib import ExitStack

import pytest

from support import servers
from support.network import HOST, ONE, SIX, TWO, outcomes, web_server

LOOPBACK = [HOST, "host.docker.internal", "10.87.0.1", "[fd62:756c:6b00::1]"]


@pytest.fixture
def visited(host):
    """Web servers on ports 80 and 81 of every address. It yields those that saw a connection."""
    places = set()

    def answer(connection, *_):
        places.add(connection.getsockname()[:2])
        connection.recv(4096)
        connection.sendall(b"HTTP/1.0 200 OK\r\n\r\n")

    with ExitStack() as stack:
        for address in ["127.0.0.1", "::1", ONE, TWO, SIX]:
            for port in [80, 81]:
                stack.enter_context(servers.serving(host.bind(address, port), answer))
        yield places


def check(net, flags, **expected):
    expected = {place: outcome for outcome, places in expected.items() for place in places}
    assert outcomes(net, flags, list(expected)) == expected


def test_nat_reaches_the_world_and_not_the_hosts_loopback(net, visited):
    world = [ONE, f"[{SIX}]", "one.test", "six.test", "in-hosts.test"]
    by_name = ["loopback.test", "gateway.test"]
    check(net, "--network nat", reached=world, refused=LOOPBACK + by_name, unknown=["no.test"])
    assert visited == {(ONE, 80), (TWO, 80), (SIX, 80)}


def test_a_published_port_grants_nothing_outbound(net, visited, names_asked):
    check(net, "-p 80", refused=[ONE, f"[{SIX}]", HOST], unknown=["one.test", "in-hosts.test"])
    assert (visited, names_asked) == (set(), [])


def test_a_rule_for_a_name_opens_its_addresses_and_no_other_name_is_asked_for(
    net, visited, names_asked
):
    flags = "--allow one.test:80 --allow six.test --allow loopback.test --allow gateway.test"
    check(
        net,
        flags,
        reached=["one.test", "six.test:81"],
        refused=["one.test:81", TWO, "loopback.test"],
        # An address inside the node is left out of a name server's answer.
        unknown=["two.test", "a.b.one.test", "gateway.test"],
    )
    assert visited == {(ONE, 80), (SIX, 81)}
    assert set(names_asked) == {"one.test", "six.test", "loopback.test", "gateway.test"}


def test_a_wildcard_covers_the_names_below_it(net, visited):
    check(net, "--allow *.one.test", refused=[ONE], reached=["a.b.one.test"], unknown=["one.test"])


def test_rules_for_addresses_ports_and_protocols(net, visited):
    flags = f"--allow {ONE}:80/tcp --allow {TWO}/udp --allow [2001:db8::/64]:81-90"
    check(net, flags, reached=[ONE, f"[{SIX}]:81"], refused=[f"{ONE}:81", TWO, f"[{SIX}]"])
    assert visited == {(ONE, 80), (SIX, 81)}


def test_ping_passes_only_a_rule_without_a_port(net, host):
    group = host.run("id", "-g").checked().strip()
    host.configure("sh", "-c", f"echo {group} {group} > /proc/sys/net/ipv4/ping_group_range")
    ping = ["servers", "ping", "-c1", ONE]
    answered = net.run("--allow", ONE, *ping)
    assert (answered.code, answered.err) == (0, "")
    assert net.run("--allow", f"{ONE}:80", *ping).code == 1


def test_a_rule_for_a_port_alone_covers_every_name_and_address(net, visited):
    check(net, "--allow *:81", reached=["one.test:81", f"{TWO}:81"], refused=[ONE, f"{HOST}:81"])


def test_one_port_of_the_hosts_loopback_can_be_opened_alone_or_with_the_world(net, visited):
    check(net, "--allow localhost:80", reached=LOOPBACK, refused=[f"{HOST}:81", ONE])
    check(net, "--allow * --allow localhost:80", reached=[HOST, "one.test"], refused=[f"{HOST}:81"])
    assert visited == {("127.0.0.1", 80), ("::1", 80), (ONE, 80)}


def test_other_networks_and_other_members_of_nat_are_out_of_reach(net):
    for name in ["ours", "theirs"]:
        net("network", "create", name).checked()
    on_nat = web_server(net, "on-nat", "--network", "nat")
    stranger = web_server(net, "stranger", "--network", "theirs")
    friend = web_server(net, "friend", "--network", "ours")
    web_server(net, "peer", "--network", "ours")

    hidden = ["on-nat", "stranger"]
    check(net, "--net ours", reached=["friend"], refused=[on_nat, stranger], unknown=hidden)
    check(net, "--net nat", refused=[on_nat, stranger, friend], unknown=hidden)
    check(net, "--net ours --allow peer:80", reached=["peer"], refused=[friend], unknown=["friend"])
    check(net, f"--allow {stranger}:80", reached=[stranger], refused=[friend])


def test_dns_replaces_the_hosts_name_server(net, host, visited, names_asked):
    with servers.name_server(host.bind(ONE, 5353, socket.SOCK_DGRAM), {"own.test": TWO}):
        check(net, f"--net nat --dns {ONE}:5353", reached=["own.test"], unknown=["one.test"])
    assert names_asked == []


def test_a_datagram_sent_just_before_the_end_arrives_only_if_it_is_allowed(net, host):
    with host.bind(ONE, 9, socket.SOCK_DGRAM) as server:
        for rule in [f"{ONE}:9/tcp", f"{ONE}:9/udp"]:
            net.run("--allow", rule, "servers", "bash", "-c", f"echo {rule} > /dev/udp/{ONE}/9")
        assert server.recv(100).decode() == f"{ONE}:9/udp\n"


@pytest.mark.parametrize("direction", ["in", "out"])
def test_bandwidth_bounds_each_direction(net, host, direction):
    rate, size, spans = 1_000_000, 1_000_000, []

    def transfer(connection, *_):
        began = time.monotonic()
        connection.sendall(bytes(size if direction == "in" else 0))
        with connection.makefile("rb") as stream:
            whole = stream.read(size if direction == "out" else 1)
        spans.append((len(whole), time.monotonic() - began))

    moves = {"in": f"head -c {size} <&3 | wc -c >&3", "out": f"head -c {size} /dev/zero >&3"}
    script = f"exec 3<> /dev/tcp/{ONE}/80; {moves[direction]}; cat <&3"
    with servers.serving(host.bind(ONE, 80), transfer):
        net.run("--bandwidth", "8mbit", "servers", "bash", "-c", script).checked()
    ((received, seconds),) = spans
    assert received == (size if direction == "out" else 1)
    assert size / seconds < 1.2 * rate
