"""`snapshot` and `clone`."""

import socket

from support.commands import wait_until
from support.network import ONE, address_of, web_server, who_answers

# Runs each line of its input, with a thread, a child process, shared memory and sockets at hand.
OBEDIENT = """
import mmap, os, queue, socket, sys, threading, time
shared, (ours, theirs), count = mmap.mmap(-1, 1), socket.socketpair(), 0
if os.fork() == 0:
    while byte := theirs.recv(1):
        shared[0] += byte[0]
        theirs.send(b".")
listener = socket.create_server(("127.0.0.1", 7))
def echo():
    while True:
        connection = listener.accept()[0]
        while data := connection.recv(99):
            connection.send(data)
threading.Thread(target=echo, daemon=True).start()
old = socket.create_connection(("127.0.0.1", 7))
file = open("/tmp/file", "w+")
file.write("before "); file.flush()
print("ready", flush=True)
for line in sys.stdin:
    exec(line)
"""

USE_EVERYTHING = """
count += 1; ours.send(b"\\5"); ours.recv(1); file.write("after"); file.seek(0)
old.send(b"old"); heard = old.recv(9); old.close()
new = socket.create_connection(("127.0.0.1", 7)); new.send(b"new"); heard += new.recv(9)
print(count, shared[0], file.read(), heard.decode(), flush=True)
"""


def snapshot_of(node, code, *flags, image="debian"):
    command = ["python3", "-c", code]
    node("run", "-di", "--name", "original", *flags, image, *command).checked()
    node.await_log("original", "ready")
    assert node("snapshot", "original", "still").checked() == "still\n"


def in_clone(node, lines):
    return node("clone", "-i", "--rm", "still", stdin=lines.encode()).checked()


def test_each_clone_has_the_processes_threads_files_and_sockets_to_itself(node):
    snapshot_of(node, OBEDIENT)
    for _ in range(2):
        assert in_clone(node, USE_EVERYTHING) == "1 5 before after oldnew\n"
    assert node("exec", "original", "cat", "/tmp/file").checked() == "before "

    node("exec", "original", "sh", "-c", "echo later > /tmp/file").checked()
    node("rm", "-f", "original").checked()
    assert in_clone(node, USE_EVERYTHING) == "1 5 before after oldnew\n"


def test_clones_draw_their_own_random_numbers_and_know_the_time(node):
    snapshot_of(node, OBEDIENT)
    code = "print(os.urandom(16).hex(), open('/dev/urandom', 'rb').read(16).hex(), time.time())"
    first, second = (in_clone(node, code).split() for _ in range(2))
    assert len({*first[:2], *second[:2]}) == 4
    now = float(node.run("busybox", "date", "+%s").checked())
    assert float(first[2]) < float(second[2])
    assert abs(now - float(second[2])) < 30


def test_a_sleep_and_a_timer_go_on_in_a_clone(node):
    code = """
import signal, time
rung = []
signal.signal(signal.SIGALRM, lambda *_: rung.append(1))
signal.setitimer(signal.ITIMER_REAL, 0.02, 0.02)
print("ready", flush=True)
import select, sys
while not select.select([sys.stdin], [], [], 0)[0]:
    time.sleep(0.05)
rung.clear()
while len(rung) < 3:
    signal.pause()
print("rung")
"""
    snapshot_of(node, code)
    assert in_clone(node, "go\n") == "rung\n"


def test_a_snapshot_amid_output_loses_and_repeats_nothing(node):
    script = (
        "echo ready; i=0; while :; do echo $((i += 1)); head -c 9 /dev/urandom >/dev/null; done"
    )
    node.detach(script, "--name", "original")
    node.await_log("original", "ready")
    for round in range(10):
        node("snapshot", "original", f"s{round}").checked()
        with node.background("clone", "--rm", f"s{round}") as clone:
            numbers = [int(clone.stdout.readline()) for _ in range(20)]
        assert numbers == list(range(numbers[0], numbers[0] + 20))
    node("kill", "original").checked()
    numbers = list(map(int, node("logs", "original").checked().split()[1:]))
    assert numbers == list(range(1, len(numbers) + 1))


def test_a_clone_is_a_compartment_like_any_other(node):
    node.detach("echo kept > /file; echo ready; exec sleep 1000", "--name", "original", "--rm")
    node.await_log("original", "ready")
    node("snapshot", "original", "first").checked()
    node("clone", "-d", "--name", "child", "first").checked()
    node("exec", "child", "sh", "-c", "echo more >> /file").checked()
    node("snapshot", "child", "second").checked()
    node("clone", "-d", "--name", "grandchild", "second").checked()
    assert [row["name"] for row in node.rows("snapshots")] == ["first", "second"]
    node("rms", "first", "second").checked()
    node("rm", "-f", "original", "child").checked()

    node("kill", "grandchild").checked()
    assert node.ending("grandchild") == ("exited", 137, "signal")
    assert "kept\nmore\n" in node("cp", "grandchild:/file", "-").checked()
    node("start", "grandchild").checked()
    node.await_log("grandchild", "ready")


def test_a_clone_has_a_terminal_of_its_own(node):
    node("run", "-dit", "--name", "original", "busybox", "sh").checked()
    node.await_log("original", "#")
    node("snapshot", "original", "still").checked()
    with node.terminal("clone", "-i", "--rm", "still") as terminal:
        terminal.type("echo $((6 * 7)); exit 3\n")
        terminal.expect("42")
        assert terminal.wait() == 3


