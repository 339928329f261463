"""`-v name:/dir`: data that outlives its compartments, and that they can share."""

import hashlib
import io
import os
import random
import select
import tarfile
import time

import pytest

from support import archives
from support.commands import Result
from support.namespace import private_host
from support.node import temporary_bulkhead
from support.remote import remote

DATA = random.Random(0).randbytes(1_000_001)
CHECKSUM = f"{hashlib.md5(DATA).hexdigest()}  -\n"


def shell(node, script, volume="data", stdin=b""):
    flags = ["-i", "-v", f"{volume}:/data", "-w", "/data"]
    return node.run(*flags, "busybox", "sh", "-ec", script, stdin=stdin)


@pytest.fixture
def pair(node):
    flags = ["-v", "shared:/data", "-w", "/data"]
    with remote(node, *flags) as one, remote(node, *flags) as other:
        one("write('file', b'first')")
        yield one, other


def test_data_outlives_the_compartment_and_the_node(busybox):
    shell(busybox, "mkdir folder; cat > folder/file", stdin=DATA).checked()
    assert shell(busybox, "md5sum < folder/file") == Result(0, CHECKSUM)
    running = busybox.detach("echo late > /v/late; echo written; sleep 1000", "-v", "data:/v")
    busybox.await_log(running, "written")
    busybox("node", "stop").checked()
    assert shell(busybox, "md5sum < folder/file; cat late") == Result(0, f"{CHECKSUM}late\n")


def test_a_new_volume_gets_the_images_files_with_their_owners(node):
    prepare = """
    mkdir -p /seed/sub; cd /seed; echo one > sub/file; ln sub/file same; ln -s sub/file link
    chown -h 1000:100 . link sub/file; chown 7:8 sub; chmod 4750 same; chmod 710 .
    touch -d '2001-02-03 04:05:06' same"""
    node("run", "--name", "maker", "busybox", "sh", "-ec", prepare).checked()
    node("commit", "maker", "seeded").checked()
    describe = "cd /seed; stat -c '%N %u %g %a' . sub link; stat -c '%u %g %a %h %Y' same; cat link"
    expected = node.run("seeded", "sh", "-ec", describe).checked()
    assert node.run("-v", "new:/seed", "seeded", "sh", "-ec", describe) == Result(0, expected)

    assert shell(node, "cat link; rm link", "new") == Result(0, "one\n")
    assert node.run("-v", "new:/seed", "seeded", "ls", "/seed") == Result(0, "same\nsub\n")
    assert node.run("-v", "bare:/seed:nocopy", "seeded", "ls", "/seed") == Result(0)
    node("rmi", "seeded").checked()


def test_writes_and_names_are_seen_at_once_by_a_neighbour(pair):
    one, other = pair
    other("held = opened('file')")
    view = "os.pread(held, 100, 0), os.fstat(held).st_size, sorted(os.listdir())"
    assert other(view) == (b"first", 5, ["file"])
    assert other.error("os.stat('moved')") == "ENOENT"

    one("write('file', b' second', 'ab'); os.rename('file', 'moved'); os.chmod('moved', 0o600)")
    assert other(view) == (b"first second", 12, ["moved"])
    assert other("os.stat('moved').st_mode") == 0o100600
    assert other.error("os.stat('file')") == "ENOENT"

    one("os.unlink('moved')")
    assert other(view) == (b"first second", 12, [])


def test_appends_from_two_compartments_never_overwrite(pair):
    for box, letter in zip(pair, "ab", strict=True):
        box("log = opened('log', os.O_WRONLY | os.O_CREAT | os.O_APPEND)")
        box.tell(f"for _ in range(300): os.write(log, b'{letter}' * 9 + b' ')")
    for box in pair:
        box.answer()
    assert sorted(pair[0]("read('log')").split()) == [b"a" * 9] * 300 + [b"b" * 9] * 300


