"""`bulkhead-runtime`, driven as its callers drive it. What runc does too is tested on both."""

import errno
import fcntl
import json
import os
import signal
import socket
import struct
import termios
import uuid
from pathlib import Path

import pytest

from support import CHECKOUT, TIMEOUT, commands
from support.cni import Pod
from support.commands import Result
from support.oci import NAMESPACES, Bundle, Runtime, require

AWAIT_TERM = "trap 'exit 7' TERM; echo > /ready; while :; do sleep 0.05; done"


@pytest.fixture
def ours(node, tmp_path):
    runtime = Runtime.install(tmp_path, node)
    yield runtime
    runtime.clear()


@pytest.fixture
def runc(tmp_path):
    runtime = Runtime.install(tmp_path, None)
    yield runtime
    runtime.clear()


@pytest.fixture(params=["runc", "ours"])
def runtime(request, cpus):
    return request.getfixturevalue(request.param)


@pytest.fixture
def bundle(busybox_tar, tmp_path):
    return Bundle(busybox_tar, tmp_path / "bundle")


@pytest.fixture
def box():
    """An ID. runc names a cgroup of the host after it."""
    return f"box-{uuid.uuid4().hex}"


def begin(runtime, bundle, box):
    runtime.detached("run", "-d", *bundle.script(AWAIT_TERM), box).checked()
    commands.wait_until((bundle.root / "ready").exists, "it is ready")


def test_the_process_gets_its_limits_its_umask_and_no_new_privileges(runtime, bundle, box):
    limits = [{"type": "RLIMIT_NOFILE", "soft": 100, "hard": 200}]
    user = {"uid": 0, "gid": 0, "umask": 0o027}
    bundle.process |= {"rlimits": limits, "noNewPrivileges": True, "user": user}
    script = "ulimit -Sn; ulimit -Hn; umask; busybox grep NoNewPrivs /proc/self/status"
    result = runtime("run", *bundle.script(script), box)
    assert result == commands.Result(0, "100\n200\n0027\nNoNewPrivs:\t1\n")


def test_run_joins_the_streams_and_returns_the_exit_code(runtime, bundle, box):
    bundle.process |= {"user": {"uid": 1000, "gid": 100, "additionalGids": [5]}, "cwd": "/tmp"}
    script = "cat; echo $HOME $PWD $$ $(id -G) $(busybox hostname); echo no >&2; exit 3"
    result = runtime("run", *bundle.script(script), box, stdin=b"in\n")
    assert result == commands.Result(3, "in\n/home/ada /tmp 1 100 5 box\n", "no\n")
    assert "does not exist" in runtime("state", box).err


def test_a_container_goes_through_its_states(runtime, bundle, box, tmp_path):
    flags = [*bundle.script(AWAIT_TERM), "--pid-file", tmp_path / "pid"]
    runtime.detached("create", *flags, box).checked()
    pid = int((tmp_path / "pid").read_text())
    assert (runtime.state(box)["status"], runtime.state(box)["pid"]) == ("created", pid)
    assert not (bundle.root / "ready").exists()
    assert "exists" in runtime.detached("create", *flags, box).err

    runtime("start", box).checked()
    commands.wait_until((bundle.root / "ready").exists, "it is ready")
    assert "already running" in runtime("start", box).err
    assert "not stopped" in runtime("delete", box).err
    assert pid in json.loads(runtime("ps", "--format", "json", box).checked())
    runtime("pause", box).checked()
    assert [it["status"] for it in json.loads(runtime("list", "-f", "json").out)] == ["paused"]
    runtime("resume", box).checked()
    assert runtime.state(box)["status"] == "running"

    runtime("kill", box).checked()
    runtime.await_stop(box)
    assert "container not running" in runtime("kill", box, "9").err
    runtime("delete", box).checked()
    assert "does not exist" in runtime("delete", box).err
    runtime("delete", "--force", box).checked()


@pytest.mark.parametrize(
    ("program", "words"),
    [
        ("absent", "executable file not found in $PATH"),
        ("/absent", "no such file or directory"),
        ("/etc/passwd", "permission denied"),
    ],
)
def test_a_program_that_cannot_run_fails_create_in_the_log(runtime, bundle, box, program, words):
    log = bundle.folder / "log"
    flags = ["--log", log, "--log-format", "json"]
    assert runtime.detached(*flags, "create", *bundle.of(program), box).code == 1
    entry = json.loads(log.read_text().splitlines()[-1])
    assert entry["level"] == "error"
    assert words in entry["msg"]
    assert runtime("list", "-q").out == ""


