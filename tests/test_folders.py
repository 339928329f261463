"""`-v /path:/dir`: a folder or a file of the host's, and nothing beyond it."""

import fcntl
import os
import select
import shutil
import stat
from pathlib import Path

import pytest

from support.archives import write_folder
from support.commands import Result, run, wait_until
from support.remote import remote

NOBODY = 65534

PROJECT = {
    "Makefile": b"""
objects = $(patsubst %.c,build/%.o,$(wildcard *.c))
build/primes: $(objects)
\t$(CC) -o $@.new $^ && test "$$($@.new 10)" = 4 && mv $@.new $@
build/%.o: %.c sieve.h
\tmkdir -p build && $(CC) -c -o $@ $<
""",
    "sieve.h": b"long count_primes(long limit);\n",
    "sieve.c": b"""
#include <stdlib.h>
#include "sieve.h"
long count_primes(long limit) {
    char *struck = calloc(limit, 1);
    long count = 0;
    for (long n = 2; n < limit; n++) {
        if (struck[n]) continue;
        count++;
        for (long multiple = n * n; multiple < limit; multiple += n) struck[multiple] = 1;
    }
    return count;
}
""",
    "main.c": b"""
#include <stdio.h>
#include <stdlib.h>
#include "sieve.h"
int main(int argc, char **argv) { return printf("%ld\\n", count_primes(atol(argv[1]))) < 0; }
""",
}


@pytest.fixture
def folder(tmp_path):
    return write_folder(tmp_path / "granted", {"file": b"from the host"})


@pytest.fixture
def box(node, folder):
    with remote(node, "--name", "box", "-v", f"{folder}:/host", "-w", "/host") as box:
        yield box


def owners(top):
    return {(path.lstat().st_uid, path.lstat().st_gid) for path in top.rglob("*")}


def make(node, project, *arguments):
    return node.run("-v", f"{project}:/src", "-w", "/src", "storage", "make", *arguments)


def test_make_builds_a_project_and_then_only_what_the_host_changed(storage, tmp_path):
    project = write_folder(tmp_path, PROJECT)
    make(storage, project, "-j2").checked()
    assert owners(project) == {(os.geteuid(), os.getegid())}
    assert make(storage, project, "--question") == Result(0)
    count = ["-v", f"{project}:/src", "storage", "/src/build/primes", "1000"]
    assert storage.run(*count) == Result(0, "168\n")
    assert os.access(project / "build/primes", os.X_OK)

    (project / "main.c").write_bytes(PROJECT["main.c"] + b"\n")
    steps = make(storage, project).checked()
    assert ("main.c" in steps, "sieve.c" in steps) == (True, False)


def test_a_user_who_is_not_root_owns_what_is_built(bulkhead, storage_tar):
    bulkhead("import", storage_tar, "storage").checked()
    # The checkout and pytest's folders may lie where another user cannot reach them.
    bulkhead.binary = Path(shutil.copy(bulkhead.binary, bulkhead.home))
    project = write_folder(bulkhead.home / "project", PROJECT)
    owner = (os.geteuid(), os.getegid())
    if os.geteuid() == 0:
        run(["chown", "-R", f"{NOBODY}:{NOBODY}", bulkhead.home]).checked()
        bulkhead.user, owner = NOBODY, (NOBODY, NOBODY)
    make(bulkhead, project).checked()
    assert (project / "build/primes").exists()
    assert owners(project) == {owner}


def test_a_single_file_is_granted_without_its_neighbours(node, folder):
    (folder / "neighbour").touch()
    script = "cat /new/name; ls /new; echo ' and back' >> /new/name; rm /new/name"
    done = node.run("-v", f"{folder}/file:/new/name", "busybox", "sh", "-c", script)
    assert (done.out, "busy" in done.err) == ("from the hostname\n", True), done
    assert (folder / "file").read_text() == "from the host and back\n"


def test_a_single_file_can_cover_one_of_the_image(node, folder):
    done = node.run("-v", f"{folder}/file:/etc/group:ro", "busybox", "cat", "/etc/group")
    assert done == Result(0, "from the host")


