"""Which files a compartment may change, and that the changes outlive it."""

import pytest

from support.commands import Result

# `/usr/bin/perl` has two names in the image.
CHANGE = r"""
set -e
mkdir -p /work/empty && cd /work
echo new > new && ln new same && ln -s "$(printf %0200d 0)" link && mkfifo fifo
mknod null c 1 3
echo odd > .wh.new && echo odder > "$(printf 'two\nlines\377')"
head -c 3000000 /dev/urandom > large
echo far | dd of=sparse bs=1 seek=50M status=none && truncate -s 100M sparse
chown 70000:3000000 large && chmod 6750 large && touch -d '1960-01-02 03:04:05.123456789' new
python3 -c "
import mmap, os
os.setxattr('new', 'user.note', b'\0\n')
with open('/etc/debian_version', 'r+b') as file: mmap.mmap(file.fileno(), 0)[0] = 88"
echo more >> /etc/passwd && chmod 600 /etc/group && chmod 700 /usr/bin/perl
rm /etc/issue && rm -r /etc/apt && mkdir /etc/apt && touch /etc/apt/only
rm -r /etc/skel && echo file > /etc/skel && rm /etc/issue.net && mkdir /etc/issue.net
mv /usr/share /usr/moved && mv /etc/profile /work/
"""

DESCRIBE = r"""
import hashlib, os, stat
for top in ["/work", "/etc", "/usr/moved", "/usr/bin"]:
    for folder, folders, files in sorted(os.walk(top)):
        for path in [folder, *(f"{folder}/{name}" for name in sorted(folders + files))]:
            if path in ("/etc/hosts", "/etc/hostname", "/etc/resolv.conf", "/etc/mtab"):
                continue
            s = os.lstat(path)
            facts = [path, s.st_mode, s.st_uid, s.st_gid, s.st_mtime_ns, s.st_size, s.st_rdev]
            if stat.S_ISLNK(s.st_mode):
                facts.append(os.readlink(path))
            elif stat.S_ISREG(s.st_mode) and top in ("/work", "/etc"):
                facts += [hashlib.md5(open(path, "rb").read(1 << 22)).hexdigest(), s.st_nlink]
                facts += [os.getxattr(path, name) for name in os.listxattr(path)]
            print(ascii(facts))
print(os.listdir("/usr").count("share"), os.pread(os.open("/work/sparse", 0), 4, 50 << 20))
"""


@pytest.fixture
def kept(debian):
    """Starts a compartment called `kept`, which idles until it is stopped."""

    def start(*options):
        command = ["debian", "sleep", "infinity"]
        debian("run", "-d", "--init", "--name", "kept", *options, *command).checked()
        return lambda script: debian("exec", "kept", "sh", "-c", script)

    yield start
    debian("rm", "-f", "kept")


def describe(debian, *where):
    return debian(*where, "python3", "-B", "-c", DESCRIBE).checked().splitlines()


def test_changes_of_every_kind_survive_each_stop_and_start(debian, kept):
    shell = kept()
    shell(CHANGE).checked()
    before = describe(debian, "exec", "kept")
    assert before[-1] == r"0 b'far\n'"
    for _ in range(2):
        debian("stop", "kept").checked()
        debian("start", "kept").checked()
        assert describe(debian, "exec", "kept") == before
    assert shell("stat -c %b /work/sparse") == Result(0, "8\n")


def test_changes_wait_on_the_host_while_there_is_no_node(busybox):
    script = "cat /count 2> /dev/null; echo again >> /count"
    busybox("run", "--name", "counter", "busybox", "sh", "-c", script).checked()
    for runs in (1, 2):
        busybox("node", "stop").checked()
        assert busybox("start", "-a", "counter") == Result(0, "again\n" * runs)


def test_stopping_the_node_keeps_a_running_compartments_changes(busybox):
    busybox("run", "-d", "--init", "--name", "kept", "busybox", "sleep", "1000").checked()
    busybox("exec", "kept", "sh", "-c", "echo kept > /file").checked()
    busybox("node", "stop").checked()
    busybox("start", "kept").checked()
    assert busybox("exec", "kept", "cat", "/file") == Result(0, "kept\n")


@pytest.mark.parametrize("state", ["running", "stopped"])
def test_changes_are_committed(debian, kept, state):
    kept()(CHANGE).checked()
    before = describe(debian, "exec", "kept")
    if state == "stopped":
        debian("stop", "kept").checked()
    debian("commit", "kept", "committed").checked()
    assert describe(debian, "run", "--rm", "committed") == before
    debian("rmi", "-f", "committed").checked()


def test_a_compartment_that_filled_its_memory_with_files_keeps_them(debian, kept):
    shell = kept("-m", "32m", "--storage-opt", "size=0")
    # These take no memory where they are, and must take none when they come back.
    shell("mv /usr/share/doc /moved; chmod o-r /usr/bin/python3").checked()
    assert "No space left on device" in shell("yes > /full").err
    debian("restart", "kept").checked()
    assert int(shell("stat -c%s /full && rm /full").checked()) > 26 << 20


