"""`ps`, `start`, `stop`, `restart`, `kill`, `wait`, `rm`, `pause` and restart policies."""

import re

import pytest

from support.archives import oci_layout, tar
from support.commands import Result, wait_until

# As process 1 it ignores SIGTERM.
STUBBORN = "echo ready; sleep 1000 & wait"
COUNTER = "echo x >> /count; wc -l < /count"


def polite(name):
    return f"trap 'echo bye; exit 7' {name}; {STUBBORN}"


def test_a_detached_compartment_is_listed_until_it_is_removed(node):
    identity = node.detach(STUBBORN, "--name", "web")
    assert re.fullmatch("[0-9a-f]{64}", identity)
    heading, row = node("ps").checked().splitlines()
    assert heading.split() == [
        "COMPARTMENT",
        "ID",
        "IMAGE",
        "COMMAND",
        "CREATED",
        "STATUS",
        "NAMES",
    ]
    assert re.fullmatch(rf'{identity[:12]} +busybox +"sh -c echo ready;\.\.\." .* Up .* web', row)
    assert node("ps", "-q") == Result(0, identity[:12] + "\n")

    assert "running" in node("rm", "web").err
    assert node("kill", "web") == Result(0, "web\n")
    assert node("ps", "-q") == Result(0)
    assert "Exited (137)" in node("ps", "-a").checked()
    (row,) = node.rows("ps", "-a")
    assert (row["id"], row["state"], row["exit_code"]) == (identity, "exited", 137)
    assert node("rm", "web") == Result(0, "web\n")
    assert node("ps", "-aq") == Result(0)
    assert not list(node.home.glob("state/*/*"))


def test_a_command_stays_text_in_the_list(node):
    node("run", "busybox", "echo", "\x1b[2J\n").checked()
    assert "\x1b" not in node("ps", "-a").checked()


def test_a_name_wins_over_the_start_of_an_id_and_is_taken_only_once(node):
    first = node.detach("true")
    second = node.detach("true", "--name", first[:6])
    assert node.inspect(first[:7])["Id"] == node.inspect(first)["Id"] == first
    assert node.inspect(first[:6])["Id"] == second
    for flags in ([], ["--rm"]):
        taken = node("run", *flags, "--name", first[:6], "busybox", "true")
        assert (taken.code, "already in use" in taken.err) == (125, True)


def test_the_start_of_several_ids_is_refused(node):
    digits = []
    while len(set(digits)) == len(digits):
        digits.append(node.detach("true")[0])
    result = node("inspect", digits[-1])
    assert (result.code, "2 compartments" in result.err) == (1, True)


@pytest.mark.parametrize(
    "command",
    [
        "logs",
        "start",
        "stop",
        "restart",
        "kill",
        "wait",
        "rm",
        "pause",
        "unpause",
        "inspect",
        "stats",
    ],
)
def test_an_unknown_compartment_is_named(bulkhead, command):
    result = bulkhead(command, "../nobody")
    assert (result.code, result.err) == (1, "bulkhead: no such compartment: ../nobody\n")
    assert not bulkhead.status()["running"]


def test_a_command_goes_on_after_one_compartment_fails(node):
    node.detach(STUBBORN, "--name", "a")
    node.detach(STUBBORN, "--name", "b")
    result = node("kill", "a", "nobody", "b")
    assert (result.code, result.out) == (1, "a\nb\n")
    assert node("rm", "-f", "a", "nobody") == Result(0, "a\n")


def test_a_detached_command_that_cannot_run_is_reported(node):
    result = node("run", "-d", "--restart", "always", "busybox", "missing")
    assert (result.code, "executable file not found" in result.err) == (127, True)
    assert node.ending(result.out.strip()) == ("exited", 127, "error")


def test_stop_sends_sigterm_and_later_kills(node):
    willing, stubborn = node.detach(polite("TERM")), node.detach(STUBBORN)
    node.await_log(willing, "ready")
    node("stop", "-t", "-1", willing).checked()
    assert node("stop", "-t", "1", stubborn) == Result(0, stubborn + "\n")
    assert node.ending(willing) == ("exited", 7, "exit")
    assert node.ending(stubborn) == ("exited", 137, "signal")
    node("stop", stubborn).checked()
    assert "not running" in node("kill", stubborn).err


def test_stop_sends_the_images_signal(node, busybox_files):
    image = oci_layout("quitter:1", [tar(busybox_files)], StopSignal="SIGUSR2")
    node("load", stdin=tar(image)).checked()
    quitter = node.detach(polite("USR2"), image="quitter:1")
    node.await_log(quitter, "ready")
    node("stop", quitter).checked()
    assert node("wait", quitter) == Result(0, "7\n")


def test_kill_sends_any_signal_and_wait_gives_the_status(node):
    target = node.detach(polite("USR1"))
    node.await_log(target, "ready")
    assert node("kill", "-s", "NOPE", target).code == 2
    with node.background("wait", target) as waiter:
        node("kill", "-s", "usr1", target).checked()
        assert waiter.communicate() == (b"7\n", b"")


def test_an_ended_compartment_holds_no_memory_and_starts_again_with_its_files(node):
    assert node("run", "--name", "counter", "busybox", "sh", "-c", COUNTER) == Result(0, "1\n")
    assert node.status()["compartments"] == 0
    assert node("start", "-a", "counter") == Result(0, "2\n")
    assert node("start", "counter") == Result(0, "counter\n")
    node("wait", "counter").checked()
    assert node("logs", "counter") == Result(0, "1\n2\n3\n")


