"""A compartment finds its own limits and use in /proc and /sys, where Linux shows a container's."""

import pytest


def shell(node, script, *flags, image="debian"):
    return node.run(*flags, image, "sh", "-c", script).checked().splitlines()


@pytest.mark.parametrize("image", ["debian", "busybox"])
def test_the_control_group_has_the_limits_of_the_flags(node, image):
    flags = ["-m", "96m", "--cpus", "1.5", "--pids-limit", "20"]
    script = "cd /sys/fs/cgroup; cat memory.max cpu.max pids.max /proc/self/cgroup"
    lines = shell(node, script, *flags, image=image)
    assert lines == [str(96 << 20), "150000 100000", "20", "0::/"]


def test_every_list_of_cpus_has_the_compartment_s_own(node):
    script = """cat /sys/devices/system/cpu/online /sys/fs/cgroup/cpuset.cpus.effective
        sed -n 's/^processor.*: //p; s/^cpu\\([0-9]\\).*/\\1/p' /proc/cpuinfo /proc/stat
        sed -n 's/^Cpus_allowed_list:.//p' /proc/self/status; getconf _NPROCESSORS_ONLN"""
    assert shell(node, script, "--cpuset-cpus", "1") == ["1"] * 6


def test_a_written_file_shows_as_memory_in_use(node):
    show = "cat /sys/fs/cgroup/memory.current; sed -n 's/^shmem //p' /sys/fs/cgroup/memory.stat"
    lines = shell(node, f"{show}; head -c 8M /dev/zero > /file; {show}")
    used, stored, used_later, stored_later = map(int, lines)
    assert used_later - used > 7 << 20
    assert stored_later - stored == 8 << 20


def test_the_load_counts_threads_that_wait_for_a_cpu(node):
    """Two seconds of one CPU make a load of 0.03, unless many threads have queued for it."""
    spin = "while :; do :; done"
    wait = "while read _ used < /sys/fs/cgroup/cpu.stat; [ $used -lt 2000000 ]; do :; done"
    script = f"cat /proc/loadavg; for i in $(seq 40); do ({spin}) & done; {wait}; cat /proc/loadavg"
    before, after = (line.split() for line in shell(node, script, "--cpuset-cpus", "0"))
    assert float(before[0]) < 0.1
    assert float(after[0]) > max(0.2, float(after[1]))


def test_settings_and_the_control_group_cannot_be_changed(node):
    for path in ("/proc/sys/vm/max_map_count", "/sys/fs/cgroup/memory.max"):
        script = f"(echo 1 > {path}) 2> /dev/null || cat {path}"
        assert int(*shell(node, script)) > 1


def test_a_tmpfs_can_cover_the_control_group(node):
    assert shell(node, "ls /sys/fs/cgroup", "--tmpfs", "/sys/fs/cgroup") == []


def test_a_process_that_puts_itself_forward_is_the_first_to_go(node):
    script = """sleep 999 & echo 1000 > /proc/$!/oom_score_adj
        python3 -c 'bytearray(b"x") * (99 << 20)'; wait $!; echo $?"""
    assert shell(node, script, "-m", "64m") == ["137"]
