"""An image's configuration applies, and flags override it, as in Docker."""

import pytest

from support import archives
from support.commands import Result


@pytest.fixture
def run_with(debian, busybox_files, tmp_path):
    """Runs busybox under an image configuration. `IMAGE` stands for it in the arguments."""

    def run(configuration, *arguments):
        name = "configured:latest"
        layout = archives.oci_layout(name, [archives.tar(busybox_files)], **configuration)
        debian("load", "-i", archives.write_folder(tmp_path, layout)).checked()
        return debian.run(*(name if each == "IMAGE" else each for each in arguments))

    return run


@pytest.mark.parametrize(
    ("arguments", "printed"),
    [
        (["IMAGE"], "entry default\n"),
        (["IMAGE", "given", "-e", "two  words"], "entry given -e two  words\n"),
        (["--entrypoint", "echo", "IMAGE"], "\n"),
        (["--entrypoint", "echo", "IMAGE", "given"], "given\n"),
        (["--entrypoint", "", "IMAGE", "echo", "alone"], "alone\n"),
    ],
)
def test_entrypoint_and_command_combine(run_with, arguments, printed):
    configuration = {"Entrypoint": ["echo", "entry"], "Cmd": ["default"]}
    assert run_with(configuration, *arguments) == Result(0, printed)


def test_a_run_without_any_command_is_refused(run_with):
    result = run_with({}, "IMAGE")
    assert result.code == 125
    assert "command" in result.err.lower()


def test_the_environment_is_the_defaults_then_the_images_then_the_flags(run_with, monkeypatch):
    monkeypatch.setenv("PASSED", "from the host")
    flags = ["-e", "B=flag=1", "-e", "EMPTY=", "-e", "PASSED", "-e", "UNSET"]
    lines = run_with({"Env": ["A=image", "B=image"]}, *flags, "IMAGE", "env").checked().splitlines()
    found = dict(line.split("=", 1) for line in lines)
    assert len(found) == len(lines)
    assert found.pop("HOSTNAME")
    assert "/bin" in found.pop("PATH").split(":")
    expected = {"A": "image", "B": "flag=1", "EMPTY": "", "PASSED": "from the host"}
    assert found == expected | {"HOME": "/root"}


def test_the_command_is_looked_up_in_the_images_path(run_with):
    assert run_with({"Env": ["PATH=/nowhere"]}, "IMAGE", "true").code == 127


@pytest.mark.parametrize(
    ("flags", "folder"), [([], "/etc"), (["-w", "/bin"], "/bin"), (["-w", "/a/new"], "/a/new")]
)
def test_the_working_folder_applies_and_is_made_if_missing(run_with, flags, folder):
    assert run_with({"WorkingDir": "/etc"}, *flags, "IMAGE", "pwd") == Result(0, f"{folder}\n")


@pytest.mark.parametrize(
    ("user", "identity"),
    [("ada", "1000 100 /home/ada"), ("ada:root", "1000 0 /home/ada"), ("7:8", "7 8 /")],
)
def test_the_user_applies(run_with, user, identity):
    script = "echo $(id -u) $(id -g) $HOME; test ! -w /etc/passwd"
    assert run_with({"User": user}, "IMAGE", "sh", "-c", script) == Result(0, f"{identity}\n")


def test_an_unknown_user_is_refused(run_with):
    result = run_with({"User": "stranger"}, "IMAGE", "true")
    assert result.code == 125
    assert "stranger" in result.err


def test_the_network_files_exist_and_agree_on_the_host_name(debian):
    script = "test -f /etc/resolv.conf && echo $HOSTNAME && cat /etc/hostname /etc/hosts"
    variable, file, *hosts = debian.run("busybox", "sh", "-c", script).checked().split()
    assert variable == file
    assert "localhost" in hosts
