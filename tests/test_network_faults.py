"""Transfers survive a driver that dies and a link that loses frames."""

import hashlib
import os
import re
import signal
import statistics
import threading

from support import servers
from support.commands import wait_until
from support.lossy_link import lossy_link
from support.network import ONE, outcomes, web_server, who_answers

KILLS = 9

# For each line of input, it reads more than the node can have buffered, and then prints the longest
# wait for data since it last did. At the end it prints the checksum.
DOWNLOAD = f"""
import hashlib, select, socket, sys, time
server, checksum = socket.create_connection(("{ONE}", 80)), hashlib.sha256()
longest, to_read, asked = 0, None, time.monotonic()
while data := server.recv(1 << 16):
    longest = max(longest, time.monotonic() - asked)
    checksum.update(data)
    if to_read is None:
        if select.select([sys.stdin], [], [], 0)[0] and sys.stdin.readline():
            to_read = 2 << 20
    elif (to_read := to_read - len(data)) <= 0:
        print(longest, flush=True)
        longest, to_read = 0, None
    asked = time.monotonic()
print(checksum.hexdigest())
"""


def test_a_download_survives_its_driver_with_short_pauses(net, host):
    checksum, enough = hashlib.sha256(), threading.Event()

    def stream(connection, *_):
        while not enough.is_set():
            checksum.update(block := os.urandom(1 << 16))
            connection.sendall(block)

    def restarts():
        return net.status()["network_driver_restarts"]

    command = ["run", "--rm", "-i", "--network", "nat", "servers", "python3", "-c", DOWNLOAD]
    with servers.serving(host.bind(ONE, 80), stream), net.background(*command) as download:

        def longest_wait():
            os.write(download.stdin.fileno(), b"\n")
            return float(download.stdout.readline())

        longest_wait()
        before, pauses = restarts(), []
        for kills in range(1, KILLS + 1):
            net("node", "restart-driver", "net").checked()
            assert restarts() == before + kills
            pauses.append(longest_wait())
        enough.set()
        assert download.stdout.read().decode() == checksum.hexdigest() + "\n"
    print("pauses in ms:", *(round(1000 * pause) for pause in pauses))
    # A busy host can lengthen any one pause. A slow restart, or a wait for TCP's timer, is in most.
    assert statistics.median(pauses) < 0.1


def test_what_a_program_wrote_before_it_ended_reaches_a_neighbour_that_reads_late(net):
    net("network", "create", "late").checked()
    serve = "c = socket.create_server(('', 80)); print(flush=True); c = c.accept()[0]; input()"
    serve += "; print(len(c.makefile('rb').read()))"
    # More than the reader's buffer holds, and less than both do.
    send = "socket.create_connection(('reader', 80)).sendall(bytes(400_000)); print(flush=True)"

    def python(script, *flags):
        command = ["servers", "python3", "-c", f"import os, socket; {script}; os._exit(0)"]
        return net.background("run", "--rm", "--network", "late", *flags, *command)

    with python(serve, "-i", "-e", "PYTHONUNBUFFERED=1", "--name", "reader") as reader:
        reader.stdout.readline()
        with python(send) as writer:
            writer.stdout.readline()
            os.write(reader.stdin.fileno(), b"\n")
            assert reader.stdout.read() == b"400000\n"


def test_a_network_process_that_dies_comes_back_with_its_ports_names_and_rules(net, host):
    def processes():
        return re.findall(r"the network process is (\d+)", net.logs())

    net("network", "create", "team").checked()
    web_server(net, "web", "--network", "team", "-p", "8080:80")
    first = processes()[-1]
    os.kill(int(first), signal.SIGKILL)
    wait_until(lambda: processes()[-1] != first, "another has started")
    assert who_answers(host, "127.0.0.1:8080") == "web"
    expected = {"web": "reached", "one.test": "unknown"}
    assert outcomes(net, "--network team --allow web", list(expected)) == expected


def test_a_transfer_through_a_tap_is_whole_despite_loss_and_reordering(net, host):
    data = os.urandom(1_000_000)
    script = f"exec 3<> /dev/tcp/198.51.100.1/7; head -c {len(data)} <&3 & cat >&3; wait"
    flags = ["-i", "--network", "wire", "--ip", "198.51.100.2"]
    with (
        lossy_link(host, "wire", "198.51.100.1/24") as directions,
        servers.serving(host.bind("198.51.100.1", 7), servers.echo),
    ):
        net("network", "create", "--subnet", "198.51.100.0/24", "--tap", "wire", "wire").checked()
        echoed = net.run(*flags, "servers", "bash", "-c", script, stdin=data).checked()
    assert hashlib.sha256(os.fsencode(echoed)).digest() == hashlib.sha256(data).digest()
    assert all(each.lost > 0 and each.reordered > 0 for each in directions)


def test_a_tap_is_attached_to_a_running_node_and_again_when_it_is_made_anew(net, host):
    create = ["network", "create", "--subnet", "203.0.113.0/24", "--tap", "lan", "lan"]
    for mtu in [1400, 9000]:
        host.ip("tuntap add lan mode tap", "address add 203.0.113.1/24 dev lan")
        host.ip(f"link set lan mtu {mtu} up")
        if mtu == 1400:
            net(*create).checked()
        assert "--ip" in net.run("--network", "lan", "busybox", "true").err
        web_server(net, "web", "--network", "lan", "--ip", "203.0.113.2", "-p", "8080:80")
        assert net.inspect("web")["NetworkSettings"]["Mtu"] == mtu
        assert who_answers(host, "203.0.113.2") == who_answers(host, "127.0.0.1:8080") == "web"
        net("rm", "-f", "web").checked()
        host.ip("link delete lan")
    assert "no interface" in net.run("--net", "lan", "--ip", "203.0.113.2", "busybox", "true").err
