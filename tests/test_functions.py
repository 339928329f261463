"""The life of a function, and calls that go wrong."""

import json
import os
import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from threading import Event

import pytest

from support import commands
from support.deploying import call, deploy, deploy_script, error_of, row
from support.network import web_server

MAX_PAYLOAD = 6 << 20


def invoke(node, name, *arguments):
    return node("fn", "invoke", name, *arguments).checked()


def test_a_handler_that_goes_wrong_fails_that_call_alone(functions):
    deploy(functions, "f", "snake.obey", "-m", "48m")
    with functions.background("fn", "invoke", "f", '"time.sleep(2)"') as bystander:
        for event, kind, cause in [
            ("1 / 0", "ZeroDivisionError", "division by zero"),
            ("sys.exit(3)", "Runtime.ExitError", "exit status 3"),
            ("os._exit(0)", "Runtime.ExitError", "without answering"),
            ("[b'x' * 2**20 + bytes(n) for n in range(99)]", "Runtime.OutOfMemory", "memory"),
            (f"b'x' * {MAX_PAYLOAD + 1}", "Function.ResponseSizeTooLarge", str(MAX_PAYLOAD)),
        ]:
            error = error_of(functions, "f", event)
            assert (error["errorType"], cause in error["errorMessage"]) == (kind, True), error
        assert len(invoke(functions, "f", f"\"b'x' * {MAX_PAYLOAD}\"")) == MAX_PAYLOAD
        assert call(functions, "f", "1 + 1") == 2
        assert bystander.communicate() == (b"null", b"")
        assert [row(functions, "f")[key] for key in ["calls", "errors"]] == [8, 5]


def test_a_call_that_hangs_is_timed_out(functions):
    deploy_script(functions, "f", "sleep 1000", "--timeout", "0.5")
    error = error_of(functions, "f")
    assert error["errorType"] == "Sandbox.Timedout"
    assert "timed out after 0.50 seconds" in error["errorMessage"]
    assert "timed out" in functions("fn", "logs", "f").checked()


def test_an_oversized_payload_is_refused(functions):
    deploy_script(functions, "f", "echo ran")
    for flags, limit in [([], MAX_PAYLOAD), (["--event"], 1 << 20)]:
        result = functions("fn", "invoke", *flags, "f", "-", stdin=bytes(limit + 1))
        assert (result.code, str(limit) in result.err) == (1, True), result
    assert row(functions, "f")["calls"] == 0


def test_overload_is_refused_once_the_queue_is_full(busybox):
    deploy_script(busybox, "f", "sleep 1000", "--concurrency", "1")
    with ExitStack() as stack:
        for _ in range(17):
            stack.enter_context(busybox.background("fn", "invoke", "f"))
        commands.wait_until(lambda: row(busybox, "f")["waiting"] == 16, "the queue is full")
        result = busybox("fn", "invoke", "f")
        assert (result.code, "queue is full" in result.err) == (1, True), result
        assert [row(busybox, "f")[key] for key in ["running", "throttles"]] == [1, 1]


def test_each_call_during_redeploys_meets_one_whole_version(functions):
    def release(version):
        deploy_script(functions, "f", f"echo {version} $VERSION", "-e", f"VERSION={version}")

    def keep_calling():
        answers = [invoke(functions, "f")]
        while not finished.is_set():
            answers.append(invoke(functions, "f"))
        return answers

    release(0)
    finished = Event()
    with ThreadPoolExecutor() as pool:
        callers = [pool.submit(keep_calling) for _ in range(3)]
        try:
            for version in range(1, 5):
                release(version)
                assert invoke(functions, "f") == f"{version} {version}"
        finally:
            finished.set()
    for answers in (caller.result() for caller in callers):
        assert set(answers) <= {f"{version} {version}" for version in range(5)}
        assert answers == sorted(answers)
    assert len(list((functions.home / "code/contents").iterdir())) == 1


