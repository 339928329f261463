"""Debian's Linux as a guest, with every setting in its favour."""

import json
import os
import shlex
import shutil
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing
from functools import cached_property, partial
from pathlib import Path

from bench import SOURCES, TIMEOUT, files
from bench.machine import MEMORY, QEMU, Machine
from bench.rows import (
    EMPTY,
    SIEVES,
    AtOnce,
    Boot,
    Command,
    InARow,
    Job,
    Life,
    Pair,
    Program,
    Row,
    by_row,
)
from bench.samples import Samples, parse
from bench.vmlinuz import uncompressed

KERNEL_ARGUMENTS = "console=ttyS0 loglevel=0 panic=-1 tsc=reliable no_timer_check mitigations=off"
BOOTED, FINISHED = "booted", "finished"
# Linux can hang in its boot on two emulated CPUs.
BOOT_TIMEOUT, BOOT_ATTEMPTS = 60, 3
RUNTIMES = {
    "crun": "/usr/bin/crun run -b /run/bundle",
    "runc": "/usr/bin/runc run -b /run/bundle",
    # Its other platform needs KVM in the guest.
    "runsc": "/usr/bin/runsc --platform=ptrace --network=none run -bundle /run/bundle",
}

Inside = Program | Pair | Life | Job | InARow | AtOnce | Command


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

    def measure(self, machine: Machine, rows: Sequence[Row]) -> dict[str, Samples]:
        taken = {row.name: self._boot(machine, row) for row in rows if isinstance(row, Boot)}
        inside = [row for row in rows if not isinstance(row, Boot)]
        # The sieves show what the host allows. The other pairs would take minutes here.
        inside = [row for row in inside if not isinstance(row, Pair) or row.work == SIEVES]
        guarded = [row for row in inside if isinstance(row, Program) and row.is_guarded]
        if usual := [row for row in inside if row not in guarded]:
            taken |= self._inside(machine, usual)
        return taken | (self._inside(machine, guarded, "pti=on") if guarded else {})

    def _inside(
        self, machine: Machine, rows: Sequence[Inside], *arguments: str
    ) -> dict[str, Samples]:
        steps = "".join(f"echo {row.name}: $({_command(row, machine)})\n" for row in rows)
        self.set_script((SOURCES / "linux-prelude.sh").read_text() + steps + "true")
        taken: dict[str, list[Samples]] = {row.name: [] for row in rows}
        disks = self._jobs_disk if any(isinstance(row, Job) for row in rows) else []
        for line in self.console(machine, devices=disks, arguments=arguments):
            name, _, text = line.partition(": ")
            if name in taken and (samples := parse(text)):
                taken[name].append(samples)
            elif line != FINISHED:
                print(f"Linux: {line}", file=sys.stderr)
        return by_row(taken, rows)

    def _boot(self, machine: Machine, row: Boot) -> Samples:
        self.set_script(shlex.join(EMPTY))
        samples = []
        for _ in range(row.runs):
            start = time.monotonic_ns()
            lines = self.console(machine, timeout=BOOT_TIMEOUT)
            samples += [time.monotonic_ns() - start for line in lines if line == FINISHED]
        return samples if len(samples) == row.runs else []

    def set_script(self, script: str) -> None:
        whole = f"echo {BOOTED}\n{script} && echo {FINISHED}\nbusybox reboot -f\n"
        (self._initrd / "script").write_text(whole)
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
        for _ in range(BOOT_ATTEMPTS):
            with closing(self._lines(command, timeout)) as lines:
                if BOOTED in lines:
                    yield from lines
                    return
            print("Linux: it did not boot", file=sys.stderr)

    def _lines(self, command: list[str], timeout: int) -> Generator[str, None, None]:
        with subprocess.Popen(
            command,
            cwd=self.scratch,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            text=True,
            start_new_session=True,
        ) as qemu:
            end = partial(os.killpg, qemu.pid, signal.SIGKILL)
            watchdogs = [threading.Timer(seconds, end) for seconds in (BOOT_TIMEOUT, timeout)]
            for watchdog in watchdogs:
                watchdog.start()
            try:
                assert qemu.stdout
                for line in map(str.strip, qemu.stdout):
                    if line == BOOTED:
                        watchdogs[0].cancel()
                    yield line
                    if line == FINISHED:
                        return
            finally:
                for watchdog in watchdogs:
                    watchdog.cancel()
                end()

    def _run(self, *command: str | Path) -> None:
        subprocess.run(
            command, cwd=self.scratch, check=True, timeout=TIMEOUT, stdout=subprocess.DEVNULL
        )


def _command(row: Inside, machine: Machine) -> str:
    match row:
        case Program():
            return shlex.join(row.command)
        case Pair():
            quiet = shlex.quote(f"exec {shlex.join(row.command)} > /dev/null")
            return f"taskset -c {row.cpu_list} osbench time 1 /bin/sh -c {quiet} & " * 2 + "wait"
        case Life(runtime=str(runtime)):
            timing = f"osbench time {machine.runs(row.runs)} {RUNTIMES[runtime]} bench"
            return f"{_bundle(row.command)} && {timing}"
        case Life():
            return f"osbench time {row.runs} {shlex.join(row.command)}"
        case Job():
            # The first run fills the page cache, as the import does for Bulkhead.
            timing = f"osbench time {machine.runs(row.runs)} {RUNTIMES['crun']} bench"
            warming = f"{RUNTIMES['crun']} bench"
            return f"mount_jobs && {_bundle(row.command)} /srv && {warming} && {timing}"
        case InARow():
            # The first run reads the disk, which would count in a mean.
            return f"{shlex.join(EMPTY)} && osbench mean {row.linux_runs} {shlex.join(EMPTY)}"
        case Command():
            return _command(Life(row.name, EMPTY, row.runs, "crun"), machine)
        case AtOnce():
            start = f'for n in $(seq {row.count}); do {RUNTIMES["crun"]} $n & all="$all $!"; done'
            script = shlex.quote(f"{start}; for one in $all; do wait $one || exit; done")
            return f"{_bundle(EMPTY)} && osbench time {row.runs} /bin/sh -c {script}"


def _bundle(command: Sequence[str]) -> str:
    return f"bundle {shlex.quote(json.dumps(command).strip('[]'))}"