def test_a_tree_deeper_than_a_path_can_reach_is_kept(debian, kept):
    step = "os.makedirs('name', exist_ok=True); os.chdir('name')"
    descend = f'python3 -c "import os\nfor _ in range(1200): {step}\n{{}}"'
    shell = kept()
    shell(descend.format("print('deep', file=open('file', 'w'))")).checked()
    debian("restart", "kept").checked()
    assert shell(descend.format("print(open('file').read(), end='')")) == Result(0, "deep\n")
    refused = debian("commit", "kept")
    assert refused.code == 1
    assert "4095 bytes" in refused.err or "1024 folders" in refused.err


def test_a_sparse_file_is_copied_out_with_its_holes(debian, kept, tmp_path):
    kept()("echo far | dd of=/sparse bs=1 seek=100G").checked()
    debian("cp", "kept:/sparse", tmp_path).checked()
    with (tmp_path / "sparse").open("rb") as copy:
        copy.seek(100 << 30)
        assert copy.read() == b"far\n"
    assert (tmp_path / "sparse").stat().st_blocks < 10_000


def test_what_is_in_a_tmpfs_is_not_kept(debian, kept):
    shell = kept("--tmpfs", "/made/for/it")
    shell("touch /made/for/it/file /dev/shm/file /made/file").checked()
    debian("restart", "kept").checked()
    assert shell("find /made /dev/shm -type f") == Result(0, "/made/file\n")


def test_a_read_only_root_leaves_only_dev_and_tmpfs_writable(debian):
    folders = "/ /tmp /etc /work /dev /dev/shm /run"
    script = f"for folder in {folders}; do touch $folder/new 2>&1 && echo $folder; done; pwd"
    options = ["--read-only", "--tmpfs", "/run", "-w", "/work"]
    lines = debian.run(*options, "debian", "sh", "-c", script).checked().splitlines()
    assert all(line.endswith("Read-only file system") for line in lines[:4])
    assert lines[4:] == ["/dev", "/dev/shm", "/run", "/work"]


def test_a_read_only_compartment_starts_again_and_cannot_be_copied_into(debian, kept, tmp_path):
    shell = kept("--read-only", "-w", "/work")
    debian("restart", "kept").checked()
    assert shell("pwd; grep -c '^overlay / overlay ro,' /proc/mounts") == Result(0, "/work\n1\n")
    (tmp_path / "file").touch()
    refused = debian("cp", tmp_path / "file", "kept:/work")
    assert refused.code == 1
    assert "read-only" in refused.err.lower()


@pytest.mark.parametrize(
    ("options", "folder", "kibibytes"),
    [
        (["--tmpfs", "/small:size=1m"], "/small", 1024),
        (["--shm-size", "2m"], "/dev/shm", 2048),
        ([], "/dev/shm", 65536),
    ],
)
def test_a_tmpfs_holds_its_size_and_no_more(debian, options, folder, kibibytes):
    usage = "df --output=size,used . | tail -1"
    script = f"cd {folder}; cat /dev/zero > full; {usage}; rm full; {usage}"
    done = debian.run(*options, "debian", "sh", "-c", script)
    assert [int(word) for word in done.checked().split()] == [kibibytes] * 3 + [0]
    assert "No space left on device" in done.err


USE_A_TMPFS = r"""
import ctypes, mmap, os, shutil, subprocess
def works(attempt):
    try:
        return attempt() is not False
    except PermissionError:
        return False
def protect():
    mapped = mmap.mmap(file, 0, mmap.MAP_PRIVATE)
    address = ctypes.c_void_p(ctypes.addressof(ctypes.c_char.from_buffer(mapped)))
    return ctypes.CDLL(None).mprotect(address, 4096, mmap.PROT_EXEC) == 0
os.chmod(shutil.copy("/usr/bin/id", "/t/id"), 0o4755)
os.mknod("/t/null", 0o20666, os.makedev(1, 3))
file = os.open("/t/id", os.O_RDONLY)
print(
    works(lambda: subprocess.check_output("/t/id")),
    works(lambda: mmap.mmap(file, 0, mmap.MAP_PRIVATE, mmap.PROT_EXEC)),
    works(protect),
    works(lambda: open("/t/null")),
    works(lambda: subprocess.check_output(["/t/id", "-u"], user=1) == b"0\n"),
)
"""


@pytest.mark.parametrize(
    ("options", "allowed"),
    [
        ("", "False False False False False"),
        (":exec", "True True True False False"),
        (":exec,suid,dev", "True True True True True"),
    ],
)
def test_a_tmpfs_allows_code_devices_and_set_ids_only_if_asked(debian, options, allowed):
    done = debian.run("--tmpfs", f"/t{options}", "debian", "python3", "-c", USE_A_TMPFS)
    assert done == Result(0, f"{allowed}\n")


def test_a_tmpfs_on_a_file_is_refused_with_the_reason(debian):
    refused = debian.run("--tmpfs", "/etc/passwd", "debian", "true")
    assert refused.code == 125
    assert "tmpfs" in refused.err
