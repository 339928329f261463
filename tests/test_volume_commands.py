"""`-v`, `--storage-opt` and the `volume` commands, and what each refuses."""

import hashlib
import io
import json
import os
import tarfile
from concurrent.futures import ThreadPoolExecutor

import pytest


def volumes(bulkhead):
    return bulkhead("volume", "ls", "-q").checked().split()


def shell(bulkhead, script, *flags):
    return bulkhead.run(*flags, "busybox", "sh", "-c", script)


def exported(bulkhead, name):
    return tarfile.open(
        fileobj=io.BytesIO(os.fsencode(bulkhead("volume", "export", name).checked()))
    )


def test_volumes_are_made_listed_exported_and_removed_without_a_node(bulkhead):
    assert bulkhead("volume", "create", "plain").checked() == "plain\n"
    bulkhead("volume", "create", "--size", "32m", "--bandwidth", "1MB/s", "lean").checked()

    rows = bulkhead.rows("volume", "ls")
    settings = [(row["name"], row["size"], row["bandwidth"]) for row in rows]
    assert settings == [("lean", 32 << 20, 10**6), ("plain", 64 << 30, 10**9)]
    assert all(0 < row["on_host"] < 64 << 20 for row in rows)
    assert "64.00 GiB" in bulkhead("volume", "ls").checked()
    assert bulkhead("volume", "inspect", "-f", "{{.Size}}", "lean").checked() == f"{32 << 20}\n"
    assert exported(bulkhead, "plain").getnames() == ["."]
    assert (bulkhead.home / "volumes").stat().st_mode & 0o777 == 0o700

    assert bulkhead("volume", "rm", "lean", "plain").checked() == "lean\nplain\n"
    assert volumes(bulkhead) == []
    assert not bulkhead.status()["running"]


def test_a_volume_is_made_once_however_many_ask(bulkhead):
    with ThreadPoolExecutor(6) as pool:
        results = list(pool.map(lambda _: bulkhead("volume", "create", "one"), range(6)))
    assert [result.checked() for result in results] == ["one\n"] * 6
    assert volumes(bulkhead) == ["one"]
    differing = bulkhead("volume", "create", "--size", "1g", "one")
    assert (differing.code, "exists already" in differing.err) == (1, True)


@pytest.mark.parametrize(
    "arguments", [["../up"], [".draft"], ["--size", "1k", "v"], ["--size", "16t", "v"]]
)
def test_a_bad_name_or_size_makes_no_volume(bulkhead, arguments):
    assert bulkhead("volume", "create", *arguments).code == 2
    assert volumes(bulkhead) == []


@pytest.mark.parametrize("command", ["inspect", "rm", "export", "kill"])
@pytest.mark.parametrize("name", ["absent", ".."])
def test_a_missing_volume_is_named(bulkhead, command, name):
    bulkhead("volume", "create", "other").checked()
    refused = bulkhead("volume", command, name)
    assert (refused.code, refused.err) == (1, f"bulkhead: no such volume: {name}\n")
    assert bulkhead("volume", "rm", "-f", name).checked() == ""


def test_a_volume_of_a_later_version_is_refused_but_can_be_removed(bulkhead):
    bulkhead("volume", "create", "later").checked()
    (bulkhead.home / "volumes/later/volume.json").write_text('{"version": 2}')
    refused = bulkhead("volume", "export", "later")
    assert refused.code == 1
    assert "later" in refused.err
    assert "version 2" in refused.err
    assert "version 2" in bulkhead("volume", "ls").err
    bulkhead("volume", "rm", "later").checked()