def test_a_function_and_its_events_survive_the_node(busybox):
    # The first event stalls, and holds the others up. The next version does not stall.
    script = '[ "$STALL" ] && sleep 1000; echo "ran $EVENT" >&2; echo "$EVENT"'
    deploy_script(busybox, "f", script, "--concurrency", "1", "-e", "STALL=1")
    for event in "123":
        invoke(busybox, "f", "--event", event)
    commands.wait_until(lambda: row(busybox, "f")["running"], "the first event runs")
    deploy_script(busybox, "f", script, "--concurrency", "1")
    status = busybox.status()
    os.kill(status["pid"], signal.SIGKILL)
    commands.wait_until(lambda: not commands.is_alive(status["qemu_pid"]), "the node is gone")

    assert invoke(busybox, "f", "4") == "4"
    commands.wait_until(lambda: not row(busybox, "f")["events"], "the events have run")
    busybox("node", "stop").checked()
    assert sorted(busybox("fn", "logs", "f").err.splitlines()) == [f"ran {n}" for n in "1234"]

    assert busybox("fn", "rm", "f").checked() == "f\n"
    assert list((busybox.home / "code/contents").iterdir()) == []
    assert not busybox.status()["running"]


def test_the_log_has_the_initialisation_once_and_each_calls_streams(functions):
    deploy(functions, "f", "snake.obey")
    event = "print('out', end=''), print('err', file=sys.stderr), context.aws_request_id"
    ids = [call(functions, "f", event)[2] for _ in range(2)]
    log = functions("fn", "logs", "f")
    assert (log.out.count("initialised\n"), log.out.count("out\n"), log.err) == (1, 2, "err\n" * 2)
    assert all(f"START RequestId: {each}" in log.out for each in ids)
    assert functions("fn", "logs", "-n1", "f").out.startswith(f"REPORT RequestId: {ids[1]}")

    with functions.background("fn", "logs", "-f", "f") as follower:
        invoke(functions, "f", "--event", json.dumps("print('before the end'), time.sleep(1.5)"))
        assert b"before the end\n" in iter(follower.stdout.readline, b"")
        functions("fn", "rm", "f").checked()
        follower.communicate()
        assert follower.returncode == 0


def test_a_call_reports_its_times_and_memory(functions):
    deploy_script(functions, "f", "sleep 0.2")
    report = json.loads(functions("fn", "invoke", "--report", "f").err)
    assert set(report) == {"start_time", "run_time", "life", "cpu_time", "peak_memory"}
    assert all(report.values())
    assert 200e6 <= report["run_time"] <= report["life"] - report["start_time"]


def test_a_function_has_a_network_only_if_it_is_granted_one(net):
    net("network", "create", "inner").checked()
    address = web_server(net, "web", "--network", "inner")
    script = f"busybox wget -qO - http://{address}/hostname 2>/dev/null || echo refused"
    try:
        deploy_script(net, "with", script, "--network", "inner")
        deploy_script(net, "without", script)
        assert [invoke(net, name) for name in ["with", "with"]] == ["web-host"] * 2
        assert invoke(net, "without") == "refused"
        net("rm", "-f", "web").checked()
        assert "in use by function with" in net("network", "rm", "inner").err
    finally:
        net("fn", "rm", "with", "without")


def test_what_a_function_uses_cannot_be_removed(functions):
    functions("budget", "create", "-m", "64m", "team").checked()
    deploy_script(functions, "f", "echo ran", "--budget", "team")
    for command in [("budget", "rm", "team"), ("rmi", "busybox")]:
        result = functions(*command)
        assert (result.code, "in use by function f" in result.err) == (1, True), result
    assert invoke(functions, "f") == "ran"


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("deploy a/b --image busybox -- true", 'the name "a/b" is invalid'),
        ("deploy f --image absent -- true", "no such image"),
        ("deploy f --image busybox", "nothing says what to run"),
        ("deploy f --image busybox --code absent", "cannot read"),
        ("deploy f --image busybox --timeout 901 -- true", "at most 900 seconds"),
        ("deploy f --image busybox -p 80 -- true", "published port"),
        ("deploy f --image busybox -e _HANDLER=x -- true", "_HANDLER is reserved"),
        ("deploy f --image busybox --budget absent -- true", "no such budget"),
        ("deploy f --image busybox --network absent -- true", "no such network"),
        ("deploy f --image busybox -- absent", "Runtime.InvalidEntrypoint"),
        ("invoke absent", "no such function"),
        ("logs ../absent", "no such function"),
        ("rm ../absent", "no such function"),
    ],
)
def test_a_bad_command_is_refused_with_its_cause(node, arguments, cause):
    result = node("fn", *arguments.split())
    assert (result.code, result.out, cause in result.err) == (1, "", True), result
    assert node("fn", "ls", "-q").checked() == ""
