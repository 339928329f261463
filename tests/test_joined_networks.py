"""Compartments that join a network namespace, as the pods of a cluster do."""

import ctypes
import json
import os
import re
import signal
import socket
from concurrent.futures import ThreadPoolExecutor

import pytest

from support import TIMEOUT, servers
from support.cni import HOST_V4, HOST_V6, POD_MAC, Pod
from support.cni import cluster as new_cluster
from support.commands import is_alive, wait_until
from support.network import web_server, who_answers

pytestmark = pytest.mark.skipif(os.geteuid() != 0, reason="only root can join a namespace")


@pytest.fixture
def cluster(tmp_path):
    with new_cluster(tmp_path) as cluster:
        yield cluster


def fetch(node, name, *places):
    """Who answers at each place, or a dash."""
    ask = "busybox wget -qO- http://$place/hostname || echo -"
    script = f"set -f; for place in {' '.join(places)}; do {ask}; done"
    return node("exec", name, "sh", "-c", script).checked().replace("-host", "").split()


def tell_peer(connection, peer, _):
    connection.recv(4096)
    connection.sendall(f"HTTP/1.0 200 OK\r\n\r\n{peer[0]}\n".encode())


def inside(pod, make):
    """Makes a socket on a thread that ends in the pod's namespace."""

    def enter_and_make():
        with pod.path.open() as namespace:
            assert ctypes.CDLL(None).setns(namespace.fileno(), 0) == 0
        return make()

    with ThreadPoolExecutor(1) as thread:
        return thread.submit(enter_and_make).result()


def dial(pod, address, port):
    return inside(pod, lambda: socket.create_connection((address, port), TIMEOUT))


def test_it_has_the_interfaces_addresses_and_is_reached_at_them(net, cluster):
    pod = cluster.on_bridge(7, f"link set eth0 address {POD_MAC}")
    assert web_server(net, "web", *pod.flags) == "10.244.0.7"
    shown = net("exec", "web", "busybox", "ip", "address", "show", "eth0").checked()
    for fact in ["10.244.0.7/24", "fd00:244::7/64", POD_MAC, "mtu 1450"]:
        assert fact in shown
    settings = net.inspect("web")["NetworkSettings"]
    assert (settings["Gateway"], settings["IPv6Gateway"]) == ("10.244.0.1", "fd00:244::1")

    assert who_answers(cluster.host, "10.244.0.7") == "web"
    assert who_answers(cluster.host, "[fd00:244::7]") == "web"
    with servers.serving(cluster.host.bind("::", 80), tell_peer):
        assert fetch(net, "web", HOST_V4, f"[{HOST_V6}]") == ["::ffff:10.244.0.7", "fd00:244::7"]


def test_pods_of_every_shape_reach_each_other_only_as_the_host_allows(net, cluster):
    pods = {
        "bridged": (cluster.on_bridge(2), "10.244.0.2"),
        "near": (cluster.point_to_point(2), "10.245.0.2"),
        "far": (cluster.point_to_point(3), "10.245.0.3"),
        # This is the address of the node's own resolver, which means nothing to a pod.
        "routed": (cluster.routed("10.87.0.2"), "10.87.0.2"),
    }
    for name, (pod, address) in pods.items():
        assert web_server(net, name, *pod.flags) == address
    for name in pods:
        assert fetch(net, name, *(address for _, address in pods.values())) == list(pods)

    cluster.host_ip("rule add from 10.245.0.2 to 10.245.0.3 prohibit")
    assert fetch(net, "near", "10.245.0.3", "10.87.0.2") == ["-", "routed"]


def test_the_hosts_nat_gives_it_host_ports_and_services(net, cluster):
    web_server(net, "web", *cluster.point_to_point(2).flags)
    host, target = Pod(cluster.host.path), "-j DNAT --to-destination 10.245.0.2:80"
    for rule in [
        f"OUTPUT -p tcp -d {HOST_V4} --dport 8080 {target}",
        f"PREROUTING -p tcp -d 10.96.0.10 {target}",
        "POSTROUTING -s 10.245.0.2 -d 10.245.0.2 -j MASQUERADE",
    ]:
        host.run(f"iptables -t nat -A {rule}").checked()
    assert who_answers(cluster.host, f"{HOST_V4}:8080") == "web"
    assert fetch(net, "web", "10.96.0.10") == ["web"]