@pytest.mark.parametrize(
    ("flags", "reason"),
    [
        (["-v", "./absent:/m"], "no such file or directory"),
        (["-v", "/dev/null:/m"], "neither a folder nor a regular file"),
        (["-v", "data:relative"], "absolute path"),
        (["-v", "/m:ro"], "absolute path"),
        (["-v", "data:/m/.."], "cannot be /"),
        (["-v", "some/where:/m"], "starts with / or ."),
        (["-v", ":/m"], "empty"),
        (["-v", "data:/m:ro:more"], "colon"),
        (["-v", "data:/m:fast"], "fast"),
        (["-v", "data:/m:ro,rw"], "conflict"),
        (["-v", ".:/m:nocopy"], "nocopy is for volumes"),
        (["-v", "data:/m", "-v", ".:/m/"], "duplicate mount point"),
        (["-v", "data:/m", "--tmpfs", "/m"], "duplicate mount point"),
        ([f"-v/m{number}" for number in range(129)], "128"),
        (["--storage-opt", "colour=red"], "size=SIZE"),
        (["--storage-opt", "size=1k"], "range"),
        (["--storage-opt", "bandwidth=10m"], "rate"),
    ],
)
def test_a_bad_flag_is_refused_before_anything_is_made(busybox, flags, reason):
    refused = busybox("run", *flags, "busybox", "true")
    assert refused.code == 125
    assert reason in refused.err
    assert (busybox("ps", "-aq").checked(), volumes(busybox)) == ("", [])
    assert not busybox.status()["running"]


def test_a_volume_is_made_on_first_use_and_is_free_once_run_returns(node):
    for _ in range(3):
        shell(node, "echo line >> /m/file", "-v", "data:/m:z,cached").checked()
        assert exported(node, "data").getnames() == [".", "./file"]
    assert shell(node, "wc -l < /m/file", "-v", "data:/m:ro").checked() == "3\n"
    assert "Read-only" in shell(node, "echo > /m/file", "-v", "data:/m:ro").err
    node("volume", "rm", "data").checked()


def test_the_bytes_of_an_export_stay_the_same(node):
    script = """
        set -e; cd /m; mkdir -m 1750 folder; long=$(printf %0120d 0); echo text > $long
        ln -s $long link
        chown 3000000:4000000000 $long; mknod disk b 259 70000; mkfifo fifo
        truncate -s 4M sparse; echo end >> sparse
        touch -hd @1000000000.25 . *; touch -d @-1.5 fifo; touch -d @9000000000 disk
    """
    node.run("-v", "data:/m", "debian", "sh", "-c", script).checked()
    with exported(node, "data") as archive:
        starts, data = [member.offset for member in archive], archive.fileobj.getvalue()
    # Each volume lists its names in an order of its own.
    entries = [data[start:end] for start, end in zip(starts, [*starts[1:], -1024], strict=True)]
    assert hashlib.sha256(b"".join(sorted(entries))).hexdigest()[:16] == "ddc175454b2be1cc"


@pytest.mark.parametrize(("options", "files"), [("", "group passwd"), (":nocopy", ""), (":ro", "")])
def test_an_empty_volume_gets_the_images_files_unless_told_not_to(node, options, files):
    node.run("-v", f"data:/etc{options}", "busybox", "true")
    found = shell(node, "ls /m", "-v", "data:/m").checked().split()
    assert [name for name in found if name in ("group", "passwd")] == files.split()


def test_mounts_nest_in_any_order_and_inspect_shows_them(node, tmp_path):
    (tmp_path / "file").write_text("inner\n")
    relative = os.path.relpath(tmp_path / "file", node.home)
    flags = ["-v", f"{relative}:/m/file:ro", "-v", "data:/m", "--storage-opt", "size=1g"]
    assert node("run", "--name", "c", *flags, "busybox", "cat", "/m/file").checked() == "inner\n"

    described = node.inspect("c")
    volume, bind = described["Mounts"]
    assert [volume[key] for key in ("Type", "Name", "Destination")] == ["volume", "data", "/m"]
    source = str(tmp_path / "file")
    expected = {"Type": "bind", "Source": source, "Destination": "/m/file", "Mode": "ro"}
    assert bind == expected | {"RW": False}
    assert described["HostConfig"]["Binds"] == ["data:/m", f"{source}:/m/file:ro"]
    assert described["HostConfig"]["StorageOpt"]["size"] == str(1 << 30)
    record = node.home / "state/compartments" / described["Id"] / "record.json"
    assert json.loads(record.read_text())["version"] == 3