def test_start_attaches_input_and_gives_the_status(node):
    node("run", "-i", "--name", "shell", "busybox", "sh").checked()
    assert node("start", "-ai", "shell", stdin=b"echo hi; exit 3") == Result(3, "hi\n")


def test_restart_keeps_the_files_of_a_compartment_that_it_had_to_kill(node):
    counter = node.detach(f"{COUNTER}; {STUBBORN}")
    node.await_log(counter, "ready")
    node("start", counter).checked()
    assert node("restart", "-t", "0", counter) == Result(0, counter + "\n")
    node.await_log(counter, "1\nready\n2\nready\n")


def test_a_paused_compartment_uses_no_cpu_and_can_still_be_killed_and_saved(node):
    spinner = node.detach(f"{COUNTER}; while :; do :; done")
    node.await_log(spinner, "1")
    assert node("pause", spinner) == Result(0, spinner + "\n")
    assert "(Paused)" in node("ps").out
    assert "already paused" in node("pause", spinner).err
    assert "paused" in node("exec", spinner, "true").err
    assert node.rows("stats", "--no-stream")[0]["cpu_percent"] < 1
    node("unpause", spinner).checked()
    assert "not paused" in node("unpause", spinner).err
    assert node.rows("stats", "--no-stream")[0]["cpu_percent"] > 1

    node("pause", spinner).checked()
    assert node("kill", spinner) == Result(0, spinner + "\n")
    node("start", spinner).checked()
    node.await_log(spinner, "2")


@pytest.mark.parametrize("flags", [[], ["--rm"]])
def test_a_timeout_kills_and_says_so(node, flags):
    result = node("run", *flags, "--timeout", "0.3", "--name", "slow", "busybox", "sleep", "1000")
    assert (result.code, result.err.count("\n"), "timeout" in result.err) == (137, 1, True)
    if not flags:
        assert node.ending("slow") == ("exited", 137, "timeout")


def test_on_failure_restarts_until_success_or_its_count(node):
    flaky = node.detach(f'[ "$({COUNTER})" = 3 ]', "--restart", "on-failure")
    broken = node.detach("exit 4", "--restart", "on-failure:1")
    wait_until(lambda: not node("ps", "-q").checked(), "both have ended for good")
    assert (node.ending(flaky)[1], node.inspect(flaky)["RestartCount"]) == (0, 2)
    assert (node.ending(broken)[1], node.inspect(broken)["RestartCount"]) == (4, 1)


def test_always_restarts_until_it_is_stopped(node):
    counter = node.detach(COUNTER, "--restart", "always")
    node.await_log(counter, "3\n")
    node("stop", "-t", "0", counter).checked()
    assert node("ps", "-q") == Result(0)


def test_a_compartment_run_with_rm_is_like_any_other_but_leaves_nothing(node):
    with node.background("run", "--rm", "--name", "brief", "busybox", "sh", "-c", STUBBORN) as run:
        assert run.stdout.readline() == b"ready\n"
        assert [row["name"] for row in node.rows("ps")] == ["brief"]
        assert node("logs", "brief") == Result(0, "ready\n")
        assert node("exec", "brief", "echo", "hi") == Result(0, "hi\n")
        assert "--rm" in node("restart", "brief").err
        assert not list(node.home.glob("state/*/*"))
        node("kill", "brief").checked()
        assert run.wait() == 137
    assert node("ps", "-aq") == Result(0)


def await_stall(node, name, processes):
    def is_stalled():
        before, after = (node.inspect(name)["Usage"] for _ in range(2))
        return before == after and after["Pids"] == processes

    wait_until(is_stalled, "its output has backed up")


def test_a_client_that_reads_nothing_does_not_hold_up_a_kill(node):
    with node.background("run", "--name", "flood", "busybox", "yes") as run:
        assert run.stdout.read(2) == b"y\n"
        assert node("kill", "flood") == Result(0, "flood\n")
        assert node.ending("flood") == ("exited", 137, "signal")


def test_an_exec_that_reads_nothing_does_not_hold_up_a_kill(node):
    node.detach(STUBBORN, "--name", "flood")
    with node.background("exec", "flood", "yes"):
        await_stall(node, "flood", processes=3)
        assert node("kill", "flood") == Result(0, "flood\n")


def test_a_terminal_that_nobody_reads_does_not_cost_the_files(node):
    script = "echo kept > /file; exec yes"
    with node.background("run", "-t", "--name", "flood", "busybox", "sh", "-c", script) as run:
        assert run.stdout.read(1) == b"y"
        await_stall(node, "flood", processes=1)
        assert node("kill", "flood") == Result(0, "flood\n")
    assert "kept\n" in node("cp", "flood:/file", "-").checked()


def test_rmi_spares_the_image_of_a_kept_compartment(busybox):
    busybox("run", "--name", "counter", "busybox", "sh", "-c", COUNTER).checked()
    busybox("node", "stop").checked()
    refused = busybox("rmi", "busybox")
    assert (refused.code, "counter" in refused.err) == (1, True)
    assert busybox("rmi", "-f", "busybox").checked() == "Untagged: busybox:latest\n"
    assert busybox("start", "-a", "counter") == Result(0, "2\n")
    busybox("rm", "counter").checked()
    assert "Deleted" in busybox("rmi", busybox("images", "-q").out.strip()).checked()
