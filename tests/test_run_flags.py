"""The flags of `run` that shape a compartment."""

import subprocess

import pytest

from support.commands import Result


def shell(node, script, *flags):
    return node.run(*flags, "busybox", "sh", "-c", script)


@pytest.mark.parametrize(
    ("user", "expected"),
    [("ada", "1000 100 /home/ada"), ("ada:0", "1000 0 /home/ada"), ("7:8", "7 8 /")],
)
def test_the_user_is_a_name_or_a_number(debian, user, expected):
    assert shell(debian, "echo $(id -u) $(id -g) $HOME", "-u", user) == Result(0, expected + "\n")


def test_the_host_name_is_the_start_of_the_id_unless_it_is_given(node):
    script = "echo $HOSTNAME $(cat /etc/hostname) $(uname -n)"
    assert shell(node, script, "--hostname", "deck") == Result(0, "deck deck deck\n")
    identity = node.detach(script)
    node.await_log(identity, " ".join([identity[:12]] * 3))


def test_an_env_file_may_come_from_windows(debian, tmp_path):
    lines = ["\ufeffA=1", "", "  # comment", '  B= "two" #', "C=file", "BULKHEAD_HOME", "ABSENT"]
    (tmp_path / "env").write_bytes("\r\n".join(lines).encode())
    script = 'echo "$A|$B|$C|$BULKHEAD_HOME|${ABSENT-unset}"'
    result = shell(debian, script, "-e", "C=flag", "--env-file", tmp_path / "env")
    assert result == Result(0, f'1| "two" #|flag|{debian.home}|unset\n')


@pytest.mark.parametrize("text", [b"A=1\nexport B=2", b"\n=2", "\nA=1".encode("utf-16-be")[1:]])
def test_a_bad_line_of_an_env_file_is_named(busybox, tmp_path, text):
    (tmp_path / "env").write_bytes(text)
    result = busybox.run("--env-file", tmp_path / "env", "busybox", "true")
    assert (result.code, "line 2" in result.err) == (125, True)


def test_a_read_only_root_leaves_a_tmpfs_writable(debian):
    script = "echo a > /work/file && cat /work/file; echo b > /etc/file"
    result = shell(debian, script, "--read-only", "--tmpfs", "/work")
    assert (result.out, "Read-only file system" in result.err) == ("a\n", True)


def test_a_tmpfs_and_dev_shm_have_the_size_asked_for(debian):
    script = "stat -c '%a %u' /work; for at in /work /dev/shm; do stat -fc %b*%S $at; done"
    flags = ["--tmpfs", "/work:size=1m,mode=750,uid=5", "--shm-size", "2m"]
    assert shell(debian, script, *flags) == Result(0, "750 5\n256*4096\n512*4096\n")


def test_under_init_a_command_without_a_handler_can_be_stopped(node):
    sleeper = node.detach("echo $$; exec sleep 1000", "--init")
    node.await_log(sleeper, "2\n")
    node("stop", "-t", "-1", sleeper).checked()
    assert node("wait", sleeper) == Result(0, "143\n")


@pytest.mark.parametrize(("dropped", "code"), [("NET_RAW", 0), ("cap_chown", 1), ("ALL", 1)])
def test_a_dropped_capability_is_gone(debian, dropped, code):
    assert shell(debian, "echo > /tmp/f; chown 5 /tmp/f", "--cap-drop", dropped).code == code


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("-m 3m", "4m"),
        ("-m lots", "size"),
        ("-m 8m --memory-reservation 9m", "more than --memory"),
        ("--cpus 0.001", "0.01"),
        ("--cpus nan", "0.01"),
        ("--cpuset-cpus 1-0", "0-2,5"),
        ("--pids-limit -2", "--pids-limit"),
        ("--name ../up", "invalid"),
        ("--hostname " + "h" * 65, "64"),
        ("-u nobody-known", "nobody-known"),
        ("--env-file /missing", "/missing"),
        ("--env-file /dev/zero", "larger"),
        ("--tmpfs work", "absolute"),
        ("--tmpfs /a:fast", "fast"),
        ("--tmpfs /a --tmpfs /a/", "twice"),
        ("--cap-drop FLY", "unknown capability"),
        ("--restart sometimes", "unless-stopped"),
        ("--restart always", "--rm"),
        ("--timeout soon", "seconds"),
        ("--log-opt max-file=2", "max-size"),
        ("-it", "not a TTY"),
    ],
)
def test_a_bad_flag_is_explained_before_a_node_starts(busybox, flags, words):
    result = busybox.run(*flags.split(), "busybox", "true")
    assert (result.code, words in result.err) == (125, True), result.err
    assert not busybox.status()["running"]


@pytest.mark.parametrize(
    ("flags", "words"),
    [("--cpuset-cpus 0,2", "0 to 1"), ("--cpus 2.5", "to 2"), ("--budget x", "no such budget")],
)
def test_a_limit_that_the_node_cannot_meet_leaves_no_record(node, flags, words):
    result = node("run", *flags.split(), "busybox", "true")
    assert (result.code, words in result.err) == (125, True), result.err
    assert node("ps", "-aq") == Result(0)


def test_a_start_that_the_node_refuses_leaves_no_record(node):
    node("budget", "create", "--memory-reservation", "64g", "huge").checked()
    result = node("run", "--budget", "huge", "busybox", "true")
    assert (result.code, "refused" in result.err) == (125, True), result.err
    assert node("ps", "-aq") == Result(0)


def test_bash_completes_commands(bulkhead):
    script = bulkhead("completion", "bash").checked()
    script += "COMP_WORDS=(bulkhead unp) COMP_CWORD=1; _bulkhead bulkhead unp bulkhead"
    script += '; echo "${COMPREPLY[@]}"'
    assert subprocess.check_output(["bash"], input=script, text=True) == "unpause\n"


@pytest.mark.parametrize("name", ["zsh", "fish"])
def test_other_shells_get_a_script_with_the_flags(bulkhead, name):
    assert "cpuset-cpus" in bulkhead("completion", name).checked()
