"""Limits are enforced outside the compartment. `make bench` measures how exactly."""

import json
import re
from contextlib import ExitStack
from pathlib import Path

import pytest

from support.commands import wait_until
from support.tenants import command, started

MEBIBYTE = 1 << 20

pytestmark = pytest.mark.usefixtures("tenants_image")


def grow(holder):
    holder.stdin.write(b"\n")
    holder.stdin.flush()
    return holder.stdout.readline() == b"ready\n"


def peak_memory(result):
    return int(re.findall(r"peak memory (\d+)", result.err)[0])


def test_a_program_that_passes_its_memory_limit_dies_there(node):
    result = node.run("--time", "-m", "32m", *command("neighbours hold 64"))
    assert result.code == 137
    assert "out of memory" in result.err
    assert 30 * MEBIBYTE < peak_memory(result) <= 32 * MEBIBYTE


def test_a_read_into_more_than_the_limit_is_fatal_too(node):
    command = ["busybox", "dd", "if=/dev/zero", "of=/dev/null", "bs=20M", "count=3"]
    assert node.run("-m", "15m", "busybox", *command).code == 137


def test_files_that_cannot_spill_count_as_memory(node):
    flags = ["--time", "-m", "16m", "--storage-opt", "size=0"]
    result = node.run(*flags, "busybox", "sh", "-c", "cat /dev/zero > /file")
    assert result.code != 0
    assert 15 * MEBIBYTE < peak_memory(result) <= 16 * MEBIBYTE


def test_the_largest_process_goes_and_the_compartment_carries_on(node):
    script = "python3 -c 'bytearray(b\"x\") * (99 << 20)'; echo $?"
    assert node.run("-m", "64m", "debian", "sh", "-c", script).out == "137\n"


def test_with_no_flags_a_tenant_gets_half_of_the_node(node):
    result = node.run("--time", *command("neighbours hold 600"))
    assert result.code == 137
    assert peak_memory(result) <= node.status()["memory_total"] / 2


def test_the_pids_limit_counts_the_first_process(node):
    assert node.run("--pids-limit", "10", *command("neighbours count_forks")).out == "9 EAGAIN\n"


@pytest.mark.parametrize(("cpuset", "mask"), [("0", "1\n"), ("1", "2\n")])
def test_a_compartment_runs_only_on_its_cpus(node, cpuset, mask):
    assert node.run("--cpuset-cpus", cpuset, *command("neighbours find_cpus")).out == mask
    assert node.run("--cpuset-cpus", cpuset, "debian", "nproc").out == "1\n"


@pytest.mark.parametrize("tenant", ["neighbours spinner 8", "sabotage ring_the_doorbell_for_ever"])
def test_a_quota_is_never_passed_even_through_a_service(node, tenant):
    with started(node, tenant, "--time", "--cpus", "0.1", "--timeout", "2") as process:
        life, cpu = re.findall(r"life (\d+) ns, cpu (\d+)", process.communicate()[1].decode())[0]
    assert 0 < int(cpu) < 0.2 * int(life)


def test_compartments_under_one_small_quota_all_get_to_run(node):
    node("budget", "create", "--cpus", "0.05", "--cpuset-cpus", "0", "slow").checked()
    with started(node, "neighbours spinner 1", "--budget", "slow"):
        assert node.run("--budget", "slow", "busybox", "echo", "ran").out == "ran\n"


def test_more_threads_win_no_more_of_a_cpu(node):
    with ExitStack() as stack:
        for name, threads in [("one", 1), ("many", 20)]:
            flags = ["--name", name, "--cpuset-cpus", "0"]
            stack.enter_context(started(node, f"neighbours spinner {threads}", *flags))

        def used():
            return [
                each["Usage"]["CpuTime"] for each in json.loads(node("inspect", *names).checked())
            ]

        names = ["one", "many"]
        before = used()
        wait_until(lambda: used()[1] > before[1] + 10**9, "the many threads have had a second")
        assert used()[0] > before[0] + 10**9 / 2


def test_compartments_share_their_budget_and_those_above_it(node):
    node("budget", "create", "-m", "48m", "--pids-limit", "20", "team").checked()
    node("budget", "create", "--parent", "team", "project").checked()
    project = ["--budget", "project"]
    with started(node, "neighbours hold 32", "--budget", "team") as holder:
        assert node.run(*project, *command("neighbours hold 32")).code == 137
        assert node.run(*project, *command("neighbours hold 4")).code == 0
        assert 10 < int(node.run(*project, *command("neighbours count_forks")).out.split()[0]) < 20
        assert holder.poll() is None


def test_a_full_node_refuses_a_start_and_spares_whoever_is_within_a_reservation(
    bulkhead, tenants_tar
):
    bulkhead("import", tenants_tar, "tenants").checked()
    bulkhead("node", "start", "--cpus", "2", "--memory", "128m").checked()
    with ExitStack() as stack:
        reserved = started(bulkhead, "neighbours hold 4", "--memory-reservation", "32m")
        reserved = stack.enter_context(reserved)
        assert bulkhead.run("-m", "1g", *command("neighbours hold 100")).code == 137
        for size in (16, 2):
            flags = ["--memory-reservation", f"{size}m"]
            while (result := bulkhead.run("-d", *flags, *command("neighbours sleeper"))).code == 0:
                pass
            assert result.code == 125
            assert "out of memory" in result.err
        assert all(grow(reserved) for _ in range(6))


def test_memory_that_is_freed_goes_back_to_the_host(node):
    def resident():
        pages = Path(f"/proc/{node.status()['qemu_pid']}/statm").read_text().split()[1]
        return int(pages) * 4096

    with started(node, "neighbours hold 256"):
        held = resident()
    wait_until(lambda: resident() < held - 200 * MEBIBYTE, "QEMU has shrunk")


def test_an_exclusive_budget_has_its_cpus_to_itself(busybox):
    node, exclusive = busybox, ["budget", "create", "--exclusive"]
    node("node", "start", "--cpus", "3", "--memory", "128m").checked()
    early = node.detach("sleep 1000", "--rm")
    assert "stop them first" in node(*exclusive, "--cpuset-cpus=2", "own").err
    node("rm", "-f", early).checked()
    node.idle_free_memory()
    node(*exclusive, "--cpuset-cpus=2", "own").checked()
    node("budget", "create", "--parent=own", "inner").checked()

    def cpus(*flags):
        result = node.run(*flags, "busybox", "cat", "/sys/fs/cgroup/cpuset.cpus.effective")
        return result.out.strip() or result.err

    assert [cpus(), cpus("--cpuset-cpus=1-2"), cpus("--budget=inner")] == ["0-1", "1", "2"]
    assert "an exclusive budget has all" in cpus("--cpuset-cpus=2")
    for flag, why in {"1-2": "another exclusive budget", "0": "interrupts"}.items():
        assert why in node(*exclusive, f"--cpuset-cpus={flag}", "other").err
    node("budget", "rm", "inner", "own").checked()
    assert cpus() == "0-2"
