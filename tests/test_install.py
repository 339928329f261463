"""`cargo install` gives one file that works away from the sources."""

import os
import shutil

import pytest

from support import CHECKOUT, commands
from support.commands import Result
from support.node import TARGET

BUILD_TIMEOUT = 900


@pytest.fixture(scope="module")
def install():
    # In the usual target folder, an install would replace the binary that other tests are using.
    # A copy of it still saves building the dependencies again.
    target = TARGET / "install"
    if not target.exists() and (TARGET / "release").exists():
        shutil.copytree(TARGET / "release", target / "release")

    def install(root, *source):
        command = ["cargo", "install", "--locked", "--root", root, *source]
        environment = os.environ | {"CARGO_TARGET_DIR": str(target)}
        commands.run(command, timeout=BUILD_TIMEOUT, cwd=CHECKOUT, env=environment).checked()
        assert [path.name for path in (root / "bin").iterdir()] == ["bulkhead"]
        return root / "bin/bulkhead"

    return install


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


def test_a_binary_installed_by_path_runs_an_image(busybox, install):
    busybox.binary = install(busybox.home / "cargo", "--path", ".")
    assert busybox.run("busybox", "echo", "installed") == Result(0, "installed\n")


def test_a_binary_installed_by_git_url_runs_an_image(busybox, install, repository):
    busybox.binary = install(busybox.home / "cargo", "--git", repository.as_uri(), "bulkhead")
    assert busybox.run("busybox", "echo", "installed") == Result(0, "installed\n")
