"""Compartments on one node share nothing that they can change."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

from support.commands import Result


def test_a_write_reaches_neither_a_neighbour_nor_the_image(debian):
    look = ["busybox", "sh", "-c", "cat /etc/passwd; ls /etc /tmp /dev/shm"]
    pristine = debian.run(*look).checked()
    change = "echo > /etc/passwd > /etc/new > /tmp/new > /dev/shm/new && echo changed && cat"
    with debian.background("run", "--rm", "-i", "busybox", "sh", "-c", change) as writer:
        assert writer.stdout.readline() == b"changed\n"
        assert debian.run(*look).checked() == pristine
    assert debian.run(*look).checked() == pristine


def test_a_neighbours_processes_cannot_be_seen_or_signalled(debian):
    script = "echo ready; cat; echo alive"
    with debian.background("run", "--rm", "-i", "busybox", "sh", "-c", script) as neighbour:
        assert neighbour.stdout.readline() == b"ready\n"
        probe = "echo /proc/[0-9]*; kill -KILL -1"
        assert debian.run("busybox", "sh", "-c", probe).out == "/proc/1\n"
        assert neighbour.communicate() == (b"alive\n", b"")


def test_spinning_neighbours_on_every_cpu_do_not_stop_a_run(debian, cpus):
    spin = ["run", "--rm", "busybox", "sh", "-c", "echo ready; while :; do :; done"]
    with ExitStack() as spinners:
        for _ in range(cpus + 1):
            assert spinners.enter_context(debian.background(*spin)).stdout.readline() == b"ready\n"
        assert debian.run("busybox", "echo", "served") == Result(0, "served\n")


def test_concurrent_runs_each_get_their_own_streams_and_status(debian):
    def run(number):
        script = f"cat; exit {number}"
        return debian.run("-i", "busybox", "sh", "-c", script, stdin=f"{number}\n".encode() * 999)

    with ThreadPoolExecutor(20) as pool:
        assert list(pool.map(run, range(60))) == [Result(n, f"{n}\n" * 999) for n in range(60)]
