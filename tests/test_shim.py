"""`ctr`, with Bulkhead's shim and with runc's. It needs root."""

import re
import uuid
from contextlib import contextmanager
from dataclasses import dataclass

import pytest

from support import archives, commands, containerd
from support.commands import Result
from support.node import Bulkhead
from support.oci import AWAIT_TERM, ON_TERMINAL, require
from support.spare_host import SpareHost, spare_host
from support.terminal import on_terminal

IMAGE, TALL = "example.test/busybox:1", "example.test/tall:1"
LOGGER = """#!/bin/sh
trap '' TERM
exec 5>&-
{ echo "$CONTAINER_ID $1"; cat <&3; cat <&4; } > "$2.new"; mv "$2.new" "$2"
"""


@pytest.fixture(scope="module")
def host(busybox_tar):
    require("containerd")
    with spare_host(600) as host:
        host.node = containerd.start_node(host, ["--cpus", "2", "--memory", "512m"])
        containerd.start_containerd(host)
        # So many that their paths overflow a mount's options.
        more = [archives.tar({"top": b"%d" % number}) for number in range(70)]
        for name, layers in {IMAGE: [], TALL: more}.items():
            files = archives.oci_layout(
                name, [busybox_tar.read_bytes(), *layers], Env=["PATH=/bin"]
            )
            host("ctr", "images", "import", "-", stdin=archives.tar(files)).checked()
        yield host


@dataclass
class Box:
    host: SpareHost
    runtime: str
    name: str
    node: Bulkhead

    def command(self, *command, flags=(), image=IMAGE):
        runtime = f"--runtime={containerd.RUNTIME_TYPES[self.runtime]}"
        return ["ctr", "run", runtime, *flags, image, self.name, *command]

    def run(self, script, *flags, image=IMAGE, stdin=b""):
        command = self.command("sh", "-c", script, flags=["--rm", *flags], image=image)
        return self.host(*command, stdin=stdin)

    @contextmanager
    def running(self, *flags):
        command = self.command("sh", "-c", AWAIT_TERM, flags=flags)
        with commands.background([*self.host.prefix, *command]) as process:
            assert process.stdout.readline() == b"ready\n"
            yield process
            # `ctr` would outlive its `nsenter`, and delete the task while the fixture does too.
            if process.poll() is None:
                self.task("kill", "--signal", "KILL").checked()
                process.wait()

    def task(self, verb, *flags):
        return self.host("ctr", "task", verb, *flags, self.name)

    def exec(self, *command):
        return self.host("ctr", "task", "exec", "--exec-id=more", self.name, *command)

    def check_terminal(self, *command):
        with on_terminal([*self.host.prefix, *command]) as terminal:
            terminal.expect("ready")
            terminal.type("5\r")
            terminal.expect("/dev/pts/")
            assert terminal.wait() == 5


@pytest.fixture(params=["runc", "bulkhead"])
def box(request, host):
    box = Box(host, request.param, uuid.uuid4().hex, host.node)
    yield box
    box.task("delete", "--force")
    host("ctr", "container", "delete", box.name)
    assert box.name not in host.path("/proc/1/mounts").read_text()
    commands.wait_until(lambda: host("pgrep", "-f", box.name).code == 1, "the shim has gone")
    commands.wait_until(lambda: box.node.status()["compartments"] == 0, "the node is empty")


only_ours = pytest.mark.parametrize("box", ["bulkhead"], indirect=True)


def test_it_runs_with_streams_and_an_exit_code(box):
    script = "head -n 1; echo no >&2; exit 3"
    assert box.run(script, stdin=b"in\n") == Result(3, "in\n", "no\n")
    assert box.run("busybox seq 200000").checked().split() == [str(n + 1) for n in range(200000)]
    assert "executable file not found" in box.host(*box.command("absent", flags=["--rm"])).err
    box.check_terminal(*box.command("sh", "-c", ON_TERMINAL, flags=["--rm", "-t"]))


