"""`--network` and the `network` commands."""

import json
import re

import pytest

from support import CHECKOUT
from support.commands import Result, is_alive, wait_until
from support.network import ONE, address_of, outcomes, web_server, who_answers


def test_networks_are_made_listed_and_removed_without_a_node(bulkhead):
    assert bulkhead("network", "create", "a") == Result(0, "a\n")
    flags = ["--subnet", "172.30.0.0/16", "--gateway", "172.30.0.9"]
    bulkhead("network", "create", *flags, "b").checked()
    assert [
        (row["name"], row["subnet"], row["gateway"]) for row in bulkhead.rows("network", "ls")
    ] == [
        ("nat", "10.87.0.0/18", "10.87.0.1"),
        ("a", "10.87.64.0/22", "10.87.64.1"),
        ("b", "172.30.0.0/16", "172.30.0.9"),
    ]
    subnet = bulkhead("network", "inspect", "-f", "{{.IPAM.Config.1.Subnet}}", "b")
    assert subnet == Result(0, "fd62:756c:6b00:2::/64\n")
    removed = bulkhead("network", "rm", "nat", "a", "missing")
    assert (removed.code, removed.out) == (1, "a\n")
    assert bulkhead("network", "ls", "-q") == Result(0, "nat\nb\n")
    assert not bulkhead.status()["running"]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("taken", "exists already"),
        ("bridge", "reserved"),
        ("../x", "invalid"),
        ("--subnet 10.87.65.0/24 x", "of the network taken"),
        ("--subnet 10.0.0.0/8 x", "of the network nat"),
        ("--subnet 127.1.0.0/16 x", "set aside"),
        ("--subnet 172.30.0.1/16 x", "172.30.0.0/16 is"),
        ("--subnet 172.30.0.0/31 x", "from 8 to 30"),
        ("--subnet 172.30.0.0/16 --gateway 172.31.0.1 x", "no host of"),
        ("--tap absent x", "needs --subnet"),
        ("--subnet 172.30.0.0/16 --tap absent x", "no interface"),
        ("--subnet 172.30.0.0/16 --tap lo x", "not a tap"),
    ],
)
def test_a_bad_network_is_refused_with_its_cause(offline, arguments, cause):
    offline("network", "create", "taken").checked()
    result = offline("network", "create", *arguments.split())
    assert (result.code, cause in result.err) == (1, True), result.err
    assert offline("network", "ls", "-q") == Result(0, "nat\ntaken\n")


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--network host", "cannot share the host's network"),
        ("--network missing", "no such network: missing"),
        ("--network none -p 80", "conflict"),
        ("--network nat --ip 10.87.0.9", "needs a named network"),
        ("--allow one.test:http", "is no port"),
        ("--allow 192.0.2.256", "not a valid name or address"),
        pytest.param(" ".join(f"--allow {ONE}:{n + 1}" for n in range(257)), "is 256", id="rules"),
        ("-p 80:80/sctp", "is no protocol"),
        (f"-p {ONE}9:80:80", "the host has no such address"),
        ("-p 8080:80 -p 8080:81", "address already in use"),
        ("--bandwidth 10mbps", "10mbit"),
        ("--dns one.test --network nat", "expected an IP address"),
    ],
)
def test_a_bad_flag_is_refused_with_its_cause_and_leaves_nothing(net, flags, cause):
    result = net("run", *flags.split(), "busybox", "echo", "ran")
    assert (result.code, result.out, cause in result.err) == (125, "", True), result.err
    assert not list(net.home.glob("state/*/*"))


def test_members_find_each_other_by_name_alias_host_name_and_id(net, names_asked):
    net("network", "create", "team").checked()
    address = web_server(net, "web", "--network", "team", "--network-alias", "www.team")
    web = net.inspect("web")
    v6 = web["NetworkSettings"]["Networks"]["team"]["GlobalIPv6Address"]
    places = ["web", "WEB", "www.team", "web-host", web["Id"][:12], address, f"[{v6}]"]
    assert outcomes(net, "--net team", places) == dict.fromkeys(places, "reached")
    assert names_asked == []

    (team,) = json.loads(net("network", "inspect", "team").checked())
    member = {"Name": "web", "IPv4Address": f"{address}/22", "IPv6Address": f"{v6}/64"}
    assert team["Containers"] == {web["Id"]: member}
    assert "in use by compartment web" in net("network", "rm", "team").err
    net("kill", "web").checked()
    assert outcomes(net, "--net team", ["web"]) == {"web": "unknown"}
    net("network", "rm", "team").checked()
    assert "no such network: team" in net("start", "web").err


