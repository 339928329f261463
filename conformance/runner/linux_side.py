"""Groups on the host's Linux. Each result is kept until something that it depends on changes."""

import platform
import shutil
import tempfile
import threading
from contextlib import ExitStack, nullcontext
from pathlib import Path

from conformance.runner import container
from conformance.suite import Group
from support import archives, host_linux
from support.commands import Argument, Result

ENTER = Path(__file__).with_name("enter-container")
NAMESPACES = ["--mount", "--net", "--pid", "--ipc", "--uts", "--fork", "--kill-child"]


class LinuxSide:
    def __init__(
        self, archive: Path, cleanup: ExitStack, unpacked: Path | None, refresh: bool
    ) -> None:
        self.archive = archive
        self.cleanup = cleanup
        self.unpacked = unpacked
        self.refresh = refresh
        self.unpacking = threading.Lock()

    def run(self, group: Group, log: Path) -> Result:
        kept = self.archive.with_name("linux") / fingerprint(group)
        status = kept.with_suffix(".status")
        if status.exists() and not self.refresh:
            copy_log(kept, log)
            return container.read_log(log, int(status.read_text()))

        # This timeout can end what sudo started; ours could not.
        limit = ["timeout", "--signal=KILL", str(group.timeout)]
        enter: list[Argument] = [ENTER, self.root(), container.HOST_NAME]
        # With a session of its own, it cannot reach the user's terminal or process group.
        launcher = [*host_linux.as_root(), *limit, "unshare", *NAMESPACES, "setsid", *enter]
        with container.host_folder(self.archive) if group.mount else nullcontext("") as folder:
            result = container.run([*launcher, folder], group, log)
        if result.code != container.KILLED:
            copy_log(log, kept)
            status.write_text(str(result.code))
        return result

    def root(self) -> Path:
        with self.unpacking:
            if self.unpacked is None:
                archive = self.archive
                scratch = tempfile.TemporaryDirectory(dir=archive.parent)
                root = Path(self.cleanup.enter_context(scratch)) / "root"
                self.unpacked = self.cleanup.enter_context(host_linux.unpacked(archive, root)).root
            return self.unpacked.resolve()


def fingerprint(group: Group) -> str:
    command = container.command_of(group)
    setting = repr([platform.release(), ENTER.read_text(), command, group.mount])
    return archives.sha256(setting.encode() + container.input_of(group))


def copy_log(source: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    for old, new in zip(container.streams(source), container.streams(target), strict=True):
        shutil.copyfile(old, new)
