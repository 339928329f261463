"""Bulkhead works away from the sources: from its package, or from minutes of `cargo install`."""

import os
import shutil

import pytest

from support import CHECKOUT, commands, containerd, pod_images
from support.commands import Result
from support.install import install
from support.node import BINARY, TARGET
from support.oci import require
from support.spare_host import OVERLAID, spare_host


@pytest.fixture
def repository():
    """The working tree as one commit, so that uncommitted work is tested too."""
    # Cargo keeps a clone for each URL, so the path stays the same.
    path = TARGET / "install-source.git"
    shutil.rmtree(path, ignore_errors=True)
    commands.run(["git", "init", "--bare", path]).checked()
    git = ["git", f"--git-dir={path}", f"--work-tree={CHECKOUT}"]
    author = ["-c", "user.name=Test", "-c", "user.email=test@example.invalid"]
    commands.run([*git, "add", "--all"], cwd=CHECKOUT).checked()
    commands.run([*git, *author, "commit", "--no-gpg-sign", "--message=Snapshot"]).checked()
    return path


def test_a_binary_installed_by_path_runs_an_image(busybox):
    busybox.binary = install(busybox.home / "cargo", "--path", ".")
    assert busybox.run("busybox", "echo", "installed") == Result(0, "installed\n")


def test_a_binary_installed_by_git_url_runs_an_image(busybox, repository):
    busybox.binary = install(busybox.home / "cargo", "--git", repository.as_uri(), "bulkhead")
    assert busybox.run("busybox", "echo", "installed") == Result(0, "installed\n")


def test_the_package_installs_runs_an_image_and_is_removed():
    require("dpkg")
    images = {pod_images.BUSYBOX: pod_images.busybox()}
    with spare_host(600, [*OVERLAID, "/usr"]) as host:
        package, _ = (
            commands.run([CHECKOUT / "scripts/dist", BINARY, host.folder]).checked().split()
        )
        containerd.serve_images(host, images)
        # Nothing that was built can be found in there, but for what the package holds.
        for place in (BINARY.parent, CHECKOUT):
            host("mount", "-t", "tmpfs", "none", place).checked()
        host("dpkg", "--install", package).checked()

        commands.run([*host.daemon_prefix, "bulkhead", "node", "start"]).checked()
        pulled = f"{containerd.REGISTRY}/busybox:1"
        release = host("bulkhead", "run", "--rm", pulled, "uname", "-r").checked()
        assert release.strip() not in ("", os.uname().release)

        containerd.start_containerd(host)
        host("ctr", "images", "pull", "--plain-http", pulled).checked()
        runtime = containerd.RUNTIME_TYPES["bulkhead"]
        ctr = host("ctr", "run", "--rm", "--runtime", runtime, pulled, "box", "uname", "-r")
        assert ctr == Result(0, release)

        host("bulkhead", "node", "stop").checked()
        host("dpkg", "--purge", "bulkhead").checked()
        assert host("find", "/usr/bin", "/usr/share/doc", "-name", "*bulkhead*").checked() == ""
