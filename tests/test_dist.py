"""The package and the tarball, installed outside the checkout."""

import gzip
import subprocess
from dataclasses import replace
from pathlib import Path

DIST = Path(__file__).parents[1] / "scripts/dist"


def call(*command):
    return subprocess.check_output(command, text=True, timeout=120)


def test_the_package_and_the_tarball_hold_a_program_that_runs_an_image(busybox, tmp_path):
    package, tarball = call(DIST, busybox.binary, tmp_path / "out").splitlines()
    assert "qemu-system-x86" in call("dpkg-deb", "--field", package, "Depends")
    call("dpkg-deb", "--extract", package, tmp_path / "root")
    call("tar", "--extract", "--file", tarball, "--directory", tmp_path)
    prefix = tmp_path / "root/usr"
    call("diff", "--recursive", prefix, tmp_path / Path(tarball).name.removesuffix(".tar.gz"))

    installed = replace(busybox, binary=prefix / "bin/bulkhead")
    assert installed("run", "--rm", "busybox", "echo", "hello").checked() == "hello\n"
    assert call(prefix / "bin/bulkhead-runtime", "--version").startswith("bulkhead-runtime ")
    manual = gzip.decompress((prefix / "share/man/man1/bulkhead.1.gz").read_bytes()).decode()
    assert "bulkhead volume create" in manual
    assert r"\-\-storage\-opt" in manual
    call("bash", "-n", prefix / "share/bash-completion/completions/bulkhead")
