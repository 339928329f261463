"""What the personality does around the processes that the host starts."""

from support.commands import Result

ORPHAN = """
orphan=$(sh -c 'sleep 1000 > /dev/null & echo $!')
grep PPid /proc/$orphan/status
kill $orphan
while [ -e /proc/$orphan ]; do sleep 0.01; done
"""


def test_init_looks_like_a_process_and_holds_the_streams(debian):
    script = "cut -d ' ' -f 1-6 /proc/1/stat; tr '\\0' ' ' < /proc/1/cmdline > /proc/1/fd/2"
    assert debian.run("--init", "debian", "sh", "-c", script) == Result(
        0, "1 (init) S 0 1 1\n", "init "
    )


def test_init_passes_on_signals_from_inside_and_cannot_be_killed(debian):
    script = "trap 'exit 7' USR1; kill -KILL 1; kill -STOP 1; kill -USR1 1; exit 1"
    assert debian.run("--init", "debian", "sh", "-c", script) == Result(7)


def test_under_init_the_command_is_in_the_terminals_foreground(debian):
    script = "cut -d ' ' -f 1,4-8 /proc/$$/stat; tty"
    result = debian.run("--init", "-t", "debian", "sh", "-c", script)
    assert result == Result(0, "2 1 2 1 34816 2\r\n/dev/pts/0\r\n")


def test_a_guest_leads_a_session_and_its_orphans_go_to_process_1(node):
    host = node.detach("sleep 1000", "--init", image="debian")
    assert node("exec", host, "sh", "-c", ORPHAN) == Result(0, "PPid:\t1\n")
    guest, *family = node("exec", host, "cut", "-d ", "-f1,4-6", "/proc/self/stat").out.split()
    assert family == ["0", guest, guest]
    assert node("exec", host, "test", "-e", f"/proc/{guest}") == Result(1)


def test_a_guests_environment_may_be_larger_than_a_ring(node):
    variables = [f"--env=V{index}={'x' * 50_000}" for index in range(4)]
    script = "echo ${#V0} ${#V3}"
    result = node("exec", *variables, node.detach("sleep 1000"), "sh", "-c", script)
    assert result == Result(0, "50000 50000\n")


def test_a_terminal_gives_all_output_before_the_end(debian):
    lines = "".join(f"{number}\r\n" for number in range(1, 100_001))
    assert debian.run("-t", "debian", "seq", "100000") == Result(0, lines)


def test_a_writer_left_on_a_guests_terminal_does_not_hold_up_its_end(node):
    script = "trap '' HUP; yes & sleep 0.1; exit 3"
    assert node("exec", "-t", node.detach("sleep 1000"), "sh", "-c", script).code == 3


def test_a_terminal_belongs_to_the_user(debian):
    script = "stat -c '%u %g %a' $(tty) > /dev/stderr"
    assert debian.run("-t", "-u", "1000", "debian", "sh", "-c", script) == Result(
        0, "1000 5 620\r\n"
    )


def test_programs_can_make_terminals_for_others(debian):
    spawn = "import pty; pty.spawn(['sh', '-c', 'tty; read word; echo $word$word'])"
    result = debian.run("-i", "debian", "python3", "-c", spawn, stdin=b"ab\n")
    assert (result.code, sorted(result.out.split())) == (0, ["/dev/pts/0", "ab", "abab"])
    result = debian.run("debian", "script", "-qec", "tty; exit 4", "/dev/null")
    assert result == Result(4, "/dev/pts/0\r\n")


def test_a_missing_working_directory_is_made_even_in_a_read_only_root(debian):
    assert debian.run("--read-only", "-w", "/a/b", "busybox", "pwd") == Result(0, "/a/b\n")