@pytest.mark.parametrize("call", ["flock", "lockf"])
def test_locks_hold_against_a_neighbour(pair, call):
    one, other = pair
    one(f"fd = opened('file'); fcntl.{call}(fd, fcntl.LOCK_EX)")
    other("fd = opened('file')")
    assert other.error(f"fcntl.{call}(fd, fcntl.LOCK_SH | fcntl.LOCK_NB)") == "EAGAIN"
    other.tell(f"fcntl.{call}(fd, fcntl.LOCK_EX)")
    assert select.select([other.process.stdout], [], [], 0.1)[0] == []
    one("os.close(fd)")
    other.answer()
    assert one.error(f"fcntl.{call}(opened('file'), fcntl.LOCK_SH | fcntl.LOCK_NB)") == "EAGAIN"


def test_a_shared_mapping_is_refused_rather_than_stale(pair):
    one, other = pair
    one("fd = opened('file')")
    other("fd = opened('file', os.O_RDONLY)")
    assert one.error("mmap.mmap(fd, 0).close()") == "EBUSY"
    one("mmap.mmap(fd, 0, mmap.MAP_PRIVATE).close()")

    other("os.close(fd)")
    one("mapped = mmap.mmap(fd, 0); mapped[:] = b'FIRST'")
    for attempt in ["read('file')", "opened('file')", "os.truncate('file', 0)"]:
        assert other.error(attempt) == "ETXTBSY", attempt
    one("mapped.close(); os.close(fd)")
    assert other("read('file')") == b"FIRST"


def test_a_killed_compartment_leaves_no_lock_and_no_claim(node):
    hold = """
import fcntl, mmap, time
file = open("/data/file", "w+b", 0); file.write(b"held"); fcntl.lockf(file, fcntl.LOCK_EX)
fcntl.flock(file, fcntl.LOCK_EX); mapped = mmap.mmap(file.fileno(), 0)
print("ready", flush=True); time.sleep(1000)"""
    with remote(node, "-v", "shared:/data") as box:
        flags = ["-d", "--name", "holder", "-v", "shared:/data"]
        node("run", *flags, "debian", "python3", "-c", hold).checked()
        node.await_log("holder", "ready")
        node("kill", "holder").checked()
        box("fd = opened('/data/file')")
        box("fcntl.lockf(fd, fcntl.LOCK_EX); fcntl.flock(fd, fcntl.LOCK_EX)")


def test_a_read_only_mount_sees_changes_and_makes_none(node):
    shell(node, "echo one > file").checked()
    with remote(node, "-v", "data:/data:ro", "-w", "/data") as box:
        assert box("read('file')") == b"one\n"
        assert {box.error(each) for each in ("opened('file')", "os.mkdir('new')")} == {"EROFS"}
        shell(node, "echo two > file").checked()
        assert box("read('file')") == b"two\n"


def assert_fills_up_and_loses_nothing(node, room):
    """Every write that succeeded must be there once a new file server has opened the volume."""
    shell(node, "cat > early", stdin=DATA).checked()
    full = shell(node, "while dd if=early bs=1M status=none >> full; do echo; done")
    assert "No space left on device" in full.err
    written = DATA * len(full.out)
    assert room / 3 < len(written) < room
    node.idle_free_memory()

    check = f"md5sum < early; truncate -s {len(written)} full; md5sum < full"
    expected = hashlib.md5(written).hexdigest()
    assert shell(node, check) == Result(0, f"{CHECKSUM}{expected}  -\n")
    assert shell(node, "rm full; cat > late; sync", stdin=DATA) == Result(0)
    assert shell(node, "md5sum < late") == Result(0, CHECKSUM)


def test_a_full_volume_gives_enospc_and_keeps_what_was_written(node):
    node("volume", "create", "--size", "32m", "data").checked()
    assert_fills_up_and_loses_nothing(node, 32 << 20)


def test_a_full_host_disk_gives_enospc_and_keeps_what_was_written(busybox_tar, tmp_path):
    with private_host(tmp_path) as host, temporary_bulkhead(host.prefix) as bulkhead:
        (volumes := bulkhead.home / "volumes").mkdir()
        options = f"size=32m,uid={host.run('id', '-u').checked().strip()}"
        host.configure("mount", "-t", "tmpfs", "-o", options, "small", str(volumes))
        bulkhead("import", busybox_tar, "busybox").checked()
        assert_fills_up_and_loses_nothing(bulkhead, 32 << 20)


