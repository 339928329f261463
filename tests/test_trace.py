"""`--trace` prints calls as strace does."""

import re


def test_calls_show_their_arguments_and_results_on_standard_error(debian):
    result = debian.run("--trace", "busybox", "echo", "hi")
    assert result.checked() == "hi\n"
    assert 'write(1, "hi\\n", 3) = 3\n' in result.err
    assert "exit_group(0)" in result.err.splitlines()[-1]


def test_a_failed_call_shows_its_errno(debian):
    trace = debian.run("--trace", "busybox", "cat", "/missing").err
    assert re.search(r'open(at)?\(.*"/missing".*\) = -1 ENOENT', trace)


def test_children_are_traced_too(debian):
    trace = debian.run("--trace", "debian", "sh", "-c", "/bin/echo child; true").err
    assert 'execve("/bin/echo"' in trace
    assert 'write(1, "child\\n", 6) = 6\n' in trace


def test_a_missing_call_is_named(debian):
    # Linux has never implemented this one, so neither will Bulkhead.
    trace = debian.run("--trace", "debian", "perl", "-e", "syscall 184").err
    assert re.search(r"tuxcall\(.*\) = -1 ENOSYS", trace)


def test_tracing_wild_pointers_changes_no_result(debian):
    result = debian.run("--trace", "debian", "/tests/wild_pointers")
    assert result.code == 0, result.out
    assert "= -1 EFAULT" in result.err
