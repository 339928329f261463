"""The node's life: starting, stopping, failing, and meeting other builds and users."""

import os
import re
import shutil
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import pytest

from support.commands import Result, is_alive, wait_until

NOBODY = 65534
SLEEPER = ["run", "--rm", "busybox", "sh", "-c", "echo ready; sleep 1000"]


def test_asking_about_a_node_or_stopping_it_starts_none(bulkhead):
    bulkhead("node", "stop").checked()
    assert bulkhead.status()["running"] is False


def test_a_node_has_the_size_that_it_was_started_with(bulkhead):
    bulkhead("node", "start", "--cpus", "3", "--memory", "256M").checked()
    status = bulkhead.status()
    assert (status["running"], status["cpus"], status["compartments"]) == (True, 3, 0)
    assert 192 << 20 < status["memory_free"] <= status["memory_total"] <= 256 << 20


@pytest.mark.parametrize(
    ("flag", "value"), [("--cpus", "0"), ("--memory", "much"), ("--memory", "1k")]
)
def test_an_impossible_size_is_refused(bulkhead, flag, value):
    result = bulkhead("node", "start", flag, value)
    assert result.code != 0
    assert re.search("cpu|memory", result.err.lower())
    assert not bulkhead.status()["running"]


def test_kvm_is_chosen_only_where_it_works(bulkhead):
    has_flag = re.search(r"\b(vmx|svm)\b", Path("/proc/cpuinfo").read_text())
    expected = "kvm" if has_flag and os.access("/dev/kvm", os.R_OK | os.W_OK) else "tcg"
    bulkhead("node", "start").checked()
    assert bulkhead.status()["accel"] == expected
    assert expected in bulkhead("doctor").out.lower()


def test_runs_that_race_to_start_a_node_share_one(busybox):
    def uses_of_the_node(_):
        return busybox.run("busybox", "echo", "hi").checked(), busybox.status()["qemu_pid"]

    with ThreadPoolExecutor(6) as pool:
        assert set(pool.map(uses_of_the_node, range(6))) == {("hi\n", busybox.status()["qemu_pid"])}


def test_stop_ends_the_processes_and_their_clients(busybox):
    with busybox.background(*SLEEPER) as client:
        assert client.stdout.readline() == b"ready\n"
        status = busybox.status()
        busybox("node", "stop").checked()
        assert not is_alive(status["qemu_pid"])
        assert client.wait() in (125, 137)
    wait_until(lambda: not is_alive(status["pid"]), "the daemon has ended")
    assert not busybox.status()["running"]


@pytest.mark.parametrize("victim", ["pid", "qemu_pid"])
def test_after_a_crash_the_client_is_told_and_the_next_run_starts_a_node(busybox, victim):
    with busybox.background(*SLEEPER) as client:
        assert client.stdout.readline() == b"ready\n"
        status = busybox.status()
        os.kill(status[victim], signal.SIGKILL)
        assert b"node" in client.stderr.read()
        assert client.wait() == 125
    wait_until(lambda: not is_alive(status["qemu_pid"]), "QEMU has ended")
    assert busybox.run("busybox", "echo", "again") == Result(0, "again\n")


def test_a_kernel_panic_leaves_a_backtrace_with_symbols(busybox):
    busybox("node", "start").checked()
    # Only a CPU that is in the kernel has a backtrace there, and an idle one stays there.
    registers = {"command-line": "info registers -a"}
    wait_until(lambda: "HLT=0" not in busybox.qmp("human-monitor-command", registers), "it is idle")
    busybox.qmp("inject-nmi")
    wait_until(lambda: not busybox.status()["running"], "the node has ended")
    _, panic, backtrace = busybox.logs().lower().partition("panic")
    assert panic
    assert len(re.findall(r"kernel::\w+", backtrace)) >= 2
    assert busybox.run("busybox", "true") == Result(0)


def clock_is_the_hosts(read_seconds):
    """The node's time must lie between two readings of the host's, give or take half a second."""
    before = time.time()
    return before - 0.5 <= read_seconds() <= time.time() + 0.5


def test_the_clock_follows_the_hosts_across_a_suspend(debian):
    def in_a_new_compartment():
        return float(debian.run("debian", "date", "+%s.%N").checked())

    def in_the_old_compartment():
        old.stdin.write(b"\n")
        old.stdin.flush()
        return float(old.stdout.readline())

    script = "while read; do echo $EPOCHREALTIME; done"
    with debian.background("run", "--rm", "-i", "debian", "bash", "-c", script) as old:
        assert clock_is_the_hosts(in_the_old_compartment)
        debian.qmp("stop")
        time.sleep(3)
        debian.qmp("cont")
        assert clock_is_the_hosts(in_a_new_compartment)
        assert clock_is_the_hosts(in_the_old_compartment)


def test_a_node_of_another_build_is_reported_and_can_be_stopped(busybox, tmp_path):
    busybox("node", "start").checked()
    build = busybox.status()["build"].encode()
    busybox("node", "stop").checked()

    # A second build would take minutes. The compiler may keep the name in two 8-byte halves.
    other = replace(busybox, binary=Path(shutil.copy(busybox.binary, tmp_path)))
    contents = other.binary.read_bytes()
    other.binary.write_bytes(contents.replace(build[:8], b"0" * 8))
    other("node", "start").checked()

    result = busybox.run("busybox", "true")
    assert result.code == 125
    assert "another build" in result.err
    assert "bulkhead node stop" in result.err
    busybox("node", "stop").checked()
    assert busybox.run("busybox", "true") == Result(0)


def test_a_missing_qemu_is_explained(busybox):
    without = replace(busybox, environment={"PATH": "/nowhere", "BULKHEAD_QEMU": ""})
    result, doctor = without.run("busybox", "true"), without("doctor")
    assert result.code == 125
    assert "qemu-system-x86" in result.err
    assert doctor.code != 0
    assert "qemu-system-x86" in doctor.out + doctor.err


def test_a_qemu_that_fails_is_quoted(busybox, tmp_path):
    qemu = tmp_path / "qemu"
    qemu.write_text("#!/bin/sh\necho out of luck >&2\nexit 1\n")
    qemu.chmod(0o755)
    result = replace(busybox, environment={"BULKHEAD_QEMU": str(qemu)}).run("busybox", "true")
    assert result.code == 125
    assert "out of luck" in result.err


def test_everything_works_without_root(bulkhead, busybox_tar):
    # The checkout may lie where another user cannot reach it.
    binary, image = (
        Path(shutil.copy(file, bulkhead.home)) for file in (bulkhead.binary, busybox_tar)
    )
    if os.geteuid() == 0:
        for path in (bulkhead.home, binary, image):
            os.chown(path, NOBODY, NOBODY)
        bulkhead.user = NOBODY
    bulkhead.binary = binary
    bulkhead("import", image, "busybox").checked()
    assert bulkhead.run("busybox", "id", "-u") == Result(0, "0\n")
    assert Path(f"/proc/{bulkhead.status()['qemu_pid']}").stat().st_uid != 0
