"""The writable layer spills to a disk when its files outgrow the compartment's memory."""

import random

import pytest

from support import commands
from support.archives import tar
from support.commands import Result, wait_until
from support.spilling import has_disk, script

pytestmark = pytest.mark.usefixtures("spilling_image")

SMALL = ["-m", "32m"]


def idle_after(node, name, steps, *flags):
    command = script(f"{steps}; echo ready; exec sleep 1000")
    node("run", "-d", "--init", "--name", name, *flags, *command).checked()
    wait_until(lambda: node("logs", name) != Result(0), "it has logged something")
    assert node("logs", name) == Result(0, "ready\n")


def test_a_file_far_larger_than_memory_is_written_and_read_back(node):
    steps = "step write_large /large 512; step check_large /large 512"
    assert node.run("-m", "128m", *script(steps)) == Result(0)


def test_many_small_files_spill(node):
    assert node.run(*SMALL, "-w", "/many", *script("step small_files 4000")) == Result(0)


def test_the_model_holds_on_linux(spilling_program, tmp_path):
    command = [spilling_program, "--helper", "against_a_model", "1"]
    assert commands.run(command, cwd=tmp_path) == Result(0)


def test_spilled_files_are_overwritten_cut_punched_and_mapped(node):
    seed = random.randrange(1 << 31)
    done = node.run(*SMALL, "-w", "/files", *script(f"step against_a_model {seed}"))
    assert done == Result(0), f"with the seed {seed}"


def test_a_spilled_program_runs_and_a_running_one_outlasts_a_spill(node):
    steps = """
    cp /bin/spilling /idle; cp /bin/spilling /running
    /running --helper write_large /large 64
    /idle --helper check_large /large 64
    cmp /running /bin/spilling"""
    assert node.run(*SMALL, *script(steps)) == Result(0)


@pytest.mark.parametrize("size", [24, 96])
def test_a_process_that_needs_the_memory_of_files_gets_it(node, size):
    steps = f"step write_large /file {size}; step take_memory 48; step check_large /file {size}"
    assert node.run("-m", "64m", *script(steps)) == Result(0)


def test_processes_that_run_short_together_all_wait_for_one_file_to_spill(node):
    steps = """
    step write_large /file 40
    for each in 1 2 3 4; do step take_memory 10 & pids="$pids $!"; done
    for pid in $pids; do wait $pid; done"""
    assert node.run("-m", "64m", *script(steps)) == Result(0)


def test_the_quota_gives_enospc_and_deleting_frees_it(node):
    steps = "step fill /first; rm /first; step fill /second"
    sizes = node.run(*SMALL, "--storage-opt", "size=48m", *script(steps)).checked().split()
    assert [44 << 20 < int(size) <= (48 + 32) << 20 for size in sizes] == [True, True], sizes


def test_a_quota_of_nothing_leaves_only_memory(node):
    size = node.run(*SMALL, "--storage-opt", "size=0", *script("step fill /file")).checked()
    assert 16 << 20 < int(size) < 32 << 20


def test_only_a_large_job_gets_a_disk_and_then_no_snapshot(node):
    idle_after(node, "job", "step write_large /small 8; step check_large /small 8", "-m", "64m")
    assert not has_disk(node, "job")
    node("snapshot", "job", "before").checked()

    node("exec", "job", "spilling", "--helper", "write_large", "/large", "80").checked()
    assert has_disk(node, "job")
    refused = node("snapshot", "job", "after")
    assert (refused.code, "disk" in refused.err) == (1, True), refused
    assert node("snapshots", "-q") == Result(0, "before\n")
    node("exec", "job", "spilling", "--helper", "check_large", "/large", "80").checked()


def test_spilled_files_are_kept_across_a_stop_and_a_start(node):
    # More than twice the memory, which is all that a layer without a disk may save.
    steps = "if [ -e /large ]; then step check_large /large 40; echo same; fi"
    steps += "; [ -e /large ] || step write_large /large 40"
    assert node("run", "--name", "kept", "-m", "16m", *script(steps)) == Result(0)
    assert node("start", "-a", "kept") == Result(0, "same\n")
    assert not node.inspect("kept")["State"]["Error"]


def test_a_killed_driver_costs_the_writer_nothing(node):
    steps = """
    step write_large /kept 40; echo spilled
    until [ -e /enough ]; do step write_large /large 40; step check_large /large 40; done
    step check_large /kept 40"""
    with node.background("run", "--rm", "--name", "writer", *SMALL, *script(steps)) as writer:
        assert writer.stdout.readline() == b"spilled\n"
        before = node.status()["disk_restarts"]
        for restarts in range(before + 1, before + 4):
            node("node", "restart-driver", "disk").checked()
            wait_until(lambda goal=restarts: node.status()["disk_restarts"] == goal, "it is back")
        node("cp", "-", "writer:/", stdin=tar({"enough": b""})).checked()
        assert (writer.communicate(), writer.returncode) == ((b"", b""), 0)