def test_a_pod_may_have_only_ipv6(net, cluster):
    assert web_server(net, "web", *cluster.routed("fd00:246::2").flags) == ""
    assert who_answers(cluster.host, "[fd00:246::2]") == "web"
    assert "Network is unreachable" in net("exec", "web", "busybox", "nc", HOST_V4, "80").err


def test_large_streams_and_datagrams_cross_whole(net, cluster):
    pod, text = cluster.point_to_point(2), os.urandom(1 << 20).hex()
    client = ["-i", *pod.flags, "busybox", "busybox", "nc", HOST_V4, "7"]
    with servers.serving(cluster.host.bind(HOST_V4, 7), servers.echo):
        assert net.run(*client, stdin=text.encode()).checked() == text
    pinged = net.run(*pod.flags, "servers", "ping", "-c1", "-s9000", HOST_V4).checked()
    assert f"9008 bytes from {HOST_V4}" in pinged


def test_names_are_looked_up_through_the_namespace(net, cluster, names_asked):
    pod, names = cluster.routed("10.246.0.2"), {"one.test": "203.0.113.9"}
    cluster.host_ip("address add 169.254.20.10 dev lo")
    with servers.name_server(cluster.host.bind("169.254.20.10", 53, socket.SOCK_DGRAM), names):
        found = net.run(*pod.flags, "--dns", "169.254.20.10", "servers", "getent", "hosts", *names)
    assert found.checked().split() == ["203.0.113.9", "one.test"]
    # The host's own name server is on its loopback.
    assert net.run(*pod.flags, "busybox", "cat", "/etc/resolv.conf").checked() == ""
    assert names_asked == []


def test_two_namespaces_with_one_address_are_kept_apart(net, cluster, tmp_path):
    with new_cluster(tmp_path) as other:
        web_server(net, "one", *cluster.on_bridge(2).flags)
        web_server(net, "two", *other.on_bridge(2).flags)
        assert [who_answers(each.host, "10.244.0.2") for each in (cluster, other)] == ["one", "two"]


def test_a_namespace_has_one_compartment_at_a_time_and_is_left_as_it_was(net, cluster):
    pod = cluster.on_bridge(2)
    before = pod.traces()
    web_server(net, "web", *pod.flags)
    second = net.run(*pod.flags, "busybox", "true")
    assert (second.code, "another compartment has joined it" in second.err) == (125, True)
    assert who_answers(cluster.host, "10.244.0.2") == "web"

    net("stop", "-t", "0", "web").checked()
    assert pod.traces() == before
    with servers.serving(cluster.host.bind(HOST_V4, 80), tell_peer):
        assert pod.run(f"curl -qsS --noproxy * {HOST_V4}").checked() == "10.244.0.2\n"

    pod.ip("address del 10.244.0.2/24 dev eth0", "address add 10.244.0.3/24 dev eth0")
    net("start", "web").checked()
    wait_until(lambda: net("logs", "web").out.count("ready") == 2, "it listens again")
    assert who_answers(cluster.host, "10.244.0.3") == "web"


def test_it_is_still_joined_after_the_network_process_has_died(net, cluster):
    def processes():
        return re.findall(r"the network process is (\d+)", net.logs())

    web_server(net, "web", *cluster.routed("10.246.0.2").flags)
    first = processes()[-1]
    os.kill(int(first), signal.SIGKILL)
    wait_until(lambda: processes()[-1] != first, "another has started")
    assert who_answers(cluster.host, "10.246.0.2") == "web"


def test_what_a_killed_daemon_leaves_does_not_block_the_next(offline, cluster):
    pod = cluster.on_bridge(2)
    before = pod.traces()
    offline.detach("sleep 1000", *pod.flags)
    daemon = offline.status()["pid"]
    os.kill(daemon, signal.SIGKILL)
    wait_until(lambda: not is_alive(daemon) and "bulkhead0" not in pod.traces(), "the tap is gone")
    assert "ingress" in pod.traces()

    web_server(offline, "web", *pod.flags)
    assert who_answers(cluster.host, "10.244.0.2") == "web"
    offline("node", "stop").checked()
    assert pod.traces() == before


