"""Standard input, output and error."""

import random

from support.commands import Result

# Larger than every buffer between a program and its client together.
FLOOD = 32 << 20


def test_output_and_error_stay_apart(debian):
    result = debian.run("busybox", "sh", "-c", "echo out; echo err >&2; echo -n more")
    assert result == Result(0, "out\nmore", "err\n")


def test_any_bytes_pass_through_unchanged_until_input_ends(debian):
    data = random.Random(0).randbytes(3_000_001)
    result = debian.run("-i", "debian", "tee", "/dev/stderr", stdin=data)
    assert result.code == 0
    for stream in (result.out, result.err):
        assert stream.encode(errors="surrogateescape") == data


def test_the_streams_can_be_spliced_like_any_pipe(debian):
    script = """
import ctypes, os
copy = os.memfd_create("copy")
while count := ctypes.CDLL(None).tee(0, 1, 1 << 20, 0):
    assert os.splice(0, copy, count) == count
os.lseek(copy, 0, os.SEEK_SET)
while os.splice(copy, 2, 1 << 20):
    pass
"""
    text = random.Random(0).randbytes(200_001).hex()
    result = debian.run("-i", "debian", "python3", "-c", script, stdin=text.encode())
    assert result == Result(0, text, text)


def test_input_is_empty_without_i(debian):
    assert debian.run("busybox", "wc", "-c", stdin=b"unread") == Result(0, "0\n")


def test_a_program_may_leave_its_input_unread(debian):
    assert debian.run("-i", "busybox", "head", "-n1", stdin=b"a\n" * 2_000_000) == Result(0, "a\n")


def test_output_arrives_while_the_program_runs(debian):
    with debian.background("run", "--rm", "-i", "busybox", "cat") as cat:
        for line in (b"one\n", b"two\n"):
            cat.stdin.write(line)
            cat.stdin.flush()
            assert cat.stdout.readline() == line


def test_input_after_a_short_read_is_an_edge_for_epoll(debian):
    script = """
import os, select
epoll = select.epoll()
epoll.register(0, select.EPOLLIN | select.EPOLLET)
for _ in range(3):
    assert epoll.poll(20)
    os.write(1, os.read(0, 100))
"""
    with debian.background("run", "--rm", "-i", "debian", "python3", "-c", script) as echo:
        for line in (b"one\n", b"two\n", b"three\n"):
            echo.stdin.write(line)
            echo.stdin.flush()
            assert echo.stdout.readline() == line


def test_any_user_can_reopen_the_streams(debian):
    script = """
import os
os.setuid(65534)
for name in ("stdout", "stderr"):
    with open(f"/dev/{name}", "w") as stream:
        stream.write(name)
"""
    assert debian.run("debian", "python3", "-c", script) == Result(0, "stdout", "stderr")


def test_a_slow_reader_stalls_only_its_own_writer_and_loses_nothing(debian):
    writer = ["run", "--rm", "debian", "head", "-c", str(FLOOD), "/dev/zero"]
    debian.idle_free_memory()
    with debian.background(*writer) as stalled:
        assert stalled.stdout.read(1) == b"\0"
        # By the time that a neighbour has written as much, the writer would have finished.
        assert len(debian(*writer).checked()) == FLOOD
        assert debian.run("busybox", "echo", "prompt") == Result(0, "prompt\n")
        assert debian.status()["compartments"] >= 1
        assert len(stalled.stdout.read()) == FLOOD - 1
        assert stalled.wait() == 0


def test_a_writer_ends_when_its_reader_goes_away(debian):
    with debian.background("run", "--rm", "busybox", "yes") as client:
        assert client.stdout.readline() == b"y\n"
        client.stdout.close()
        client.wait()
        assert client.returncode not in (0, -9)
    debian.idle_free_memory()
