"""`-t`, through a real pseudo-terminal on the host."""

import os
import signal

import pytest

from support.commands import Result

BASH = ["-e", "PS1=prompt> ", "debian", "bash", "--norc"]
PROMPT = "prompt> "
# Its output differs from its echo.
FOREGROUND = "sh -c 'echo $((6 * 7)); exec cat'\r"


def test_t_alone_gives_a_terminal_and_merges_the_streams(debian):
    result = debian.run("-t", "busybox", "sh", "-c", "[ -t 0 ] && echo $TERM; echo oops >&2")
    assert result == Result(0, "xterm\r\noops\r\n")


def test_keys_reach_the_shell_raw_and_the_terminal_is_restored(debian):
    with debian.terminal("run", "--rm", "-it", *BASH) as terminal:
        terminal.expect(PROMPT)
        assert terminal.modes() != terminal.first_modes
        terminal.type("echo $((6 * 8\x7f7))\r")
        terminal.expect("42\r\n")
        terminal.type("exit 3\r")
        assert terminal.wait() == 3
        assert terminal.modes() == terminal.first_modes


def test_ctrl_c_ends_the_foreground_job_alone(debian):
    with debian.terminal("run", "--rm", "-it", *BASH) as terminal:
        terminal.expect(PROMPT)
        terminal.type(FOREGROUND)
        terminal.expect("42\r\n")
        terminal.type("\x03")
        terminal.expect(PROMPT)
        terminal.type("exit $?\r")
        assert terminal.wait() == 130


def test_ctrl_z_stops_a_job_and_fg_resumes_it(debian):
    with debian.terminal("run", "--rm", "-it", *BASH) as terminal:
        terminal.expect(PROMPT)
        terminal.type("sh -c 'echo $((6 * 7)); read word; echo got-$word'\r")
        terminal.expect("42\r\n")
        terminal.type("\x1a")
        assert "Stopped" in terminal.expect(PROMPT)
        terminal.type("fg\r")
        terminal.expect("got-$word'")
        terminal.type("it\r")
        terminal.expect("got-it")


def test_the_size_follows_the_users_window(debian):
    script = "trap 'stty size' WINCH; stty size; sleep 1000 & wait; wait"
    with debian.terminal("run", "--rm", "-it", "busybox", "sh", "-c", script) as terminal:
        terminal.expect("24 80")
        terminal.resize(50, 132)
        terminal.expect("50 132")


def test_exec_has_a_terminal_of_its_own(node):
    host = node.detach("sh", "-it")
    with node.terminal("exec", "-it", host, "sh", "-c", "stty size; read x; exit $x") as terminal:
        terminal.expect("24 80")
        terminal.type("5\r")
        assert terminal.wait() == 5
        assert terminal.modes() == terminal.first_modes
    assert node.inspect(host)["State"]["Running"]


@pytest.mark.parametrize("way", ["SIGTERM", "pid", "qemu_pid"])
def test_the_terminal_is_restored_on_every_way_out(busybox, way):
    script = "trap exit TERM; echo ready; sleep 1000 & wait"
    with busybox.terminal("run", "--rm", "-it", "busybox", "sh", "-c", script) as terminal:
        terminal.expect("ready")
        if way == "SIGTERM":
            terminal.process.terminate()
        else:
            os.kill(busybox.status()[way], signal.SIGKILL)
        terminal.wait()
        assert terminal.modes() == terminal.first_modes
