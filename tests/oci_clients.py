"""podman and containerd, each with runc and with `bulkhead-runtime`. `make soak` runs this."""

import json
import subprocess
import tempfile
import uuid
from pathlib import Path

import pytest

from support import TIMEOUT, commands
from support.commands import Result
from support.oci import AWAIT_TERM, ON_TERMINAL, Runtime, require, unpack
from support.terminal import on_terminal


@pytest.fixture
def folder():
    # pytest's own temporary paths are too long for a socket's address.
    with tempfile.TemporaryDirectory(prefix="oci-") as folder:
        yield Path(folder)


@pytest.fixture(params=["runc", "ours"])
def runtime(request, folder, cpus):
    return Runtime.install(
        folder, request.getfixturevalue("node") if request.param == "ours" else None
    )


class Client:
    def __init__(self, *command):
        self.command = command

    def __call__(self, *arguments, stdin=b""):
        return commands.run([*self.command, *arguments], stdin)

    def check_terminal(self, *arguments):
        with on_terminal([*self.command, *arguments]) as terminal:
            terminal.expect("ready")
            terminal.type("5\r")
            terminal.expect("/dev/pts/")
            assert terminal.wait() == 5


@pytest.fixture
def podman(runtime, folder, busybox_tar):
    flags = [f"--{name}={folder / name}" for name in ("root", "runroot", "tmpdir")]
    flags += [f"--network-config-dir={folder / 'networks'}", f"--runtime={runtime.path}"]
    podman = Client(require("podman"), *flags, "--cgroup-manager=cgroupfs", "--events-backend=none")
    # podman's defaults may be more than this host lets runc set.
    limits = [] if runtime.is_ours else ["--ulimit=nofile=1024", "--ulimit=nproc=1024"]
    podman.run = ["run", "--network=none", "--pull=never", *limits]
    podman("import", busybox_tar, "busybox").checked()
    yield podman
    podman("rm", "--all", "--force", "--time=0").checked()
    commands.run(["umount", folder / "root/overlay"])


def test_podman_runs_and_reports_exit_codes(podman):
    run = [*podman.run, "--rm", "-i", "busybox"]
    result = podman(*run, "sh", "-c", "cat; echo no >&2; exit 3", stdin=b"in\n")
    assert result == Result(3, "in\n", "no\n")
    codes = [podman(*run, program).code for program in ("absent", "/absent", "/etc/passwd")]
    assert codes == [127, 127, 126]
    podman.check_terminal(*podman.run, "--rm", "-it", "busybox", "sh", "-c", ON_TERMINAL)


def test_podman_mounts_and_changes_the_user(podman, folder):
    (folder / "shared").mkdir()
    (folder / "shared/file").write_text("shared\n")
    flags = ["--read-only", "--user=ada", "--hostname=box", f"--volume={folder}/shared:/data:ro"]
    script = "cat /data/file /etc/hostname; echo > /tmp/a; echo > /dev/shm/a; id -u; echo > /a"
    result = podman(*podman.run, "--rm", *flags, "busybox", "sh", "-c", script)
    assert "/a: Read-only" in result.err
    assert (result.out, result.err.count("\n")) == ("shared\nbox1000\n", 1)


def test_podman_executes_pauses_stops_and_kills(podman):
    podman(*podman.run, "-d", "--name=box", "busybox", "sh", "-c", AWAIT_TERM).checked()
    commands.wait_until(lambda: "ready" in podman("logs", "box").out, "it is ready")
    result = podman("exec", "-i", "box", "sh", "-c", "cat; exit 4", stdin=b"in\n")
    assert (result.code, result.out) == (4, "in\n")
    assert [podman("exec", "box", name).code for name in ("absent", "/etc/passwd")] == [127, 126]
    podman.check_terminal("exec", "-it", "box", "sh", "-c", ON_TERMINAL)
    podman("pause", "box").checked()
    podman("unpause", "box").checked()
    podman("stop", "box").checked()
    assert podman("wait", "box").checked() == "7\n"
    podman("start", "box").checked()
    podman("kill", "box").checked()
    assert podman("wait", "box").checked() == "137\n"


def test_podman_commits_what_a_container_changed(podman):
    script = "echo new > /new; busybox chown 1000:100 /new; busybox rm /bin/yes"
    podman(*podman.run, "--name=box", "busybox", "sh", "-c", script).checked()
    podman("commit", "box", "changed").checked()
    script = "cat /new; stat -c %u:%g /new; [ ! -e /bin/yes ]"
    assert podman(*podman.run, "--rm", "changed", "sh", "-c", script).checked() == "new\n1000:100\n"


@pytest.fixture
def ctr(runtime, folder, busybox_tar):
    settings = f"""
        version = 2
        root = "{folder}/root"
        state = "{folder}/state"
        disabled_plugins = ["io.containerd.grpc.v1.cri", "io.containerd.internal.v1.opt"]
        grpc.address = "{folder}/socket"
    """
    (folder / "settings").write_text(settings)
    ctr = Client(require("ctr"), "--address", folder / "socket")
    root = unpack(busybox_tar, folder / "rootfs")

    def run(name, *command, terminal=False):
        """With containerd's default spec."""
        spec = json.loads(ctr("oci", "spec").checked())
        spec["process"] |= {"args": command, "env": ["PATH=/bin"], "terminal": terminal}
        spec["root"], spec["linux"]["cgroupsPath"] = {"path": str(root)}, name
        (folder / "spec").write_text(json.dumps(spec))
        flags = ["--runc-binary", runtime.path, "--runc-root", folder / "containers"]
        return [*flags, "--fifo-dir", folder / "fifos", "--config", folder / "spec", name]

    ctr.flags = run
    command = [require("containerd"), "--config", folder / "settings"]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as daemon:
        try:
            commands.wait_until((folder / "socket").exists, "containerd listens")
            yield ctr
            for task in ctr("task", "ls", "-q").checked().split():
                ctr("task", "rm", "--force", task).checked()
        finally:
            daemon.terminate()
            daemon.wait(TIMEOUT)


@pytest.fixture
def box():
    return f"box-{uuid.uuid4().hex}"


def test_ctr_runs_and_reports_exit_codes(ctr, box):
    flags = ctr.flags(box, "sh", "-c", "head -n 1; echo no >&2; exit 3")
    assert ctr("run", "--rm", *flags, stdin=b"in\n") == Result(3, "in\n", "no\n")
    assert "executable file not found" in ctr("run", "--rm", *ctr.flags(box, "absent")).err
    ctr.check_terminal("run", "--rm", "-t", *ctr.flags(box, "sh", "-c", ON_TERMINAL, terminal=True))


@pytest.mark.parametrize(("signal", "code"), [("SIGTERM", 7), ("SIGKILL", 137)])
def test_ctr_executes_pauses_and_kills(ctr, box, folder, signal, code):
    command = [*ctr.command, "run", "--rm", *ctr.flags(box, "sh", "-c", AWAIT_TERM)]
    with commands.background(command) as process:
        assert process.stdout.readline() == b"ready\n"
        execute = ["task", "exec", "--fifo-dir", folder / "fifos", "--exec-id=more"]
        assert ctr(*execute, box, "sh", "-c", "echo out; exit 4") == Result(4, "out\n")
        ctr.check_terminal(*execute, "-t", box, "sh", "-c", ON_TERMINAL)
        ctr("task", "pause", box).checked()
        assert "PAUSED" in ctr("task", "ls").checked()
        ctr("task", "resume", box).checked()
        ctr("task", "ps", box).checked()
        ctr("task", "kill", "--signal", signal, box).checked()
        assert process.wait() == code