def test_a_compartment_sees_the_interface_that_inspect_shows(net):
    net.detach("sleep 1000", "--name", "a", "--bandwidth", "10mbit", image="servers")
    shown = net.inspect("a")["NetworkSettings"]
    _, interface = json.loads(net("exec", "a", "ip", "--json", "address").checked())
    addresses = [each["local"] for each in interface["addr_info"]]
    assert addresses == [shown["IPAddress"], shown["GlobalIPv6Address"]]
    assert interface["mtu"] == shown["Mtu"] == 6250


def test_addresses_are_given_out_in_turn_until_the_subnet_is_full(net):
    net("network", "create", "--subnet", "172.30.0.0/29", "small").checked()

    def join(name, *flags):
        return net("run", "-d", "--name", name, "--net", "small", *flags, "busybox", "sleep", "999")

    net.run("--net", "small", "busybox", "true").checked()
    join("fixed", "--ip", "172.30.0.4").checked()
    assert "already in use" in join("again", "--ip", "172.30.0.4").err
    assert "for members" in join("router", "--ip", "172.30.0.1").err
    for name in "abcd":
        join(name).checked()
    assert [address_of(net, name)[-1] for name in "abcd"] == list("3562")
    refused = join("e")
    assert (refused.code, "is full" in refused.err) == (125, True)
    assert len(net.rows("ps", "-a")) == 5


def test_a_fixed_address_is_free_once_run_has_returned(net):
    net("network", "create", "team").checked()
    for _ in range(10):
        net.run("--net", "team", "--ip", "10.87.64.9", "busybox", "true").checked()


def test_the_network_process_lives_from_first_use_to_the_nodes_end(offline, host):
    offline("node", "start", "--memory", "256m").checked()
    offline.run("busybox", "true").checked()
    assert "network process" not in offline.logs()
    offline("network", "create", "team").checked()
    web_server(offline, "web", "--network", "team", "-p", "8080:80", "--restart", "always")
    (pid,) = re.findall(r"the network process is (\d+)", offline.logs())
    offline("node", "stop").checked()
    wait_until(lambda: not is_alive(int(pid)), "the network process has ended")
    assert offline("port", "web") == Result(0)

    offline("node", "start", "--memory", "256m").checked()
    offline.await_log("web", "ready\nready")
    assert who_answers(host, "127.0.0.1:8080") == "web"


def test_members_that_start_with_a_new_node_have_their_own_addresses_in_their_files(offline):
    offline("node", "start", "--memory", "256m").checked()
    offline("network", "create", "team").checked()
    for _ in range(3):
        offline.run("--net", "team", "busybox", "true").checked()
    wishes = {"b": [], "c": [], "fixed": ["--ip", "10.87.64.2"]}
    for name, flags in wishes.items():
        offline.detach("sleep 1000", "--name", name, "--net", "team", "--restart=always", *flags)
    offline("node", "stop").checked()

    offline("node", "start", "--memory", "256m").checked()
    wait_until(lambda: len(offline.rows("ps")) == 3, "all have started")
    for name in ["b", "c", "fixed"]:
        hosts = offline("exec", name, "cat", "/etc/hosts").checked()
        assert re.findall(r"^10\.\S+", hosts, re.MULTILINE) == [address_of(offline, name)]
    assert address_of(offline, "fixed") == "10.87.64.2"


def test_a_record_from_before_networks_still_starts_and_keeps_its_version(net):
    released = (CHECKOUT / "tests/released/record.json").read_text()
    record = json.loads(released)
    image = next(row["id"] for row in net.rows("images") if row["repository"] == "busybox")
    path = net.home / "state/compartments" / record["id"] / "record.json"
    path.parent.mkdir(parents=True)
    path.write_text(released.replace(record["spec"]["image"], image))

    assert net.inspect(record["id"])["HostConfig"]["NetworkMode"] == "none"
    assert net("start", "-a", record["id"]) == Result(0)
    assert json.loads(path.read_text())["version"] == 1
    with_network = path.parent.with_name(net.detach("true", "--network", "nat")) / path.name
    assert json.loads(with_network.read_text())["version"] == 2


@pytest.mark.parametrize(
    ("flags", "script", "hints"),
    [
        ("", f"busybox nc {ONE} 80", 1),
        ("", "busybox nc one.test 80", 1),
        ("", f"busybox nc {ONE} 80; true", 0),
        ("", "busybox nc 127.0.0.1 80", 0),
        ("", "false", 0),
        ("--network nat", f"busybox nc {ONE} 80", 0),
    ],
)
def test_run_hints_at_the_flag_only_after_a_failure_for_lack_of_a_network(
    net, flags, script, hints
):
    result = net.run(*flags.split(), "busybox", "sh", "-c", script)
    assert result.code == (0 if script.endswith("true") else 1)
    ours = [line for line in result.err.splitlines() if line.startswith("bulkhead:")]
    assert ["--network nat" in line for line in ours] == [True] * hints