def test_clones_share_pages_and_all_is_freed_in_the_end(node):
    free = node.idle_free_memory()
    snapshot_of(node, "held = bytearray(b'x') * (64 << 20)\n" + OBEDIENT, "-m", "100m")
    clones = [node("clone", "-d", "--rm", "still").checked().strip() for _ in range(20)]
    assert free - node.status()["memory_free"] < (100 + len(clones)) << 20
    # The limit is on what it does not share.
    assert in_clone(node, "more = bytearray(held); print(len(more) >> 20)") == "64\n"
    greedy = node("clone", "-i", "--rm", "still", stdin=b"more = bytearray(held) * 2")
    assert greedy.code == 137

    node("rms", "still").checked()
    node("rm", "-f", "original", *clones).checked()
    wait_until(lambda: free - node.idle_free_memory() < 1 << 20, "the template is freed")


def test_a_snapshot_that_finds_no_room_moves_no_page(node):
    node("budget", "create", "-m", "100m", "team").checked()
    code = "held = b'x' * (50 << 20); print('ready', flush=True); input()"
    flags = ["--name", "original", "--budget", "team", "--memory-reservation", "70m"]
    node("run", "-di", *flags, "debian", "python3", "-c", code).checked()
    node.await_log("original", "ready")
    assert "memory" in node("snapshot", "original", "still").err
    assert node.inspect("original")["Usage"]["Memory"] > 50 << 20
    assert node.run("--budget", "team", "busybox", "echo", "room").checked() == "room\n"


def test_page_tables_that_many_processes_share_do_not_hold_the_supervisor_up(node):
    code = """
import mmap, os, signal
untouched = mmap.mmap(-1, 8 << 30, mmap.MAP_PRIVATE, mmap.PROT_READ)
untouched.madvise(22)  # MADV_POPULATE_READ
for _ in range(500):
    os.fork() or signal.pause()
print("ready", flush=True)
input()
print("woken")
"""
    snapshot_of(node, code)
    assert in_clone(node, "\n") == "woken\n"


def test_a_clone_that_was_caught_between_two_waits_knows_that_it_is_one(node):
    # Timers that are set ring the event thread's bell, and the quota stops it anywhere.
    code = """
import os, select, signal, sys
print("ready", flush=True)
while not select.select([sys.stdin], [], [], 0)[0]:
    signal.setitimer(signal.ITIMER_REAL, 100)
    signal.setitimer(signal.ITIMER_REAL, 50)
print(os.urandom(8).hex())
"""
    snapshot_of(node, code, "--cpus", "0.5")
    for _ in range(15):
        assert len({in_clone(node, "\n") for _ in range(2)}) == 2
        node("rms", "still").checked()
        node("snapshot", "original", "still").checked()


def test_a_clone_listens_at_its_own_address(net, host):
    old = web_server(net, "web", "-p", "8080:80")
    net("snapshot", "web", "still").checked()
    net("clone", "-d", "--name", "twin", "-p", "8081:80", "still").checked()
    net("exec", "twin", "sh", "-c", "echo twin > /etc/hostname").checked()
    assert [who_answers(host, f"127.0.0.1:{port}") for port in (8080, 8081)] == ["web", "twin"]
    hosts = net("exec", "twin", "cat", "/etc/hosts").checked()
    assert f"{address_of(net, 'twin')}\tweb-host" in hosts
    assert f"{old}\t" not in hosts


def test_a_connection_to_another_machine_stays_the_originals(net, host):
    code = f"""
import socket, sys
outside = socket.create_connection(("{ONE}", 7000))
listener = socket.create_server((outside.getsockname()[0], 7))
print("ready", flush=True)
try:
    print(outside.recv(9).decode(), flush=True)
except ConnectionResetError:
    socket.create_connection((socket.gethostname(), 7))
    socket.create_connection(("{ONE}", 7000)).send(b"anew")
"""
    with host.bind(ONE, 7000) as server:
        server.listen()
        snapshot_of(net, code, "--network", "nat", image="servers")
        with server.accept()[0] as first:
            assert in_clone(net, "") == ""
            with server.accept()[0] as second:
                assert second.recv(9, socket.MSG_WAITALL) == b"anew"
            first.send(b"hello")
            net.await_log("original", "hello")


def test_what_cannot_be_done_is_refused_with_the_reason(node):
    def refusal(*arguments):
        result = node(*arguments)
        assert result.code != 0
        return result.err

    node("budget", "create", "team").checked()
    node.detach("sleep 1000", "--name", "sleeper", "--budget", "team")
    image = node.inspect("sleeper")["Image"]  # By name it may only lose one of several tags.
    assert "invalid" in refusal("snapshot", "sleeper", "../x")
    assert "no such compartment" in refusal("snapshot", "nobody", "still")
    assert "no such snapshot" in refusal("clone", "still") + refusal("rms", "still")
    node("pause", "sleeper").checked()
    assert "is paused" in refusal("snapshot", "sleeper", "still")
    node("unpause", "sleeper").checked()
    node("snapshot", "sleeper", "still").checked()
    assert "exists already" in refusal("snapshot", "sleeper", "still")
    assert "has no network" in refusal("clone", "-p", "80", "still")
    node("exec", "-d", "sleeper", "sleep", "1000").checked()
    assert "is running an `exec`" in refusal("snapshot", "sleeper", "other")
    node("kill", "sleeper").checked()
    assert "is not running" in refusal("snapshot", "sleeper", "other")
    node("rm", "sleeper").checked()
    assert "snapshot still" in refusal("budget", "rm", "team")
    assert "snapshot still" in refusal("rmi", image)


def test_snapshots_end_with_their_node(busybox):
    busybox("snapshot", busybox.detach("sleep 1000"), "still").checked()
    busybox("node", "stop").checked()
    assert busybox("snapshots", "-q").checked() == ""
