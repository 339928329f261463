"""A compartment's own file servers: Debian's bindfs and squashfuse, unmodified."""

import pytest

from support.commands import Result

# `serve` keeps its server in the foreground, so that `$!` is that server.
PRELUDE = """
cd /tmp; mkdir real view other; echo text > real/file; cp /bin/echo real/program
serve() {
    bindfs -f --no-allow-other real "$1" &
    until grep -q " /tmp/$1 " /proc/mounts; do kill -0 $!; sleep 0.02; done
}
reason() { ! "$@" 2> error > /dev/null && sed 's/.*: //' error; }
"""

each_user = pytest.mark.parametrize(
    ("user", "unmount"), [("root", "umount"), ("nobody", "fusermount3 -u")], ids=["root", "user"]
)


def lines(node, script, user="root"):
    done = node.run("-u", user, "storage", "sh", "-ec", PRELUDE + script)
    assert (done.code, done.err) == (0, ""), done
    return done.out.splitlines()


@each_user
def test_bindfs_serves_a_folder(storage, user, unmount):
    script = f"""
    bindfs --no-allow-other real view
    grep ' /tmp/view ' /proc/mounts | cut -d ' ' -f 3
    cat view/file; view/program runs
    head -c 3000000 /dev/urandom > large; cp large view; cmp large real/large; cmp large view/large
    mkdir view/sub; mv view/file view/sub; echo more >> view/sub/file; ln -s sub/file view/link
    chmod 600 view/link; rm view/large
    cat real/link; stat -c '%a %U' real/sub/file; echo $(ls view)
    {unmount} view
    ls view; ! grep /tmp/view /proc/mounts"""
    expected = ["fuse", "text", "runs", "text", "more", f"600 {user}", "link program sub"]
    assert lines(storage, script, user) == expected


@each_user
def test_squashfuse_serves_an_archive(storage, user, unmount):
    script = f"""
    seq 100000 > real/numbers; mkdir real/many; (cd real/many; touch $(seq 300))
    ln -s file real/link
    mksquashfs real archive -quiet -no-progress -processors 1 -mem 64m -comp lz4
    squashfuse archive view
    grep ' /tmp/view ' /proc/mounts | cut -d ' ' -f 3
    diff -r real view; readlink view/link; view/program runs
    touch view/new 2> /dev/null || echo refused
    {unmount} view
    ls view"""
    assert lines(storage, script, user) == ["fuse.squashfuse", "file", "runs", "refused"]


def test_a_mount_in_use_is_busy_and_its_server_ends_with_it(storage):
    script = """
    serve view
    exec 3< view/file; reason umount view; exec 3<&-
    (cd view; umount /tmp/view 2>&1 | sed 's/.*: //')
    umount view; wait $!; echo ended"""
    assert lines(storage, script) == ["target is busy.", "target is busy.", "ended"]


def test_a_killed_server_fails_its_mount_and_nothing_else(storage):
    script = """
    serve other; serve view; exec 3< view/file
    kill -KILL $!; wait $! 2> /dev/null || true
    reason cat view/file; reason ls view; reason head -c 1 <&3
    cat other/file real/file
    exec 3<&-; umount view; serve view; cat view/file"""
    assert lines(storage, script) == ["Transport endpoint is not connected"] * 3 + ["text"] * 3


def test_a_process_that_waits_for_a_stopped_server_can_be_killed(storage):
    script = """
    serve view; server=$!
    kill -STOP $server; until grep -q 'State:.T' /proc/$server/status; do sleep 0.02; done
    cat view/file & reader=$!
    until grep -q '(cat) [SD]' /proc/$reader/stat; do sleep 0.02; done; sleep 0.1
    cat real/file
    kill -KILL $reader; wait $reader 2> /dev/null || echo $?
    kill -CONT $server; cat view/file"""
    assert lines(storage, script) == ["text", "137", "text"]


def test_a_compartment_whose_server_is_stopped_still_ends_and_keeps_its_files(storage):
    script = "serve view; kill -STOP $!; cat view/file & echo kept > /file; sleep 0.1"
    done = storage("run", "--name", "box", "storage", "sh", "-ec", PRELUDE + script)
    assert done.code == 0, done
    assert "kept\n" in storage("cp", "box:/file", "-").checked()


def test_no_other_type_of_file_system_can_be_mounted(debian):
    script = """
import ctypes, errno
libc = ctypes.CDLL(None, use_errno=True)
for kind, flags in [(b"tmpfs", 0), (b"proc", 0), (b"ext4", 0), (b"fuseblk", 0), (None, 4096)]:
    print(libc.mount(b"/etc", b"/mnt", kind, flags, None), errno.errorcode[ctypes.get_errno()])"""
    assert debian.run("debian", "python3", "-c", script) == Result(0, "-1 EPERM\n" * 5)


# It has one file, gives every handle the number 0, and takes its time over a write.
SLOW_SERVER = """
import ctypes, mmap, os, struct, threading, time
libc, device = ctypes.CDLL(None), os.open("/dev/fuse", os.O_RDWR)
open("/file", "w").close()
options = b"fd=%d,rootmode=100000,user_id=0,group_id=0" % device
assert libc.mount(b"slow", b"/file", b"fuse", 0, options) == 0
data, seen = bytearray(4096), []

def answer(request):
    _, operation, serial = struct.unpack_from("IIQ", request)
    body, error, reply = request[40:], 0, b""
    if operation == 26:
        reply = struct.pack("IIIIHHI", 7, 31, 0, 0, 0, 0, 65536).ljust(64, b"\\0")
    elif operation == 3:
        reply = struct.pack("16xQQ44xII20x", 1, len(data), 0o100644, 1)
    elif operation == 14:
        reply = bytes(16)
    elif operation == 15:
        reply = bytes(data)
    elif operation == 16:
        time.sleep(0.1)
        data[:], reply = body[40:], struct.pack("II", len(data), 0)
        seen.append(data[:5].decode())
    elif operation == 18:
        seen.append("release")
    else:
        error = -38
    os.write(device, struct.pack("IiQ", 16 + len(reply), error, serial) + reply)

def serve():
    try:
        while True:
            answer(os.read(device, 1 << 17))
    except OSError:
        pass

def mapping():
    with open("/file", "r+b", buffering=0) as file:
        return mmap.mmap(file.fileno(), 0)

servers = [threading.Thread(target=serve) for _ in range(3)]
[server.start() for server in servers]
"""


def served(debian, script):
    """The script runs in a child, which ends without tidying up."""
    script = f"if os.fork() == 0: {script}; os._exit(0)\nos.wait()\n"
    script += "assert libc.umount(b'/file') == 0; [it.join() for it in servers]; print(*seen)"
    return debian.run("debian", "python3", "-c", SLOW_SERVER + script)


def test_handles_with_one_number_are_told_apart(debian):
    script = "a, b = mapping(), mapping(); a.close(); b[:5] = b'later'; b.flush()"
    assert served(debian, script) == Result(0, "release later release\n")


def test_the_last_stores_of_a_process_come_before_its_release_and_the_unmount(debian):
    script = "it = mapping(); it[:5] = b'dying'"
    assert served(debian, script) == Result(0, "dying release\n")
