"""`exec`."""

import pytest

from support.commands import Result, wait_until


@pytest.fixture
def host(node):
    return node.detach("sleep 1000", "-e", "A=run", "-w", "/start")


def test_it_shares_the_compartment_but_has_its_own_streams_and_status(node, host):
    script = "echo $A $PWD; echo kept > /file; echo oops >&2; exit 3"
    assert node("exec", host, "sh", "-c", script) == Result(3, "run /start\n", "oops\n")
    assert node("exec", host, "cat", "/file") == Result(0, "kept\n")
    assert node("logs", host) == Result(0)


def test_its_flags_override_those_of_run(node, host):
    flags = ["-u", "ada", "-e", "A=exec", "-w", "/tmp"]
    result = node("exec", *flags, host, "sh", "-c", "echo $(id -u) $HOME $A $PWD")
    assert result == Result(0, "1000 /home/ada exec /tmp\n")


def test_it_knows_a_user_that_the_compartment_has_added(node, host):
    assert "unable to find user" in node("exec", "-u", "bob", host, "true").err
    node("exec", host, "sh", "-c", "echo bob:x:77:100::/:/bin/sh >> /etc/passwd").checked()
    assert node("exec", "-u", "bob", host, "id", "-u") == Result(0, "77\n")


def test_input_of_any_size_needs_i(node, host):
    data = b"line\n" * 200_000
    assert node("exec", "-i", host, "cat", stdin=data).checked() == data.decode()
    assert node("exec", host, "cat", stdin=b"unread") == Result(0)


def test_a_detached_command_goes_on_however_much_it_prints(node, host):
    script = "head -c 1000000 /dev/zero; echo done > /file"
    assert node("exec", "-d", host, "sh", "-c", script) == Result(0)
    wait_until(lambda: node("exec", host, "cat", "/file").out == "done\n", "it has finished")


@pytest.mark.parametrize("flags", [[], ["-d"]])
def test_a_command_that_cannot_run_is_reported(node, host, flags):
    assert node("exec", *flags, host, "missing").code == 127
    assert node("exec", *flags, host, "/etc/passwd").code == 126


def test_it_ends_with_its_client_and_with_its_compartment(node, host):
    sleeper = ["exec", host, "sh", "-c", "echo $$; exec sleep 1000"]
    with node.background(*sleeper) as client:
        pid = int(client.stdout.readline())
    wait_until(lambda: node("exec", host, "ls", f"/proc/{pid}").code == 1, "it has ended")

    with node.background(*sleeper) as client:
        client.stdout.readline()
        node("kill", host).checked()
        assert client.wait() == 137
    result = node("exec", host, "true")
    assert (result.code, "not running" in result.err) == (1, True)
