"""Debian's Linux as a guest, with every setting in its favour."""

import json
import os
import shlex
import shutil
import signal
import statistics
import subprocess
import sys
import threading
import time
from collections.abc import Iterator, Sequence
from functools import cached_property, partial
from pathlib import Path

from bench import SOURCES, TIMEOUT, files
from bench.machine import MEMORY, QEMU, Machine
from bench.rows import (
    EMPTY,
    FAILED,
    AtOnce,
    Boot,
    Command,
    Figure,
    InARow,
    Job,
    Life,
    Operation,
    Row,
    parse_figure,
)
from bench.vmlinuz import uncompressed

KERNEL_ARGUMENTS = "console=ttyS0 loglevel=0 panic=-1 tsc=reliable no_timer_check mitigations=off"
FINISHED = "finished"
# Linux can hang in its boot on two emulated CPUs.
BOOT_TIMEOUT = 60
RUNTIMES = {
    "crun": "/usr/bin/crun run -b /run/bundle",
    "runc": "/usr/bin/runc run -b /run/bundle",
    # Its other platform needs KVM in the guest.
    "runsc": "/usr/bin/runsc --platform=ptrace --network=none run -bundle /run/bundle",
}


class LinuxSide:
    def __init__(self, root_tar: Path, scratch: Path) -> None:
        self.scratch = scratch
        self._initrd = shutil.copytree(files.linux_parts() / "modules", scratch / "initrd")
        self._make_disk(root_tar, "root", "2G")
        (scratch / "vmlinux").write_bytes(uncompressed(files.linux_parts() / "vmlinuz"))
        shutil.copy(next((scratch / "root").glob("**/bin/busybox")), self._initrd)
        shutil.copy(SOURCES / "linux-init", self._initrd / "init")
        for mount_point in ("dev", "root"):
            (self._initrd / mount_point).mkdir()

    def _make_disk(self, tar: Path, name: str, size: str) -> None:
        (self.scratch / name).mkdir()
        self._run("tar", "-xf", tar, "--no-same-owner", "--exclude=./dev/*", "-C", name)
        self._run("mke2fs", "-q", "-t", "ext4", "-d", name, f"{name}.img", size)

    @cached_property
    def _jobs_disk(self) -> list[str]:
        self._make_disk(files.jobs_tar(self.scratch), "jobs", "4G")
        return ["-drive", "file=jobs.img,format=raw,if=virtio,snapshot=on"]

    def measure(self, machine: Machine, rows: Sequence[Row]) -> dict[str, Figure]:
        figures = {row.name: self._boot(machine, row) for row in rows if isinstance(row, Boot)}
        inside = {row.name: _command(row) for row in rows if not isinstance(row, Boot)}
        if inside:
            steps = "".join(f'echo "{name}: $({command})"\n' for name, command in inside.items())
            self.set_script((SOURCES / "linux-prelude.sh").read_text() + steps + "true")
            figures |= dict.fromkeys(inside, FAILED)
            disks = self._jobs_disk if any(isinstance(row, Job) for row in rows) else []
            for line in self.console(machine, devices=disks):
                name, _, text = line.partition(": ")
                if name in inside:
                    figures[name] = parse_figure(text)
                elif line != FINISHED:
                    print(f"Linux: {line}", file=sys.stderr)
        return figures

    def _boot(self, machine: Machine, row: Boot) -> Figure:
        self.set_script(shlex.join(EMPTY))
        samples = []
        for _ in range(row.runs):
            start = time.monotonic_ns()
            lines = self.console(machine, timeout=BOOT_TIMEOUT)
            samples += [time.monotonic_ns() - start for line in lines if line == FINISHED]
        return statistics.median_low(samples) if len(samples) == row.runs else FAILED

    def set_script(self, script: str) -> None:
        (self._initrd / "script").write_text(f"{script} && echo {FINISHED}\nbusybox reboot -f\n")
        self._run("sh", "-c", "cd initrd && find . | cpio --quiet -o -H newc > ../initrd.cpio")

    def console(
        self,
        machine: Machine,
        launcher: Sequence[str] = (),
        devices: Sequence[str] = (),
        arguments: Sequence[str] = (),
        timeout: int = TIMEOUT,
    ) -> Iterator[str]:
        """Boots the guest, and gives its lines as they come."""
        hardware = f"""
            -nodefaults -no-user-config -no-reboot -display none -serial stdio -bios qboot.rom
            -machine q35,sata=off,smbus=off,vmport=off,smm=off,usb=off
            -accel {machine.accel} -smp {machine.cpus} -m {MEMORY}
            -kernel vmlinux -initrd initrd.cpio
            -drive file=root.img,format=raw,if=virtio,snapshot=on
        """
        command = [*launcher, QEMU, *hardware.split(), *devices, *machine.qemu_arguments()]
        command += ["-append", " ".join([KERNEL_ARGUMENTS, *arguments])]
        with subprocess.Popen(
            command,
            cwd=self.scratch,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            text=True,
            start_new_session=True,
        ) as qemu:
            end = partial(os.killpg, qemu.pid, signal.SIGKILL)
            watchdog = threading.Timer(timeout, end)
            watchdog.start()
            try:
                assert qemu.stdout
                for line in map(str.strip, qemu.stdout):
                    yield line
                    if line == FINISHED:
                        return
            finally:
                watchdog.cancel()
                end()

    def _run(self, *command: str | Path) -> None:
        subprocess.run(
            command, cwd=self.scratch, check=True, timeout=TIMEOUT, stdout=subprocess.DEVNULL
        )


def _command(row: Operation | Life | Job | InARow | AtOnce | Command) -> str:
    match row:
        case Life(runtime=str(runtime)):
            return f"{_bundle(row.command)} && osbench time {row.runs} {RUNTIMES[runtime]} bench"
        case Life():
            return f"osbench time {row.runs} {shlex.join(row.command)}"
        case Job():
            timing = f"osbench time {row.runs} {RUNTIMES['crun']} bench"
            return f"mount_jobs && {_bundle(row.command)} /srv && {timing}"
        case InARow():
            return f"osbench mean {row.linux_runs} {shlex.join(EMPTY)}"
        case Command():
            return _command(Life(row.name, EMPTY, row.runs, "crun"))
        case AtOnce():
            start = f'for n in $(seq {row.count}); do {RUNTIMES["crun"]} $n & all="$all $!"; done'
            script = shlex.quote(f"{start}; for one in $all; do wait $one || exit; done")
            return f"{_bundle(EMPTY)} && osbench time 1 /bin/sh -c {script}"
        case Operation():
            return f"osbench {row.operation}"


def _bundle(command: Sequence[str]) -> str:
    return f"bundle {shlex.quote(json.dumps(command).strip('[]'))}"