def test_start_and_cp_mount_everything_again(node, tmp_path):
    folder = tmp_path / "folder"
    folder.mkdir()
    flags = ["--name", "c", "-v", f"{folder}:/f", "-v", "data:/m"]
    node("run", *flags, "busybox", "sh", "-c", "echo a >> /f/log; echo b >> /m/log").checked()
    node("start", "-a", "c").checked()
    node("cp", "c:/m/log", tmp_path / "copy").checked()
    assert ((folder / "log").read_text(), (tmp_path / "copy").read_text()) == ("a\na\n", "b\nb\n")
    node("cp", folder / "log", "c:/m/in").checked()
    assert exported(node, "data").extractfile("./in").read() == b"a\na\n"

    folder.rename(tmp_path / "moved")
    refused = node("start", "c")
    assert (refused.code, str(folder) in refused.err) == (1, True)
    assert node.ending("c") == ("exited", 0, "exit")


def test_a_folder_cannot_be_mounted_on_a_file(node, tmp_path):
    refused = node.run("-v", f"{tmp_path}:/etc/passwd", "busybox", "true")
    assert (refused.code, "cannot mount on a path given to -v" in refused.err) == (125, True)


def test_a_failed_mount_is_named_and_no_files_are_said_to_be_lost(node, tmp_path):
    mounts = ["-v", f"{tmp_path}:/fine", "-v", f"{tmp_path}:/etc/passwd"]
    refused = node("run", "--name", "failed", *mounts, "busybox", "true")
    node("rm", "failed").checked()
    assert "the mount on /etc/passwd has failed" in refused.err
    assert "saved" not in refused.err


def test_anonymous_volumes_go_with_rm_flags_and_otherwise_stay(node):
    shell(node, "echo > /m/file", "-v", "/m", "-v", "named:/n").checked()
    assert volumes(node) == ["named"]
    for name in ("first", "second"):
        node("run", "--name", name, "-v", "/m", "-v", "named:/n", "busybox", "true").checked()
    left = node.inspect("second")["Mounts"][0]["Name"]
    node("rm", "-v", "first").checked()
    node("rm", "second").checked()
    assert volumes(node) == [left, "named"]


def test_a_volume_in_use_is_neither_removed_nor_exported(node):
    node.detach("sleep 1000", "--name", "user", "-v", "data:/m")
    assert len(node("ps", "-aq").checked().split()) == 1
    assert node("volume", "inspect", "-f", "{{.Containers}}", "data").checked() == '["user"]\n'
    refused = node("volume", "export", "data")
    assert (refused.code, refused.out, "bulkhead cp" in refused.err) == (1, "", True)
    for _ in ("running", "ended"):
        refused = node("volume", "rm", "-f", "data")
        assert (refused.code, "in use by compartment user" in refused.err) == (1, True)
        node("stop", "-t", "0", "user").checked()
    node("volume", "export", "data").checked()


EVERY_KIND = """
import os, socket
os.chdir("/m")
os.makedirs("d" * 200 + "/" + "e" * 200, 0o750)
with open("d" * 200 + "/file", "wb") as file:
    file.seek(3 << 20)
    file.write(b"end")
os.link("d" * 200 + "/file", "link")
os.chown("link", 3_000_000, 7)
os.chmod("link", 0o4755)
os.setxattr("link", "user.note", b"a=\\nb")
os.utime("link", ns=(0, 1_500_000_000))
os.symlink("../" + "t" * 300, b"\\xff")
os.mkfifo("fifo")
os.mknod("device", 0o020600, os.makedev(300, 70000))
socket.socket(socket.AF_UNIX).bind("socket")
"""