def test_exec_has_its_own_streams_signals_and_exit_code(runtime, bundle, box, tmp_path):
    begin(runtime, bundle, box)
    result = runtime("exec", "-e", "A=b", box, "sh", "-c", "cat; echo $A; exit 4", stdin=b"in\n")
    assert result == commands.Result(4, "in\nb\n")
    missing = runtime("exec", box, "absent")
    assert (missing.code, "executable file not found in" in missing.err) == (255, True)

    script = "trap 'echo > /heard; exit' USR1; echo > /there; while :; do sleep 0.05; done"
    (tmp_path / "process").write_text(json.dumps(bundle.process | {"args": ["sh", "-c", script]}))
    flags = ["--process", tmp_path / "process", "--detach", "--pid-file", tmp_path / "pid"]
    runtime.detached("exec", *flags, box).checked()
    commands.wait_until((bundle.root / "there").exists, "it runs")
    os.kill(int((tmp_path / "pid").read_text()), signal.SIGUSR1)
    commands.wait_until((bundle.root / "heard").exists, "it hears the signal")


@pytest.mark.parametrize(("name", "code"), [("TERM", 7), ("KILL", 137)])
def test_kill_decides_the_exit_code(runtime, bundle, box, name, code):
    with commands.background([runtime.path, "run", *bundle.script(AWAIT_TERM), box]) as process:
        commands.wait_until((bundle.root / "ready").exists, "it is ready")
        runtime("kill", box, name).checked()
        assert process.wait() == code


def test_the_console_socket_gets_a_terminal_that_can_be_resized(runtime, bundle, box):
    bundle.process["terminal"] = True
    script = 'read line; until [ "$(busybox stty size)" = "31 91" ]; do :; done; echo got $line'
    path = bundle.folder / "console"
    with socket.socket(socket.AF_UNIX) as listener:
        listener.settimeout(TIMEOUT)
        folder = os.open(bundle.folder, os.O_PATH)
        listener.bind(f"/proc/self/fd/{folder}/console")
        os.close(folder)
        listener.listen()
        runtime.detached(
            "run", "-d", "--console-socket", path, *bundle.script(script), box
        ).checked()
        with listener.accept()[0] as connection:
            master = socket.recv_fds(connection, 100, 1)[1][0]
    with os.fdopen(master, "r+b", buffering=0) as terminal:
        fcntl.ioctl(terminal, termios.TIOCSWINSZ, struct.pack("4H", 31, 91, 0, 0))
        terminal.write(b"it\r")
        assert [terminal.readline().strip() for _ in range(2)] == [b"it", b"got it"]


def test_mounts_and_a_read_only_root(runtime, bundle, box, tmp_path):
    (tmp_path / "shared").mkdir()
    (tmp_path / "shared/tool").symlink_to("/bin/busybox")
    (tmp_path / "hosts").write_text("theirs\n")
    (bundle.root / "sh").symlink_to("data/tool")
    bundle.config["root"]["readonly"] = True
    bundle.config["mounts"] += [
        {"destination": "/data", "source": str(tmp_path / "shared"), "options": ["rbind"]},
        {"destination": "/etc/hosts", "source": str(tmp_path / "hosts"), "options": ["bind", "ro"]},
        {"destination": "/scratch", "type": "tmpfs", "source": "tmpfs", "options": ["size=1m"]},
    ]
    script = "cat /etc/hosts; for f in /new /etc/hosts /data/a /scratch/b; do echo $f > $f; done"
    result = runtime("run", *bundle.of("/sh", "-c", script), box)
    assert (result.code, result.out, result.err.count("Read-only")) == (0, "theirs\n", 2)
    assert (tmp_path / "shared/a").read_text() == "/data/a\n"
    assert not (bundle.root / "scratch/b").exists()


