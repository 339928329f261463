"""`logs`, `inspect`, `stats` and `budget`."""

import json

from support.commands import Result

IDLE = "echo ready; sleep 1000"
LIMITS = [
    "-m",
    "64m",
    "--memory-reservation",
    "8m",
    "--cpus",
    "0.5",
    "--cpuset-cpus",
    "0-1",
    "--pids-limit",
    "20",
]


def test_logs_keep_the_streams_apart_and_any_bytes(node):
    script = r"printf 'a\n\377\0b\nc'; echo oops >&2"
    ran = node("run", "--name", "talker", "busybox", "sh", "-c", script)
    assert node("logs", "talker") == ran == Result(0, "a\n\udcff\0b\nc", "oops\n")


def test_tail_counts_lines(node):
    node("run", "--name", "numbers", "busybox", "sh", "-c", "seq 30000").checked()
    assert node("logs", "--tail", "2", "numbers") == Result(0, "29999\n30000\n")
    assert node("logs", "-n", "0", "numbers") == Result(0)


def test_following_goes_on_until_the_end(node):
    talker = node.detach("trap 'echo three; exit' TERM; echo one; echo two; sleep 1000 & wait")
    node.await_log(talker, "two")
    with node.background("logs", "-f", "--tail", "1", talker) as follower:
        assert follower.stdout.readline() == b"two\n"
        node("stop", talker).checked()
        assert (follower.stdout.read(), follower.wait()) == (b"three\n", 0)


def test_a_log_keeps_its_end_within_its_limit(node):
    talker = node.detach("seq 100000", "--log-opt", "max-size=16k")
    node("wait", talker).checked()
    log = node("logs", talker).checked()
    assert len(log) > 4 << 10
    assert "".join(f"{number}\n" for number in range(90000, 100001)).endswith(log)
    files = node.home.glob(f"state/compartments/{talker}/log*")
    assert sum(file.stat().st_size for file in files) <= 16 << 10


def test_inspect_gives_limits_use_and_capabilities(node):
    tenant = node.detach(IDLE, *LIMITS, "--timeout", "900", "--cap-drop", "mknod")
    report = node.inspect(tenant)
    expected = {
        "Memory": 64 << 20,
        "MemoryReservation": 8 << 20,
        "NanoCpus": 500_000_000,
        "CpusetCpus": "0-1",
        "PidsLimit": 20,
        "Timeout": 900,
        "CapDrop": ["CAP_MKNOD"],
    }
    assert {key: report["HostConfig"][key] for key in expected} == expected
    usage = report["Usage"]
    assert 0 < usage["Memory"] <= usage["PeakMemory"] <= usage["MemoryLimit"] == 64 << 20
    held = {each["Name"]: each for each in report["Capabilities"]}
    assert (held["image"]["Kind"], "write" in held["image"]["Rights"]) == ("Memory", False)
    assert "Node" not in {each["Kind"] for each in report["Capabilities"]}

    node("kill", tenant).checked()
    ended = node.inspect(tenant)
    assert ended["Capabilities"] == []
    assert ended["Usage"]["CpuTime"] >= usage["CpuTime"] > 0
    assert ended["Usage"]["PeakMemory"] >= usage["PeakMemory"]
    template = "{{.State.Status}}: {{ .State.ExitCode }} {{json .State.Cause}}"
    assert node("inspect", "-f", template, tenant) == Result(0, 'exited: 137 "signal"\n')


def test_inspect_lists_more_capabilities_than_fit_one_answer(node):
    tenant = node.detach(f"for n in $(seq 600); do echo x > /tmp/$n; done; {IDLE}")
    node.await_log(tenant, "ready")
    places = [each["Index"] for each in node.inspect(tenant)["Capabilities"]]
    assert len(places) == len(set(places)) > 256


def test_running_out_of_memory_is_told_from_a_kill(node):
    hog = node.detach("x=x; while :; do x=$x$x; done", "-m", "8m")
    assert node("wait", hog) == Result(0, "137\n")
    assert node.ending(hog) == ("exited", 137, "memory")
    assert node.inspect(hog)["State"]["OOMKilled"]


def test_stats_show_memory_and_processes(node):
    node.detach("sleep 1000 & echo ready; wait", "-m", "32m", "--name", "pair")
    node.await_log("pair", "ready")
    heading, row = node("stats", "--no-stream").checked().splitlines()
    assert ("CPU %" in heading, "/ 32.00 MiB" in row) == (True, True)
    with node.background("stats", "--format", "json", "pair") as stream:
        for row in (json.loads(stream.stdout.readline()) for _ in range(2)):
            assert (row["name"], row["pids"], row["memory_limit"]) == ("pair", 2, 32 << 20)


def test_budgets_are_managed_without_a_node(bulkhead):
    assert bulkhead("budget", "create", *LIMITS, "team") == Result(0, "team\n")
    bulkhead("budget", "create", "--parent", "team", "ada").checked()
    team, ada = bulkhead.rows("budget", "ls")
    assert (team["memory"], team["cpus"], team["cpuset_cpus"]) == (64 << 20, 0.5, "0-1")
    assert (ada["parent"], ada["memory"]) == ("team", None)
    assert bulkhead("budget", "ls").out.splitlines()[2].split() == ["ada", "team", *"-----"]

    assert "exists" in bulkhead("budget", "create", "ada").err
    assert "no such budget" in bulkhead("budget", "create", "--parent", "x", "y").err
    assert "ada" in bulkhead("budget", "rm", "team").err
    assert bulkhead("budget", "rm", "ada", "team") == Result(0, "ada\nteam\n")
    assert not bulkhead.status()["running"]


def test_a_budget_reaches_each_node_and_stays_while_it_is_used(busybox):
    busybox("budget", "create", "-m", "24m", "team").checked()
    busybox("budget", "create", "--parent", "team", "ada").checked()
    tenant = busybox.detach(IDLE, "--budget", "ada")
    for _ in range(2):
        busybox("start", tenant).checked()
        assert busybox.inspect(tenant)["Usage"]["MemoryLimit"] == 24 << 20
        busybox("node", "stop").checked()
        assert "in use" in busybox("budget", "rm", "ada").err