def test_an_export_holds_every_kind_of_file(node, tmp_path):
    node.run("-v", "data:/m", "debian", "python3", "-c", EVERY_KIND).checked()
    node("volume", "export", "-o", tmp_path / "data.tar", "data").checked()
    with tarfile.open(tmp_path / "data.tar") as archive:
        members = {member.name.removeprefix("./"): member for member in archive}
        link, file = sorted(
            [members["link"], members["d" * 200 + "/file"]], key=tarfile.TarInfo.isreg
        )
        assert archive.extractfile(file).read() == bytes(3 << 20) + b"end"
    assert (link.islnk(), link.linkname) == (True, file.name)
    assert (file.uid, file.gid, file.mode, file.mtime) == (3_000_000, 7, 0o4755, 1.5)
    assert file.pax_headers["SCHILY.xattr.user.note"] == "a=\nb"
    assert members["d" * 200 + "/" + "e" * 200].mode == 0o750
    assert members[os.fsdecode(b"\xff")].linkname == "../" + "t" * 300
    assert members["fifo"].isfifo()
    assert (members["device"].devmajor, members["device"].devminor) == (300, 70000)
    assert "socket" not in members


def test_a_damaged_volume_is_named_and_left_as_found(node, tmp_path):
    node("volume", "create", "--size", "16m", "hurt").checked()
    disk, noise = node.home / "volumes/hurt/disk", os.urandom(16 << 20)
    disk.write_bytes(noise)
    run = node("run", "-v", "hurt:/m", "busybox", "true")
    export = node("volume", "export", "-o", tmp_path / "out.tar", "hurt")
    assert (run.code, "volume hurt" in run.err) == (125, True)
    assert (export.code, "volume hurt" in export.err) == (1, True)
    assert (node("ps", "-aq").checked(), list(tmp_path.iterdir())) == ("", [])
    assert disk.read_bytes() == noise


def test_a_killed_file_server_fails_its_mounts_and_the_next_start_gets_a_new_one(node):
    shell(node, "echo kept > /m/file", "-v", "data:/m").checked()
    assert "no file server" in node("volume", "kill", "data").err
    user = node.detach("sleep 1000", "-v", "data:/m")
    node("volume", "kill", "data").checked()
    assert node("exec", user, "cat", "/m/file").code != 0
    assert shell(node, "cat /m/file", "-v", "data:/m").checked() == "kept\n"
    assert "volume data ended early" in node("stop", "-t", "0", user).err


def test_stopping_the_node_makes_volumes_durable(busybox):
    user = busybox.detach("echo last > /m/file; echo done; sleep 1000", "--rm", "-v", "data:/m")
    busybox.await_log(user, "done")
    busybox("node", "stop").checked()
    assert exported(busybox, "data").extractfile("./file").read() == b"last\n"


def test_the_disk_driver_is_restarted_by_name(node):
    user = node.detach("sleep 1000", "-v", "data:/m")
    before = node.status()
    node("node", "restart-driver", "disk").checked()
    after = node.status()
    assert after["disk_restarts"] == before["disk_restarts"] + 1
    assert after["network_driver_restarts"] == before["network_driver_restarts"]
    node("exec", user, "sh", "-c", "echo > /m/file && busybox sync").checked()


def test_a_compartment_with_a_mount_or_spilled_files_has_no_snapshot(node):
    node.detach("sleep 1000", "--name", "mounting", "-v", "data:/m")
    assert "the volume data" in node("snapshot", "mounting", "s").err
    script = "busybox dd if=/dev/zero of=/big bs=1M count=48; echo done; sleep 1000"
    node.await_log(node.detach(script, "--name", "spilling", "-m", "32m"), "done")
    assert "spilling has spilled" in node("snapshot", "spilling", "s").err
    assert node("snapshots", "-q").checked() == ""