@pytest.mark.parametrize(("signal", "code"), [("SIGTERM", 7), ("SIGKILL", 137)])
def test_it_executes_pauses_and_kills(box, signal, code):
    with box.running() as process:
        assert box.exec("sh", "-c", "echo out; exit 4") == Result(4, "out\n")
        assert "executable file not found" in box.exec("absent").err
        on_one = ["ctr", "task", "exec", "-t", "--exec-id=other", box.name]
        box.check_terminal(*on_one, "sh", "-c", ON_TERMINAL)
        box.task("pause").checked()
        assert "PAUSED" in box.host("ctr", "task", "ls").checked()
        box.task("resume").checked()
        box.task("kill", "--signal", signal).checked()
        assert process.wait() == code


def test_its_writes_are_there_at_the_next_start(box):
    script = "cat /count; echo once >> /count; busybox rm -f /etc/passwd"
    box.host(*box.command("sh", "-c", f"ls /etc/passwd; {script}")).checked()
    assert box.task("start").checked() == "once\n"


def test_a_root_may_have_many_layers(box):
    assert box.run("cat /top", image=TALL).checked() == "69"


def test_statistics_are_the_workloads(box):
    with box.running("--memory-limit", str(64 << 20)):
        box.exec("sh", "-c", "head -c 20000000 /dev/zero > /dev/shm/ballast").checked()
        table = box.task("metrics").checked()
    used = re.search(r"memory\.usage(?:_in_bytes)?\s+(\d+)", table)
    assert 20_000_000 < int(used[1]) < 32_000_000
    assert re.search(rf"memory\.(limit_in_bytes|usage_limit)\s+{64 << 20}\b", table)


@only_ours
def test_a_want_of_memory_is_an_event_before_the_end(box):
    with commands.background([*box.host.prefix, "timeout", "60", "ctr", "events"]) as events:
        box.host("ctr", "namespaces", "ls").checked()
        hog = "exec busybox dd if=/dev/zero of=/dev/null bs=48M count=1"
        assert box.run(hog, "--memory-limit", str(16 << 20)).code == 137
        topics = []
        while "delete" not in topics:
            topics += re.findall(r" /tasks/(\w+) ", events.stdout.readline().decode())
        box.host("pkill", "--full", "^ctr events").checked()
    assert topics[-4:] == ["start", "oom", "exit", "delete"]


def test_logs_go_to_a_file_or_a_program(box):
    log, logger = (box.host.folder / f"{box.name}.{kind}" for kind in ("log", "sh"))
    logger.write_text(LOGGER)
    logger.chmod(0o755)
    box.run("echo out", f"--log-uri=file://{log}").checked()
    assert log.read_text() == "out\n"
    log.unlink()
    box.run("echo out; echo no >&2", f"--log-uri=binary://{logger}?to={log}").checked()
    commands.wait_until(log.exists, "the logger ends")
    assert log.read_text() == f"{box.name} to\nout\nno\n"


def test_the_default_seccomp_profile_holds(box):
    script = "busybox grep Seccomp: /proc/self/status; busybox unshare -U true"
    result = box.run(script, "--seccomp")
    assert (result.out, "not permitted" in result.err) == ("Seccomp:\t2\n", True)


@only_ours
def test_a_dead_shim_takes_its_workload_with_it(box):
    with box.running() as process:
        box.host("pkill", "-KILL", "--full", f"^{containerd.SHIM} .*{box.name}").checked()
        assert process.wait() != 0


@only_ours
def test_its_pid_leads_to_nothing_of_the_hosts(box):
    with box.running():
        (listed,) = re.findall(rf"{box.name} +(\d+)", box.host("ctr", "task", "ls").checked())
        assert box.host("ls", "-A", f"/proc/{listed}/root/").checked() == ""
        networks = box.host("readlink", f"/proc/{listed}/ns/net", "/proc/1/ns/net").checked()
        assert len(set(networks.split())) == 2


@only_ours
def test_what_cannot_be_honoured_is_refused_by_name(box):
    for flag, name in {"--privileged": "privileged", "--net-host": "host's network"}.items():
        result = box.run("true", flag)
        assert (result.code, name in result.err, "not supported" in result.err) == (1, True, True)
