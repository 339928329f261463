"""Several containers in one compartment."""

import json

import pytest

from support.commands import Result, wait_until

HOG = "a=x; while :; do a=$a$a; done"


@pytest.fixture
def head(node):
    return node.detach("sleep 1000", "--new-pod", "--hostname", "ours", "-m", "256m")


def member(node, head, script, *flags, image="busybox", **options):
    return node("run", "--rm", "--pod", head, *flags, image, "sh", "-c", script, **options)


def inspect(node, compartment):
    return json.loads(node("inspect", compartment).checked())[0]


def await_file(node, compartment, path):
    wait_until(lambda: node("exec", compartment, "ls", path).code == 0, f"{path} is there")


def test_a_member_has_its_own_streams_status_and_image(node, head):
    script = "cat; echo $$ $HOSTNAME $(hostname); ls /etc/debian_version; echo oops >&2; exit 3"
    result = member(node, head, script, "-i", image="debian", stdin=b"in\n")
    assert result == Result(3, "in\n1 ours ours\n/etc/debian_version\n", "oops\n")
    assert node("exec", head, "ls", "/etc/debian_version").code == 1
    assert node("run", "--rm", "--pod", head, "busybox", "missing").code == 127
    assert member(node, head, "busybox tty", "-t").out.startswith("/dev/pts/")


def test_members_share_localhost_and_shm_but_not_files_or_processes(node, head):
    script = "echo a > /own; echo b > /dev/shm/ours; echo hello | busybox nc -l -p 80; sleep 1000"
    server = node.detach(script, "--pod", head)
    await_file(node, server, "/dev/shm/ours")
    script = "until busybox nc 127.0.0.1 80; do :; done 2> /dev/null; cat /dev/shm/ours; ls /own"
    assert member(node, head, script).out == "hello\nb\n"
    assert member(node, head, "kill -9 -1; echo /proc/[0-9]*").out == "/proc/1\n"
    assert node("exec", server, "cat", "/own") == Result(0, "a\n")
    assert inspect(node, server)["Pod"] == inspect(node, head)["Pod"] == head


def test_a_member_can_share_the_heads_processes_and_takes_only_its_own_along(node, head):
    script = "sleep 999 & echo $$; cat /proc/1/comm"
    number, first = member(node, head, script, "--share-processes").checked().split()
    assert int(number) > 1
    assert first in ("sh", "sleep")
    assert "999" not in node("exec", head, "busybox", "ps").checked()


def test_a_member_that_outgrows_its_limit_is_the_only_one_to_suffer(node, head):
    other = node.detach("sleep 1000", "--pod", head, "-m", "64m")
    assert node("run", "--name", "hog", "--pod", head, "-m", "16m", "busybox", "sh", "-c", HOG).code
    assert inspect(node, "hog")["State"]["OOMKilled"]
    assert inspect(node, other)["Usage"]["MemoryLimit"] == 64 << 20
    assert node("exec", other, "cat", "/sys/fs/cgroup/memory.max").out == f"{64 << 20}\n"
    script = "cat /sys/fs/cgroup/pids.max; sleep 9 & sleep 9 & sleep 9 & wait"
    result = member(node, head, script, "--pids-limit", "3")
    assert (result.out, "can't fork" in result.err) == ("3\n", True)


def test_the_heads_limit_bounds_its_members_and_the_largest_goes(node):
    head = node.detach("sleep 1000", "--new-pod", "-m", "32m")
    assert member(node, head, HOG, "-m", "512m").code == 137
    assert member(node, head, "echo still").out == "still\n"


def test_a_members_cpu_limit_is_its_own(node, head):
    assert member(node, head, "cat /sys/fs/cgroup/cpu.max", "--cpus", "0.5").out == "50000 100000\n"
    assert node("exec", head, "cat", "/sys/fs/cgroup/cpu.max").out == "max 100000\n"
    spinner = node.detach("while :; do :; done", "--pod", head)
    idler = node.detach("sleep 1000", "--pod", head)

    def used(compartment):
        return inspect(node, compartment)["Usage"]["CpuTime"]

    wait_until(lambda: used(spinner) > 5 * used(idler), "the spinner has been charged")


def test_a_folder_is_the_same_for_all_that_mount_it(node, head, tmp_path):
    script = "busybox mkfifo /a/pipe; cat /a/pipe > /a/got; sleep 1000"
    first = node.detach(script, "--pod", head, "-v", f"{tmp_path}:/a")
    await_file(node, first, "/a/pipe")
    result = member(node, head, "echo hi > /b/pipe; echo > /b/new", "-v", f"{tmp_path}:/b:ro")
    assert "Read-only file system" in result.err
    wait_until(lambda: node("exec", first, "cat", "/a/got").out == "hi\n", "it has come through")
    node("rm", "-f", first).checked()
    assert member(node, head, "cat /c/got", "-v", f"{tmp_path}:/c") == Result(0, "hi\n")


def test_a_kept_member_keeps_its_files_and_ends_with_its_head(node, head):
    kept = node.detach("echo once >> /file; sleep 1000", "--pod", head)
    await_file(node, kept, "/file")
    node("restart", "-t", "0", kept).checked()
    wait_until(lambda: node("exec", kept, "wc", "-l", "/file").out[0] == "2", "it has run again")
    node("kill", head).checked()
    assert node("wait", kept) == Result(0, "137\n")
    assert "once\nonce\n" in node("cp", f"{kept}:/file", "-").checked()
    assert "is not running" in node("start", kept).err


def test_members_that_have_left_cost_their_pod_nothing(node, head, tmp_path):
    script = "head -c 1000000 /dev/zero > /file; cat /etc/* /dev/null /m/* > /dev/null 2>&1; true"

    def used_after(rounds):
        for _ in range(rounds):
            member(node, head, script, "-v", f"{tmp_path}:/m").checked()
        return lambda: inspect(node, head)["Usage"]["Memory"]

    before = used_after(3)()
    now = used_after(20)
    wait_until(lambda: now() < before + (200 << 10), "their memory is back")


@pytest.mark.parametrize(
    "flags", [["--network", "nat"], ["-v", "data:/data"], ["--shm-size", "1m"], ["--cpuset-cpus=0"]]
)
def test_what_is_the_pods_is_refused_to_a_member(node, head, flags):
    result = member(node, head, "true", *flags)
    assert (result.code, "not supported for a pod's member" in result.err) == (125, True)


def test_only_a_running_head_can_be_joined_and_a_pod_is_paused_whole(node, head):
    assert "not the head of a pod" in member(node, node.detach("sleep 1000"), "true").err
    inside = node.detach("sleep 1000", "--pod", head)
    assert "pause its head" in node("pause", inside).err
    assert "is in a pod" in node("snapshot", head, "nothing").err
    node("pause", head).checked()
    assert "paused" in member(node, head, "true").err


@pytest.mark.parametrize("ending", ["rm -f HEAD", "pause HEAD; stop -t 0 MEMBER"])
def test_a_member_keeps_its_files_whatever_is_done_to_its_head(node, head, ending):
    kept = node.detach("echo kept > /file; sleep 1000", "--pod", head)
    await_file(node, kept, "/file")
    for command in ending.replace("HEAD", head).replace("MEMBER", kept).split(";"):
        node(*command.split()).checked()
    assert "kept\n" in node("cp", f"{kept}:/file", "-").checked()