def test_the_namespaces_loopback_leads_to_the_compartments(net, cluster):
    pod, sent = cluster.on_bridge(2), os.urandom(2 << 20)
    script = "busybox httpd -p 127.0.0.1:80 -h /etc; busybox nc -ll -p 7 -e cat & "
    script += "until busybox nc localhost 7 </dev/null; do :; done; echo ready; wait"
    net.detach(script, "--name", "web", "--hostname", "web", *pod.flags)
    net.await_log("web", "ready")
    for place in ["127.0.0.1", "[::1]"]:
        assert pod.run(f"curl -qsSg --noproxy * {place}/hostname").checked() == "web\n"

    with dial(pod, "127.0.0.1", 7) as stream, ThreadPoolExecutor(1) as reader:
        echoed = reader.submit(lambda: b"".join(iter(lambda: stream.recv(1 << 16), b"")))
        stream.sendall(sent)
        stream.shutdown(socket.SHUT_WR)
        assert echoed.result() == sent
    with pytest.raises(ConnectionResetError), dial(pod, "127.0.0.1", 81) as stream:
        stream.recv(1)


def test_it_starts_though_its_loopback_cannot_be_forwarded(net, cluster):
    pod = cluster.on_bridge(2, "address del 127.0.0.1/8 dev lo")
    web_server(net, "web", *pod.flags)
    assert who_answers(cluster.host, "10.244.0.2") == "web"
    assert f'"{pod.path}" will not be forwarded: cannot listen on its loopback' in net.logs()


def test_a_namespace_with_only_a_loopback_is_no_network(net, cluster):
    links = net.run(*cluster.empty().flags, "servers", "ip", "-json", "link").checked()
    assert [link["ifname"] for link in json.loads(links)] == ["lo"]


@pytest.mark.parametrize(
    ("lines", "cause"),
    [
        ("ip link add net1 up type bridge", "several interfaces (eth0, net1)"),
        ("ip address add 10.9.0.2/24 dev eth0", "a second address of one IP version, 10.9.0.2"),
        ("ip address add 10.9.0.2 dev lo", "the address 10.9.0.2 beside those of eth0"),
        ("ip link set eth0 down", "eth0 is down"),
        ("ip link set eth0 arp off", "eth0 does without ARP"),
        (
            "ip rule add from 10.244.0.2 table 9 priority 5",
            "routing rule of its own, at priority 5",
        ),
        ("iptables -t nat -A OUTPUT -p tcp -j ACCEPT", "a firewall of its own (table nat)"),
        (
            "tc qdisc add dev eth0 ingress; tc filter add dev eth0 ingress u32 match u8 0 0",
            "eth0 has a tc filter on ingress",
        ),
    ],
)
def test_a_shape_that_cannot_be_honoured_is_refused_by_name(net, cluster, lines, cause):
    pod = cluster.on_bridge(2)
    for line in lines.split(";"):
        pod.run(line).checked()
    before = pod.traces()
    result = net.run(*pod.flags, "busybox", "true")
    assert (result.code, f"{cause}, which is not supported" in result.err) == (125, True), (
        result.err
    )
    assert pod.traces() == before


def test_a_bad_path_or_flag_is_refused_with_its_cause(net, host, cluster, tmp_path):
    os.mkfifo(tmp_path / "pipe")
    good = f"ns:{cluster.on_bridge(2).path}"
    for flags, cause in [
        ("ns:", "expected the path"),
        (f"ns:{tmp_path}/absent", "No such file"),
        (f"ns:{tmp_path}/pipe", "not a network namespace"),
        (f"ns:{host.path.with_name('mnt')}", "not a network namespace"),
        (f"ns:{host.path}", "the host's own"),
        (f"{good} -p 80", "-p and `--network ns:PATH` conflict"),
        (f"{good} --allow one.test", "--allow and `--network ns:PATH` conflict"),
        (f"{good} --dns 127.0.0.1", "not on a loopback"),
    ]:
        result = net.run("--network", *flags.split(), "busybox", "true")
        assert (result.code, cause in result.err) == (125, True), result.err