def test_hooks_run_in_order_and_one_that_fails_undoes_create(runtime, bundle, box, tmp_path):
    def hook(script):
        return [{"path": "/bin/sh", "args": ["sh", "-c", script], "env": [f"AT={tmp_path}"]}]

    steps = ["prestart", "createRuntime", "poststart", "poststop"]
    script = "echo {0} >> $AT/steps; /bin/cat > $AT/{0}"
    bundle.config["hooks"] = {step: hook(script.format(step)) for step in steps}
    runtime("run", *bundle.of("true"), box).checked()
    assert (tmp_path / "steps").read_text().split() == steps
    assert json.loads((tmp_path / "prestart").read_text())["id"] == box

    bundle.config["hooks"]["prestart"] = hook("echo broken >&2; exit 1")
    assert "broken" in runtime.detached("create", *bundle.of("true"), box).err
    assert runtime("list", "-q").out == ""


def test_the_workload_has_its_limits_and_dies_with_its_stand_in(ours, node, bundle, box):
    bundle.linux["resources"] = {"memory": {"limit": 64 << 20}, "pids": {"limit": 20}}
    begin(ours, bundle, box)
    state = ours.state(box)
    limits = node.inspect(state["compartment"])["HostConfig"]
    assert (limits["Memory"], limits["PidsLimit"]) == (64 << 20, 20)
    assert "`update` is not supported" in ours("update", "--resources=-", box).err
    os.kill(state["pid"], signal.SIGKILL)
    commands.wait_until(lambda: node("ps", "-aq").checked() == "", "the compartment is gone")
    assert ours.state(box)["status"] == "stopped"


def test_create_starts_a_node_and_exec_has_capabilities_of_its_own(bulkhead, bundle, box, tmp_path):
    runtime = Runtime.install(tmp_path, bulkhead)
    bundle.process["capabilities"] = {"bounding": ["CAP_CHOWN", "CAP_KILL"]}
    try:
        begin(runtime, bundle, box)
        bundle.process["capabilities"] = {"bounding": ["CAP_KILL"]}
        bundle.process["args"] = [
            "busybox",
            "grep",
            "-h",
            "CapEff",
            "/proc/1/status",
            "/proc/self/status",
        ]
        (tmp_path / "process").write_text(json.dumps(bundle.process))
        sets = runtime("exec", "--process", tmp_path / "process", box).checked().split()[1::2]
        assert [int(bits, 16) for bits in sets] == [0x21, 0x20]
        bulkhead("node", "stop").checked()
        runtime.await_stop(box)
    finally:
        runtime.clear()


def test_an_interface_added_before_start_is_the_containers(ours, bundle, box):
    require("ip")
    script = "busybox ifconfig > /seen.new; busybox mv /seen.new /seen"
    ours.detached("create", *bundle.script(script), box).checked()
    pod = Pod(Path(f"/proc/{ours.state(box)['pid']}/ns/net"))
    assert not pod.path.samefile("/proc/self/ns/net")
    pod.ip("tuntap add eth0 mode tap", "link set eth0 up", "address add 192.0.2.7/24 dev eth0")
    ours("start", box).checked()
    ours.await_stop(box)
    assert "192.0.2.7" in (bundle.root / "seen").read_text()


def test_a_bind_mount_can_forbid_execution(runtime, bundle, box):
    tools = {"destination": "/tools", "type": "bind", "source": str(bundle.root / "bin")}
    bundle.config["mounts"].append(tools | {"options": ["bind", "exec", "noexec"]})
    result = runtime("run", *bundle.script("/tools/busybox true"), box)
    assert (result.code, "Permission denied" in result.err) == (126, True)