def test_a_read_only_folder_refuses_every_change(node, folder):
    changes = [
        "opened('file')",
        "write('new', b'')",
        "os.truncate('file', 0)",
        "os.unlink('file')",
        "os.rename('file', 'new')",
        "os.link('file', 'new')",
        "os.symlink('file', 'new')",
        "os.mkdir('new')",
        "os.chmod('file', 0o600)",
        "os.utime('file')",
        "os.setxattr('file', 'user.note', b'')",
    ]
    before = (folder / "file").stat().st_ctime_ns
    with remote(node, "-v", f"{folder}:/host:ro", "-w", "/host") as box:
        assert box("read('file')") == b"from the host"
        assert {each: box.error(each) for each in changes} == dict.fromkeys(changes, "EROFS")
    assert [(path.name, path.stat().st_ctime_ns) for path in folder.iterdir()] == [("file", before)]


def test_a_folder_is_granted_on_a_running_node_and_to_that_compartment_alone(node, folder):
    neighbour, qemu = node.detach("sleep 1000"), node.status()["qemu_pid"]
    holder = node.detach("sleep 1000", "-v", f"{folder}:/host")
    assert node("exec", holder, "cat", "/host/file") == Result(0, "from the host")
    assert node("exec", neighbour, "ls", "/host").code == 1
    assert node.status()["qemu_pid"] == qemu


def test_edits_on_either_side_are_seen_on_the_other(box, folder):
    box("os.mkdir('made'); write('made/inside', b'one'); held = opened('file')")
    assert (folder / "made/inside").read_bytes() == b"one"
    assert box.error("os.stat('late')") == "ENOENT"

    (folder / "file").write_bytes(b"rewritten, and longer")
    assert box("os.pread(held, 100, 0)") == b"rewritten, and longer"
    # As an editor saves.
    (folder / "saved").write_bytes(b"two")
    (folder / "saved").rename(folder / "made/inside")
    (folder / "late").touch()
    (folder / "file").unlink()
    view = "read('made/inside'), os.path.exists('late'), os.path.exists('file')"
    wait_until(lambda: box(view) == (b"two", True, False), "it sees the changes")
    assert sorted(box("os.listdir()")) == ["late", "made"]


def test_stores_through_a_mapping_reach_the_host(box, folder):
    box("fd = opened('file'); shared = mmap.mmap(fd, 0)")
    box("private = mmap.mmap(fd, 0, mmap.MAP_PRIVATE); private[-4:] = b'lost'")
    assert box("shared[:]") == b"from the host"
    box("shared[:4] = b'FROM'; shared.flush()")
    assert (folder / "file").read_bytes() == b"FROM the host"
    box("shared[5:8] = b'THE'; shared.close(); private.close(); os.close(fd)")
    assert (folder / "file").read_bytes() == b"FROM THE host"

    (folder / "file").write_bytes(b"mapped afresh")
    assert box("mmap.mmap(opened('file'), 0)[:]") == b"mapped afresh"


@pytest.mark.parametrize("call", ["flock", "lockf"])
def test_locks_hold_against_a_process_of_the_host(box, folder, call):
    lock = getattr(fcntl, call)
    with (folder / "file").open("r+") as ours:
        lock(ours, fcntl.LOCK_SH)
        box(f"fd = opened('file'); fcntl.{call}(fd, fcntl.LOCK_SH | fcntl.LOCK_NB)")
        assert box.error(f"fcntl.{call}(fd, fcntl.LOCK_EX | fcntl.LOCK_NB)") == "EAGAIN"

        box.tell(f"fcntl.{call}(fd, fcntl.LOCK_EX)")
        assert select.select([box.process.stdout], [], [], 0.1)[0] == []
        lock(ours, fcntl.LOCK_UN)
        box.answer()
        with pytest.raises(BlockingIOError):
            lock(ours, fcntl.LOCK_SH | fcntl.LOCK_NB)
        box("os.close(fd)")
        lock(ours, fcntl.LOCK_EX | fcntl.LOCK_NB)


def test_a_killed_compartment_leaves_no_lock(node, folder):
    holder = node.detach(
        "flock /host/file sh -c 'echo held; sleep 1000'", "-v", f"{folder}:/host", image="debian"
    )
    node.await_log(holder, "held")
    assert run(["flock", "--nonblock", folder / "file", "true"]).code == 1
    node("kill", holder).checked()
    assert run(["flock", "--wait", "30", folder / "file", "true"]).code == 0


@pytest.mark.parametrize("side", ["compartment", "host"])
def test_an_open_file_outlives_its_names(box, folder, side):
    def change(call, *names):
        if side == "host":
            getattr(os, call)(*(folder / name for name in names))
        else:
            box(f"os.{call}(*{names})")

    box("fd = opened('file')")
    change("rename", "file", "moved")
    box("os.pwrite(fd, b'FROM', 0)")
    assert (folder / "moved").read_bytes() == b"FROM the host"
    change("unlink", "moved")
    box("os.pwrite(fd, b'THE', 5); os.ftruncate(fd, 8); os.fsync(fd)")
    assert box("os.pread(fd, 100, 0), os.fstat(fd).st_size") == (b"FROM THE", 8)
    assert list(folder.iterdir()) == []


