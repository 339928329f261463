"""How a run ends: Docker's exit codes, and signals from the client."""

import re
import signal

import pytest

from support.commands import Result


@pytest.mark.parametrize("code", [0, 1, 42, 255])
def test_the_status_is_the_programs_own(debian, code):
    assert debian.run("busybox", "sh", "-c", f"exit {code}") == Result(code)


@pytest.mark.parametrize(
    ("command", "code"),
    [("missing", 127), ("/bin/missing", 127), ("/etc/passwd", 126), ("/etc", 126)],
)
def test_a_command_that_cannot_run_is_named(debian, command, code):
    result = debian.run("busybox", command)
    assert (result.code, result.out) == (code, "")
    assert command in result.err


@pytest.mark.parametrize("culprit", ["no-such-image", "--no-such-flag"])
def test_our_own_failure_is_125(debian, culprit):
    result = debian.run(culprit, "busybox", "true")
    assert (result.code, result.out) == (125, "")
    assert culprit in result.err


def test_a_fatal_signal_is_128_plus_its_number(debian):
    crash = "import ctypes; ctypes.string_at(8)"
    assert debian.run("debian", "python3", "-c", crash).code == 128 + signal.SIGSEGV


def test_the_other_processes_end_with_process_1(debian):
    assert debian.run("busybox", "sh", "-c", "sleep 1000 & echo $$") == Result(0, "1\n")


@pytest.mark.parametrize("name", ["INT", "TERM", "HUP", "USR1"])
def test_a_signal_to_the_client_reaches_the_program(debian, name):
    script = f"trap 'echo caught; exit 7' {name}; echo ready; sleep 1000 & wait"
    with debian.background("run", "--rm", "busybox", "sh", "-c", script) as client:
        assert client.stdout.readline() == b"ready\n"
        client.send_signal(signal.Signals[f"SIG{name}"])
        assert client.stdout.read() == b"caught\n"
        assert client.wait() == 7


def test_process_1_ignores_a_signal_that_it_has_no_handler_for(debian):
    # WINCH has the higher number, so TERM has had its turn when the trap runs.
    script = "trap 'exit 7' WINCH; echo ready; sleep 1000 & wait"
    with debian.background("run", "--rm", "busybox", "sh", "-c", script) as client:
        assert client.stdout.readline() == b"ready\n"
        client.send_signal(signal.SIGTERM)
        client.send_signal(signal.SIGWINCH)
        assert client.wait() == 7


def test_time_reports_life_cpu_and_peak_memory(debian):
    result = debian.run("--time", "debian", "python3", "-c", "b'x' * (32 << 20)")
    report = r"bulkhead: life (\d+) ns, cpu (\d+) ns, peak memory (\d+) bytes\n"
    life, cpu, peak = map(int, re.fullmatch(report, result.err).groups())
    assert 0 < cpu <= 2 * life
    assert 32 << 20 <= peak < 96 << 20