def test_a_seccomp_profile_holds_by_call_and_by_argument(runtime, bundle, box):
    def denying(call, errno, **argument):
        rule = {"names": [call, "invented"], "action": "SCMP_ACT_ERRNO", "errnoRet": errno}
        return rule | {"args": [argument] if argument else []}

    rules = [
        denying("mkdir", errno.ENOSPC),
        denying("kill", errno.EIO, index=1, op="SCMP_CMP_GT", value=20),
        denying("ftruncate", errno.EFBIG, index=1, op="SCMP_CMP_GE", value=(1 << 32) + 5),
        denying("chmod", errno.EROFS, index=1, op="SCMP_CMP_MASKED_EQ", value=0o7, valueTwo=0o6),
    ]
    # Both of its conditions must hold.
    rules[1]["args"].append({"index": 0, "op": "SCMP_CMP_EQ", "value": 99999})
    bundle.linux["seccomp"] = {"defaultAction": "SCMP_ACT_ALLOW", "syscalls": rules}
    script = """
        try() { busybox "$@" 2>&1 | busybox sed 's/.*: //'; echo .; }
        try mkdir /dev/new
        try kill -20 99999; try kill -21 99999; try kill -21 99998
        try truncate -s 4294967300 /dev/file; try truncate -s 4294967301 /dev/file
        try chmod 667 /dev/file; try chmod 666 /dev/file
        busybox grep -e NoNewPrivs -e Seccomp: /proc/self/status
    """
    errors = [errno.ENOSPC, errno.ESRCH, errno.EIO, errno.ESRCH, 0, errno.EFBIG, 0, errno.EROFS]
    said = "".join(f"{os.strerror(error)}\n.\n" if error else ".\n" for error in errors)
    result = runtime("run", *bundle.script(script), box)
    assert result == Result(0, said + "NoNewPrivs:\t0\nSeccomp:\t2\n")


def test_a_seccomp_profile_leaves_set_id_programs_their_privilege(runtime, bundle, box):
    program = bundle.root / "effective_user"
    commands.run(
        ["cc", "-static", CHECKOUT / "tests/pods/effective_user.c", "-o", program]
    ).checked()
    program.chmod(0o4755)
    bundle.linux["seccomp"] = {"defaultAction": "SCMP_ACT_ALLOW"}
    bundle.config["process"]["user"] = {"uid": 1000, "gid": 1000}
    assert runtime("run", *bundle.script("/effective_user; true"), box).checked().split()[-1] == "0"


def namespaces(*extra, without=None):
    return {"namespaces": [*({"type": kind} for kind in NAMESPACES if kind != without), *extra]}


def mount(**fields):
    return {"mounts": [{"destination": "/x", **fields}]}


OUR_NETWORK = {"type": "network", "path": "/proc/self/ns/net"}
REFUSALS = [
    ("process", {"capabilities": {"bounding": ["CAP_SYS_ADMIN"]}}, "CAP_SYS_ADMIN"),
    ("process", {"rlimits": [{"type": "RLIMIT_CPU", "soft": 1, "hard": 1}]}, "RLIMIT_CPU"),
    *(("linux", namespaces(without=kind), f"host's {kind} namespace") for kind in NAMESPACES),
    ("linux", namespaces(OUR_NETWORK, without="network"), "host's network namespace"),
    ("linux", namespaces({"type": "user"}), "user namespace"),
    ("linux", {"devices": [{"path": "/dev/example"}]}, "/dev/example"),
    ("linux", {"sysctl": {"kernel.msgmax": "1"}}, "kernel.msgmax"),
    ("linux", {"maskedPaths": ["/etc"]}, "maskedPaths"),
    ("linux", {"resources": {"blockIO": {"weight": 10}}}, "linux.resources.blockIO"),
    ("config", {"hooks": {"startContainer": [{"path": "/x"}]}}, "hooks.startContainer"),
    ("config", {"invented": 1}, "invented"),
    ("config", mount(type="nfs"), "nfs"),
    ("config", mount(type="bind", source="/dev/null"), "device"),
    ("config", mount(type="bind", source="rootfs", options=["rshared"]), "rshared"),
    ("linux", {"seccomp": {"defaultAction": "SCMP_ACT_NOTIFY"}}, "SCMP_ACT_NOTIFY"),
]


def test_what_cannot_be_honoured_is_refused_by_name(ours, bundle, box):
    for part, change, name in REFUSALS:
        fields = getattr(bundle, part)
        before = dict(fields)
        fields |= change
        result = ours.detached("create", *bundle.of("true"), box)
        assert (result.code, name in result.err, "not supported" in result.err) == (1, True, True)
        fields.clear()
        fields |= before
    assert "invalid container ID" in ours("delete", "--force", "..").err
    assert ours("list", "-q").out == ""


def test_it_says_what_it_is(ours):
    assert ours("--version").checked().startswith("bulkhead-runtime version ")
    assert len(json.loads(ours("features").checked())["linux"]["capabilities"]) == 14
