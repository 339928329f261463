"""`cargo install` gives one file that works away from the sources. Each test builds for minutes."""

import shutil

import pytest

from support import CHECKOUT, commands
from support.commands import Result
from support.install import install
from support.node import TARGET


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
