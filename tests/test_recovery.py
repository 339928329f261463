"""What is left when the command, the daemon or QEMU ends, at whatever moment."""

import json
import os
import random
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from support.commands import Result, is_alive, wait_until

COUNTER = "echo x >> /count; wc -l < /count"
SLEEPER = f"{COUNTER}; sleep 1000"


def test_node_stop_saves_files_and_reading_them_starts_no_node(busybox):
    sleeper = busybox.detach(SLEEPER)
    busybox.await_log(sleeper, "1")
    busybox("node", "stop").checked()

    assert busybox.ending(sleeper) == ("exited", 137, "signal")
    assert busybox("logs", "-f", sleeper) == Result(0, "1\n")
    assert busybox("wait", sleeper) == Result(0, "137\n")
    assert len(busybox.rows("ps", "-a")) == 1
    assert busybox("exec", sleeper, "true").code == 1
    assert not busybox.status()["running"]

    busybox("start", sleeper).checked()
    busybox.await_log(sleeper, "2")
    busybox("node", "stop").checked()
    busybox("rm", sleeper).checked()
    assert not busybox.status()["running"]


def test_a_new_node_starts_those_whose_policy_says_so(busybox):
    for name, policy in [("a", "always"), ("b", "unless-stopped"), ("c", "unless-stopped")]:
        busybox.detach(SLEEPER, "--name", name, "--restart", policy)
    busybox.detach(SLEEPER, "--name", "d", "--restart", "on-failure")
    busybox("kill", "a", "c").checked()
    busybox("node", "stop").checked()
    busybox("node", "start").checked()
    wait_until(lambda: len(busybox.rows("ps")) >= 2, "they have started")
    assert {row["name"] for row in busybox.rows("ps")} == {"a", "b"}


@pytest.mark.parametrize("victim", ["pid", "qemu_pid"])
def test_a_lost_node_is_reported_and_the_last_saved_files_remain(busybox, victim):
    sleeper = busybox.detach(SLEEPER)
    busybox.await_log(sleeper, "1")
    busybox("restart", "-t", "0", sleeper).checked()
    busybox.await_log(sleeper, "2")
    status = busybox.status()
    with busybox.background("wait", sleeper) as waiter:
        os.kill(status[victim], signal.SIGKILL)
        assert waiter.communicate() == (b"255\n", b"")
    wait_until(lambda: not any(is_alive(status[key]) for key in ("pid", "qemu_pid")), "both end")

    assert busybox("ps", "-q") == Result(0)
    assert busybox.ending(sleeper) == ("exited", 255, "node lost")
    started = busybox("start", sleeper)
    assert (started.code, "node was lost" in started.err) == (0, True)
    busybox.await_log(sleeper, "1\n2\n2\n")


def test_a_node_that_hangs_can_still_be_stopped(busybox):
    sleeper = busybox.detach(SLEEPER)
    busybox.qmp("stop")
    busybox("node", "stop").checked()
    assert busybox.ending(sleeper) == ("exited", 255, "node lost")


def test_killing_an_attached_command_ends_the_compartment_and_saves_it(node):
    with node.background("run", "--name", "left", "busybox", "sh", "-c", SLEEPER) as client:
        assert client.stdout.readline() == b"1\n"
    assert node("wait", "left") == Result(0, "137\n")
    node("start", "left").checked()
    node.await_log("left", "2")


@pytest.mark.parametrize("victim", ["command", "pid", "qemu_pid"])
def test_a_kill_at_any_moment_leaves_nothing_stale(busybox, victim):
    moments = random.Random(0)
    for _ in range(6):
        busybox("node", "start").checked()
        status = busybox.status()
        with busybox.background("run", "busybox", "sh", "-c", COUNTER) as client:
            time.sleep(moments.uniform(0, 0.1))
            os.kill(client.pid if victim == "command" else status[victim], signal.SIGKILL)
            client.wait()
        if victim != "command":
            wait_until(lambda pid=status["qemu_pid"]: not is_alive(pid), "QEMU has ended")
    wait_until(lambda: not busybox.rows("ps"), "nothing runs")
    for row in busybox.rows("ps", "-a"):
        assert busybox("start", "-a", row["id"]).checked() in ("1\n", "2\n")
        busybox("rm", row["id"]).checked()
    assert not list(busybox.home.glob("state/compartments/*"))


def test_twenty_first_commands_start_one_node(busybox):
    with ThreadPoolExecutor(20) as pool:
        identities = set(pool.map(lambda _: busybox.detach("sleep 1000"), range(20)))
    assert {row["id"] for row in busybox.rows("ps")} == identities
    assert busybox.logs().count("starting build") == 1


def test_idle_compartments_cost_the_daemon_no_descriptors(node):
    descriptors = Path(f"/proc/{node.status()['pid']}/fd")
    node.detach("echo ready; sleep 1000")
    before = len(list(descriptors.iterdir()))
    for _ in range(20):
        node.detach("echo ready; sleep 1000")
    wait_until(lambda: len(list(descriptors.iterdir())) <= before, "the descriptors are closed")


@pytest.mark.parametrize("text", ["{", json.dumps({"version": 99})])
def test_an_unreadable_record_is_reported_and_can_be_removed(node, text):
    damaged, whole = node.detach("true", "--name", "damaged"), node.detach("true")
    node("wait", damaged).checked()
    (node.home / "state/compartments" / damaged / "record.json").write_text(text)
    listed = node("ps", "-aq", "--no-trunc")
    assert (listed.out, damaged in listed.err) == (whole + "\n", True)
    assert node("start", "damaged").code == 1
    node("rm", "damaged").checked()
    node.detach("true", "--name", "damaged")


def test_a_damaged_layer_stops_a_start_and_is_left_alone(node):
    node("run", "--name", "counter", "busybox", "sh", "-c", COUNTER).checked()
    (layer,) = node.home.glob("state/compartments/*/changes.tar")
    layer.write_bytes(b"damaged" * 100)
    result = node("start", "-a", "counter")
    assert (result.code, "cannot restore" in result.err) == (1, True)
    assert (layer.read_bytes(), node.ending("counter")) == (b"damaged" * 100, ("exited", 0, "exit"))