DAMAGE = {
    "scrambled": lambda old: random.Random(0).randbytes(len(old)),
    "start_zeroed": lambda old: bytes(1 << 20) + old[1 << 20 :],
    "cut_short": lambda old: old[:5000],
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_volume_is_named_and_left_as_found(node, damage):
    node("volume", "create", "--size", "32m", "precious").checked()
    shell(node, "cat > file", "precious", DATA).checked()
    node.idle_free_memory()
    disk = node.home / "volumes/precious/disk"
    whole = disk.read_bytes()
    disk.write_bytes(damaged := DAMAGE[damage](whole))

    refused = shell(node, "echo started", "precious")
    assert (refused.code, refused.out, "precious" in refused.err) == (125, "", True), refused
    refused = node("volume", "export", "precious")
    assert (refused.code, "precious" in refused.err) == (1, True), refused.err
    node.idle_free_memory()
    assert archives.sha256(disk.read_bytes()) == archives.sha256(damaged)

    disk.write_bytes(whole)
    assert shell(node, "md5sum < file", "precious") == Result(0, CHECKSUM)


def test_a_volume_is_no_faster_than_its_bandwidth(node):
    node("volume", "create", "--bandwidth", "4MB/s", "data").checked()
    start = time.monotonic()
    shell(
        node, "cat > seed; cat seed seed seed seed seed seed seed > f; sync f", stdin=DATA
    ).checked()
    # Two seconds' worth, of which some may go in a first burst.
    assert time.monotonic() - start > 1.5


def test_a_killed_file_server_fails_its_mounts_and_nothing_else(node, tmp_path):
    mounts = ["-v", "doomed:/doomed", "-v", "other:/other", "-v", f"{tmp_path}:/host"]
    with remote(node, *mounts) as box:
        box("write('/doomed/file', b'synced'); fd = opened('/doomed/file'); os.fsync(fd)")
        node("volume", "kill", "doomed").checked()
        for attempt in ["os.read(fd, 1)", "os.write(fd, b'x')", "os.listdir('/doomed')"]:
            assert box.error(attempt) == "ENOTCONN", attempt
        for path in ("/other/file", "/host/file", "/file"):
            assert box(f"write('{path}', b'fine') or read('{path}')") == b"fine"
        assert shell(node, "cat file", "doomed") == Result(0, "synced")
        ending = box.end()
        assert (ending.code, "volume doomed ended early" in ending.err) == (0, True), ending


def test_an_export_matches_the_volume(node, tmp_path):
    long = "long" * 40
    script = f"""
    mkdir -p sub/empty; cat > sub/{long}; ln sub/{long} same; ln -s /etc/passwd link; mkfifo fifo
    chown 1000:100 same; chmod 4750 same; touch -d @981173106 same"""
    shell(node, script, stdin=DATA).checked()
    node("volume", "export", "-o", tmp_path / "data.tar", "data").checked()
    stream = io.BytesIO(os.fsencode(node("volume", "export", "data").checked()))
    for source in [{"name": tmp_path / "data.tar"}, {"fileobj": stream}]:
        with tarfile.open(**source) as archive:
            members = {os.path.normpath(member.name): member for member in archive}
            assert set(members) - {"."} == {
                "sub",
                "sub/empty",
                f"sub/{long}",
                "same",
                "link",
                "fifo",
            }
            names = [members["same"], members[f"sub/{long}"]]
            assert [archive.extractfile(each).read() == DATA for each in names] == [True, True]
            (file,) = (each for each in names if not each.islnk())
            assert (file.uid, file.gid, file.mode, file.mtime) == (1000, 100, 0o4750, 981173106)
            assert (members["link"].linkname, members["fifo"].isfifo()) == ("/etc/passwd", True)
