"""`-p` and `port`."""

import os
import socket

import pytest

from support.commands import Result
from support.network import ONE, WEB_SERVER, address_of, web_server, who_answers

UDP_ECHO = """
import socket
server = socket.socket(type=socket.SOCK_DGRAM)
server.bind(("", 7))
print("ready", flush=True)
while True:
    server.sendto(*server.recvfrom(65535))
"""


def test_a_port_is_published_on_the_loopback_unless_told_otherwise(net, host):
    flags = f"-p 8080:80 -p [::1]:8081:80 -p {ONE}:8082:80 -p 0.0.0.0:8083:80"
    web_server(net, "web", *flags.split())
    for place in ["127.0.0.1:8080", "[::1]:8081", f"{ONE}:8082", f"{ONE}:8083", "127.0.0.1:8083"]:
        assert who_answers(host, place) == "web"
    for address, port in [(ONE, 8080), ("::1", 8080), ("127.0.0.1", 8082)]:
        with host.bind(address) as client, pytest.raises(ConnectionRefusedError):
            client.connect((address, port))


def test_port_ps_and_inspect_show_what_was_bound(net, host):
    with host.bind("127.0.0.1", 9000) as rival:
        rival.listen()
        flags = "-p 80 -p 8001-8002:81-82/udp -p 9000-9009:90 --allow one.test:443"
        web_server(net, "web", *flags.split())
    chosen = net("port", "web", "80").checked().strip()
    assert who_answers(host, chosen) == "web"
    assert net("port", "web").checked().splitlines() == [
        f"80/tcp -> {chosen}",
        "90/tcp -> 127.0.0.1:9001",
        "81/udp -> 127.0.0.1:8001",
        "82/udp -> 127.0.0.1:8002",
    ]
    assert net("port", "web", "81").code == 1
    assert "9001->90/tcp, 127.0.0.1:8001-8002->81-82/udp   web" in net("ps").checked()
    (row,) = net.rows("ps")
    listed = {"host_ip": "127.0.0.1", "host_port": 9001, "port": 90, "protocol": "tcp"}
    assert (row["network"], row["ports"][1]) == ("nat", listed)

    web = net.inspect("web")
    asked, bound = web["HostConfig"]["PortBindings"], web["NetworkSettings"]["Ports"]
    assert asked["90/tcp"] == [{"HostIp": "127.0.0.1", "HostPort": "9000-9009"}]
    assert bound["90/tcp"] == [{"HostIp": "127.0.0.1", "HostPort": "9001"}]
    assert (web["HostConfig"]["Confined"], web["HostConfig"]["Allow"]) == (True, ["one.test:443"])


def test_datagrams_of_any_size_come_back_to_the_client_that_sent_them(net, host):
    net("run", "-d", "--name", "echo", "-p", "7007:7/udp", "servers", "python3", "-c", UDP_ECHO)
    net.await_log("echo", "ready")
    with (
        host.bind("127.0.0.1", kind=socket.SOCK_DGRAM) as first,
        host.bind("127.0.0.1", kind=socket.SOCK_DGRAM) as second,
    ):
        for size in [0, 1, 1473, 65507]:
            sent = {client: os.urandom(size) for client in (first, second)}
            for client, datagram in sent.items():
                client.sendto(datagram, ("127.0.0.1", 7007))
            for client, datagram in sent.items():
                assert client.recvfrom(65535) == (datagram, ("127.0.0.1", 7007))


def test_a_port_in_use_stops_a_run_and_a_start_and_nothing_is_lost(net, host):
    web_server(net, "web", "-p", "8080:80")
    refused = net("run", "--name", "rival", "-p", "8079:79", "-p", "8080:80", "busybox", "true")
    assert (refused.code, "8080/tcp of 127.0.0.1: address already in use" in refused.err) == (
        125,
        True,
    )
    assert [row["name"] for row in net.rows("ps", "-a")] == ["web"]
    host.bind("127.0.0.1", 8079).close()

    net("kill", "web").checked()
    with host.bind("127.0.0.1", 8080) as rival:
        rival.listen()
        assert "address already in use" in net("start", "web").err
    net("start", "web").checked()
    net.await_log("web", "ready\nready")
    assert who_answers(host, "127.0.0.1:8080") == "web"


@pytest.mark.parametrize("keeping", [[], ["--rm"]])
@pytest.mark.parametrize("end", ["stop -t 0", "rm -f", None])
def test_a_port_is_free_as_soon_as_its_compartment_has_ended(net, host, keeping, end):
    flags = [*keeping, "--name", "web", "-p", "8080:80", "-p", "8080:80/udp"]
    if end:
        net.detach("sleep 1000", *flags)
        net(*end.split(), "web").checked()
    else:
        assert net("run", *flags, "busybox", "true") == Result(0)
    host.bind("127.0.0.1", 8080).close()
    host.bind("127.0.0.1", 8080, socket.SOCK_DGRAM).close()


def test_a_restarted_compartment_has_its_address_and_ports_again(net, host):
    script = f"trap 'exit 1' USR1; ({WEB_SERVER}) & wait"
    net.detach(script, "--name", "web", "--hostname", "web", "-p", "8080:80", "--restart", "always")
    net.await_log("web", "ready")
    address = address_of(net, "web")
    for runs, restart in enumerate(["kill -s USR1", "restart -t 0"], start=2):
        net(*restart.split(), "web").checked()
        net.await_log("web", "ready\n" * runs)
        assert (who_answers(host, "127.0.0.1:8080"), address_of(net, "web")) == ("web", address)
