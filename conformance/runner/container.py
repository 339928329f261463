"""What the two sides have in common: the image, the command, and the logs."""

import os
import subprocess
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

from conformance import CHECKOUT
from conformance.suite import Group
from support import TIMEOUT, archives, commands, host_linux
from support.commands import Argument, Result

HOST_NAME = "conformance"
KILLED = 137

# A group's files come on standard input, so no group needs an image of its own. The last command
# keeps the shell there as process 1.
FIRST_PROCESS = 'tar --extract --directory / && "$@" < /dev/null; exit $?'


def image_tar(script: str) -> Path:
    """Its folder is named after its recipe, and so is the place for whatever depends on it."""
    path = subprocess.check_output([CHECKOUT / script], text=True)
    return Path(path.strip())


@contextmanager
def host_folder(archive: Path) -> Iterator[Path]:
    """It lies beside the image's tar, so it is on the same file system for both sides."""
    with tempfile.TemporaryDirectory(dir=archive.parent) as scratch:
        folder = Path(scratch) / "folder"
        folder.mkdir()
        folder.chmod(0o755)
        try:
            yield folder
        finally:
            # A group that was cut short may have left other users' files.
            remove = [*host_linux.as_root(), "rm", "-rf", "--one-file-system"]
            commands.run([*remove, folder]).checked()


def command_of(group: Group) -> list[str]:
    return ["sh", "-c", FIRST_PROCESS, "sh", *group.command]


def input_of(group: Group) -> bytes:
    return archives.tar(group.files)


def streams(log: Path) -> tuple[Path, Path]:
    return Path(f"{log}.out"), Path(f"{log}.err")


def read_log(log: Path, code: int) -> Result:
    out, err = (path.read_text(errors="replace") for path in streams(log))
    return Result(code, out, err)


def run(
    launcher: Sequence[Argument],
    group: Group,
    log: Path,
    environment: Mapping[str, str] = os.environ,
) -> Result:
    """The launcher enforces the group's timeout. Output goes to the log as it comes."""
    log.parent.mkdir(parents=True, exist_ok=True)
    out_path, err_path = streams(log)
    with out_path.open("wb") as out, err_path.open("wb") as err:
        try:
            code = subprocess.run(
                [*launcher, *command_of(group)],
                input=input_of(group),
                stdout=out,
                stderr=err,
                env=environment,
                timeout=group.timeout + TIMEOUT,
            ).returncode
        except subprocess.TimeoutExpired:
            code = KILLED
    return read_log(log, code if code >= 0 else 128 - code)
