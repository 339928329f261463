"""A host for daemons that expect a machine to themselves, such as containerd and the kubelet.

It has its own processes, mounts, cgroups and network, which no packet can leave. What is written
to /run, /etc, /var/lib and /var/log stays in it. It needs root.
"""

import os
import subprocess
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from support import TIMEOUT, commands
from support.commands import Argument, Result

HOLDER = Path(__file__).with_name("spare-host")
OVERLAID = ("/etc", "/var/lib", "/var/log")
JOIN_CGROUPS = 'for cgroup in $0; do echo $$ > "$cgroup/cgroup.procs"; done; exec "$@"'


@dataclass
class SpareHost:
    # It has the same path inside.
    folder: Path
    # That of its process 1, as seen from outside.
    pid: int
    cgroups: str
    cleanup: ExitStack
    environment: dict[str, str]

    @property
    def prefix(self) -> list[str]:
        """Goes before a command that is to run inside. No variable of ours gets in."""
        namespaces = ["--net", "--mount", "--pid", "--ipc", "--uts", "--cgroup"]
        variables = [f"{name}={value}" for name, value in self.environment.items()]
        return ["nsenter", f"--target={self.pid}", *namespaces, "env", "-i", *variables]

    @property
    def daemon_prefix(self) -> list[str]:
        """Also joins the cgroups, which is slow, and matters only to what stays or makes more."""
        return ["sh", "-c", JOIN_CGROUPS, self.cgroups, *self.prefix]

    def __call__(self, *command: Argument, stdin: bytes = b"", timeout: float = TIMEOUT) -> Result:
        return commands.run([*self.prefix, *command], stdin, timeout)

    def path(self, inside: Argument) -> Path:
        return Path(f"/proc/{self.pid}/root{inside}")

    def write(self, inside: Argument, text: str) -> None:
        path = self.path(inside)
        path.parent.mkdir(parents=True, exist_ok=True)
        # From out here, a symbolic link would lead to the real host's file.
        path.unlink(missing_ok=True)
        path.write_text(text)

    def start(self, *command: Argument, ready: Callable[[], object] = lambda: True) -> None:
        """Starts a daemon, which lasts as long as the host, and logs under its program's name."""
        name = Path(command[0]).name
        with (self.folder / f"{name}.log").open("wb") as log:
            daemon = subprocess.Popen(
                [*self.daemon_prefix, *command], stdin=subprocess.DEVNULL, stdout=log, stderr=log
            )
        self.cleanup.callback(daemon.wait, TIMEOUT)
        commands.wait_until(lambda: daemon.poll() is not None or ready(), f"{name} is ready")
        if daemon.poll() is not None:
            raise RuntimeError(f"{name} ended:\n{self.log(name)[-4000:]}")

    def log(self, daemon: str) -> str:
        return (self.folder / f"{daemon}.log").read_text(errors="replace")


@contextmanager
def spare_host(seconds: int, overlaid: Sequence[str] = OVERLAID) -> Iterator[SpareHost]:
    """All in it is killed when the block ends, when this process dies, or after `seconds`."""
    with ExitStack() as cleanup:
        # pytest's own temporary paths are too long for a socket's address.
        folder = Path(cleanup.enter_context(tempfile.TemporaryDirectory(prefix="host-")))
        folder.chmod(0o755)
        (folder / "tmp").mkdir()
        environment = {
            "PATH": "/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin",
            "HOME": str(folder),
            "TMPDIR": str(folder / "tmp"),
        }
        if qemu := os.environ.get("BULKHEAD_QEMU"):
            environment["BULKHEAD_QEMU"] = qemu
        command: list[Argument] = [HOLDER, folder, str(seconds), *overlaid]
        pipe = subprocess.PIPE
        # With a session of its own it outlives a Ctrl-C, and so can clear up.
        with subprocess.Popen(
            command, stdin=pipe, stdout=pipe, text=True, start_new_session=True
        ) as holder:
            assert holder.stdout
            cgroups, pid = holder.stdout.readline().strip(), holder.stdout.readline()
            if not pid:
                raise RuntimeError("could not make namespaces, cgroups and overlays. It takes root")
            host = SpareHost(folder, int(pid), cgroups, cleanup, environment)
            host.write("/etc/resolv.conf", "nameserver 127.0.0.1\n")
            host.write("/etc/hosts", "127.0.0.1 localhost spare-host\n::1 localhost\n")
            yield host
        if holder.returncode != 0:
            raise RuntimeError(f"the spare host ran out of its {seconds} s, or did not clear up")