def test_links_to_outside_lead_into_the_compartment(box, folder):
    outside = folder.with_name("outside")
    outside.write_text("the host's own")
    for name, target in [("absolute", outside), ("relative", "../outside"), ("root", "/")]:
        (folder / name).symlink_to(target)
    assert [box.error(f"read('{name}')") for name in ("absolute", "relative")] == ["ENOENT"] * 2
    assert box("os.readlink('absolute')") == str(outside)

    box("write('relative', b'inside')")
    assert box("read('/outside'), read('root/outside'), read('../outside')") == (b"inside",) * 3
    assert outside.read_text() == "the host's own"


def test_a_folder_that_the_host_swaps_for_a_link_leads_nowhere_else(box, folder):
    outside = write_folder(folder.with_name("outside"), {"other": b"the host's own"})
    box("os.mkdir('sub'); os.chdir('sub')")
    (folder / "sub").rename(folder / "moved")
    (folder / "sub").symlink_to(outside)
    for path in (".", "/host/sub"):
        assert box.error(f"read('{path}/other')") is not None
        box.error(f"write('{path}/new', b'')")
    assert [path.name for path in outside.iterdir()] == ["other"]


def test_no_device_or_set_id_file_appears_on_the_host(box, folder):
    # Each may be refused, or be shown only inside.
    for attempt in [
        "os.mknod('character', 0o20666, os.makedev(1, 3))",
        "os.mknod('block', 0o60666, os.makedev(7, 0))",
        "os.mknod('node', 0o106755)",
        "os.open('created', os.O_CREAT, 0o6755)",
        "os.chmod('file', 0o6755)",
        "write('held', b''); os.fchmod(opened('held'), 0o6755)",
        "os.setxattr('file', 'security.capability', bytes([1, 0, 0, 2, 0, 32] + [0] * 14))",
    ]:
        box.error(attempt)
    assert (folder / "held").exists()
    for path in folder.iterdir():
        mode = path.lstat().st_mode
        assert (stat.S_ISREG(mode), mode & 0o6000) == (True, 0), path
        assert "security.capability" not in os.listxattr(path)


def test_mounts_nest_in_whatever_order_they_are_given(node, folder, tmp_path):
    inner = write_folder(tmp_path / "inner", {"note": b"inner\n"})
    mounts = [f"{inner}:/a/volume/inner:ro", "nested:/a/volume", f"{folder}:/a"]
    flags = [word for mount in mounts for word in ("-v", mount)] + ["--tmpfs", "/a/scratch"]
    script = "cd /a/volume/inner; cat note ../../file; touch ../kept ../../scratch/lost; touch no"
    done = node.run(*flags, "busybox", "sh", "-c", script)
    assert (done.out, "Read-only" in done.err) == ("inner\nfrom the host", True), done
    assert [path.name for path in folder.rglob("*") if path.is_file()] == ["file"]
    assert node.run("-v", "nested:/v", "busybox", "ls", "/v") == Result(0, "inner\nkept\n")


@pytest.mark.parametrize("state", ["running", "ended"])
def test_cp_goes_through_a_mount(node, folder, tmp_path, state):
    box = node.detach("sleep 1000", "-v", f"{folder}:/host")
    if state == "ended":
        node("kill", box).checked()
    node("cp", f"{box}:/host", tmp_path / "out").checked()
    node("cp", tmp_path / "out/file", f"{box}:/host/copy").checked()
    assert (folder / "copy").read_bytes() == b"from the host"


def test_commit_leaves_out_what_is_mounted(node, folder):
    node("run", "--name", "box", "-v", f"{folder}:/host", "busybox", "true").checked()
    node("commit", "box", "without").checked()
    assert node.run("without", "sh", "-c", "[ ! -e /host/file ]") == Result(0)
    node("rmi", "without").checked()


def test_a_missing_path_is_refused_before_the_start(node, tmp_path):
    missing = tmp_path / "missing"
    refused = node("run", "-v", f"{missing}:/host", "busybox", "echo", "started")
    assert (refused.code, refused.out, str(missing) in refused.err) == (125, "", True), refused
    assert (missing.exists(), node("ps", "-aq")) == (False, Result(0))
