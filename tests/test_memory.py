"""A compartment gives back every page, however it ends."""

import pytest

from support.commands import wait_until

UNTIDY_RUNS = [
    ["debian", "true"],
    ["debian", "dash", "-c", "seq 1000 | sort > /file; cp /file /tmp; echo >> /etc/passwd"],
    ["busybox", "sh", "-c", "sleep 1000 & yes > /dev/null & exit 1"],
    ["debian", "/tests/threads", "exit_ends_threads_that_spin_or_sleep"],
    ["debian", "/missing"],
]


@pytest.mark.parametrize("cpus", [1, 2, 4], indirect=True)
def test_200_runs_leave_free_memory_where_it_was(debian):
    before = debian.idle_free_memory()
    codes = [debian.run(*run).code for run in UNTIDY_RUNS * 40]
    assert codes == [0, 0, 1, 0, 127] * 40
    assert debian.idle_free_memory() == before


def test_memory_in_use_shows_and_returns_when_the_client_is_killed(debian):
    before = debian.idle_free_memory()
    hold = "import time; held = b'x' * (64 << 20); print(flush=True); time.sleep(1000)"
    with debian.background("run", "--rm", "debian", "python3", "-c", hold) as client:
        assert client.stdout.readline() == b"\n"
        assert debian.status()["compartments"] == 1
        assert debian.status()["memory_free"] <= before - (64 << 20)
    assert debian.idle_free_memory() == before


def test_a_program_that_takes_all_memory_dies_alone(debian):
    before = debian.idle_free_memory()
    hog = "held = []\nwhile True: held.append(b'x' * (16 << 20))"
    with debian.background("run", "--rm", "-i", "busybox", "cat") as neighbour:
        wait_until(lambda: debian.status()["compartments"] == 1, "the neighbour runs")
        result = debian.run("debian", "python3", "-c", hog)
        assert result.code == 137 or "MemoryError" in result.err, result
        assert neighbour.communicate(b"still here") == (b"still here", b"")
    assert debian.idle_free_memory() == before
