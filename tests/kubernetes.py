"""A real cluster runs tests/pods/shop.yaml, with runc and under the RuntimeClass of deploy/.

`make soak` runs this. It needs root. The daemons' logs are left in target/kubernetes.
"""

import json
import os
import re
import shutil
import signal
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from string import Template

import pytest

from support import CHECKOUT, commands, containerd, pod_images
from support.cluster import NODE, Cluster, start_cluster
from support.commands import Result
from support.node import TARGET
from support.oci import require
from support.pod_images import BUSYBOX
from support.spare_host import spare_host
from support.terminal import on_terminal

LOGS = TARGET / "kubernetes"
PATIENCE = "--timeout=110s"


@contextmanager
def keeping_logs(host):
    try:
        yield
    finally:
        LOGS.mkdir(parents=True, exist_ok=True)
        for log in [*host.folder.glob("*.log"), *host.folder.glob("bulkhead/node/*.log")]:
            shutil.copy(log, LOGS)


@pytest.fixture(scope="module")
def cluster():
    require("containerd")
    pod_images.built("kubernetes")
    images = {BUSYBOX: pod_images.busybox()}
    with spare_host(1800) as host, keeping_logs(host):
        node = containerd.start_node(host)
        containerd.serve_images(host, images)
        containerd.start_containerd(host)
        cluster = start_cluster(host)
        cluster.node = node
        cluster("apply", "--filename", CHECKOUT / "deploy/runtime-class.yaml").checked()
        runc = {"metadata": {"name": "runc"}, "handler": "runc"}
        cluster.apply({"apiVersion": "node.k8s.io/v1", "kind": "RuntimeClass", **runc})
        yield cluster


@dataclass
class Shop:
    kubectl: Cluster
    runtime: str
    # The pods' hostPath.
    folder: Path

    def pods(self):
        """The names of the Deployment's pods, once all are ready."""
        self.kubectl.wait_until(lambda: len(self.ready()) == 2, "both pods are ready")
        return self.ready()

    def ready(self):
        return [
            pod["metadata"]["name"]
            for pod in self.kubectl.get("pods", "--selector=app=shop")["items"]
            if "deletionTimestamp" not in pod["metadata"]
            and any(
                (each["type"], each["status"]) == ("Ready", "True")
                for each in pod["status"].get("conditions", [])
            )
        ]

    def sh(self, pod, container, script, stdin=None):
        flags = [] if stdin is None else ["--stdin"]
        command = ["exec", *flags, pod, "--container", container, "--", "sh", "-c", script]
        return self.kubectl(*command, stdin=stdin or b"")

    def status(self, pod, container):
        statuses = self.kubectl.get("pod", pod)["status"].get("containerStatuses", [])
        return next((each for each in statuses if each["name"] == container), {"state": {}})

    def ending(self, pod, container, state="state"):
        def ending():
            return self.status(pod, container).get(state, {}).get("terminated")

        self.kubectl.wait_until(ending, f"{container} ends")
        return ending()

    def run(self, name, *containers, **more):
        spec = {"runtimeClassName": self.runtime, "restartPolicy": "Never", **more}
        spec |= {"containers": containers, "terminationGracePeriodSeconds": 1}
        self.kubectl.apply(
            {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}, "spec": spec}
        )


def container(name, script, **more):
    return {"name": name, "image": BUSYBOX, "command": ["sh", "-c", script], **more}


@pytest.fixture(scope="module", params=["runc", "bulkhead"])
def shop(request, cluster):
    shop = Shop(cluster, request.param, cluster.host.folder / f"shop-{request.param}")
    shop.folder.mkdir()
    template = Template((CHECKOUT / "tests/pods/shop.yaml").read_text())
    objects = template.safe_substitute(runtime=shop.runtime, folder=shop.folder, image=BUSYBOX)
    cluster("apply", "--filename=-", stdin=objects.encode()).checked()
    try:
        shop.pods()
        yield shop
    finally:
        cluster("delete", "--filename=-", stdin=objects.encode()).checked()
        cluster("delete", "pods", "--all", PATIENCE).checked()
    cluster.wait_until(lambda: cluster.node.status()["compartments"] == 0, "the node is empty")


@pytest.fixture
def pod(shop):
    return shop.pods()[0]


def test_the_runtime_class_chooses_the_kernel(shop, pod):
    is_the_hosts = shop.sh(pod, "web", "uname -r").checked().strip() == os.uname().release
    assert is_the_hosts == (shop.runtime == "runc")
    assert (shop.kubectl.node.status()["compartments"] == 0) == is_the_hosts


def test_each_container_has_its_own_log(shop, pod):
    web, side = (shop.kubectl("logs", pod, name).checked() for name in ("web", "side"))
    assert (sorted(web.split()), side) == (["serving", "warning"], "beside, in green\n")


def test_exec_has_streams_an_exit_code_and_a_terminal(shop, pod):
    result = shop.sh(pod, "side", "cat; echo no >&2; exit 4", stdin=b"in\n")
    assert result == Result(4, "in\n", "no\ncommand terminated with exit code 4\n")
    script = "echo ready; read line; tty; exit $line"
    command = shop.kubectl.command("exec", "-it", pod, "-c", "side", "--", "sh", "-c", script)
    with on_terminal(command) as terminal:
        terminal.expect("ready")
        terminal.type("5\r")
        terminal.expect("/dev/pts/")
        assert terminal.wait() == 5


@pytest.mark.parametrize("port", [8080, 8081], ids=["any_address", "loopback_only"])
def test_port_forward_reaches_a_server(shop, pod, port):
    # Killing nsenter would leave its child.
    forward = shop.kubectl.command("port-forward", "--address=127.0.0.1", pod, f":{port}")
    with commands.background(forward, start_new_session=True) as process:
        try:
            address = re.search(r"127\.0\.0\.1:\d+", process.stdout.readline().decode())[0]
            for _ in range(3):
                page = shop.kubectl.host("curl", "--silent", "--show-error", address)
                assert page == Result(0, f"page of {pod}\n")
        finally:
            os.killpg(process.pid, signal.SIGKILL)


@pytest.mark.parametrize(
    ("name", "spoil", "mend"),
    [
        ("web", "mv /pages/index.html /pages/away", "mv /pages/away /pages/index.html"),
        ("side", "touch /tmp/busy", "rm /tmp/busy"),
    ],
    ids=["http", "exec"],
)
def test_a_readiness_probe_follows_its_container(shop, pod, name, spoil, mend):
    shop.sh(pod, name, spoil).checked()
    shop.kubectl.wait_until(lambda: not shop.status(pod, name)["ready"], "it is not ready")
    shop.sh(pod, name, mend).checked()
    assert pod in shop.pods()


def test_containers_share_localhost_and_pods_reach_each_other(shop):
    one, other = shop.pods()
    fetch = "wget -q -O - http://{}:{}/".format
    assert shop.sh(one, "side", fetch("localhost", 8081)).checked() == f"page of {one}\n"
    address = shop.kubectl.get("pod", other)["status"]["podIP"]
    assert shop.sh(one, "side", fetch(address, 8080)).checked() == f"page of {other}\n"
    assert "refused" in shop.sh(one, "side", fetch(address, 8081)).err


def test_containers_have_their_own_files_and_processes(shop, pod):
    shop.sh(pod, "web", "echo mine > /own; echo ours > /dev/shm/common").checked()
    look = "cat /own /dev/shm/common; pidof httpd > /dev/null && echo server"
    assert shop.sh(pod, "web", look).out == "mine\nours\nserver\n"
    assert shop.sh(pod, "side", look).out == "ours\n"


def test_a_config_map_and_a_secret_are_read_only_files(shop, pod):
    account = "/var/run/secrets/kubernetes.io/serviceaccount"
    read = f"cat /settings/colour /etc/colour /keys/door {account}/namespace"
    assert shop.sh(pod, "side", read).checked() == "greengreensesamedefault"
    assert shop.sh(pod, "side", "touch /settings/new /keys/new").err.count("Read-only") == 2


def test_a_change_to_a_secret_arrives(shop, pod):
    patch = json.dumps({"stringData": {"gate": "barley"}})
    shop.kubectl("patch", "secret", "keys", "--patch", patch).checked()
    shop.kubectl.wait_until(
        lambda: shop.sh(pod, "side", "cat /keys/gate").out == "barley", "the new key is there"
    )


def test_an_empty_dir_is_shared_in_its_pod_alone(shop):
    one, other = shop.pods()
    shop.sh(one, "side", "echo note > /shared/note").checked()
    assert shop.sh(one, "web", "cat /pages/note").checked() == "note\n"
    assert "No such file" in shop.sh(other, "web", "cat /pages/note").err


def test_a_host_path_is_shared_with_the_host(shop, pod):
    (shop.folder / "question").write_text("from the host\n")
    shop.sh(pod, "web", "cp /host/question /host/answer").checked()
    assert (shop.folder / "answer").read_text() == "from the host\n"


def test_the_kubelet_reports_what_a_container_uses(shop, pod):
    def used():
        raw = shop.kubectl("get", f"--raw=/api/v1/nodes/{NODE}/proxy/stats/summary").checked()
        pods = [each for each in json.loads(raw)["pods"] if each["podRef"]["name"] == pod]
        return [each for one in pods for each in one["containers"] if each["name"] == "web"]

    shop.kubectl.wait_until(used, "the container has statistics")
    (web,) = used()
    assert 0 < web["memory"]["workingSetBytes"] < 64 << 20
    assert web["cpu"]["usageCoreNanoSeconds"] > 0


def test_a_memory_limit_is_one_containers_alone(shop):
    take = "dd if=/dev/zero of=/dev/null bs=48M count=1"
    hog = f"sleep 1; touch /dev/shm/begun; exec {take}"
    calm = f"until [ -e /dev/shm/begun ]; do sleep 0.2; done; {take} && echo fed; exec sleep 600"
    shop.run(
        "limits",
        container("hog", hog, resources={"limits": {"memory": "32Mi"}}),
        container("calm", calm, resources={"limits": {"memory": "96Mi"}}),
    )
    ending = shop.ending("limits", "hog")
    assert (ending["reason"], ending["exitCode"]) == ("OOMKilled", 137)
    shop.kubectl.wait_until(
        lambda: "fed" in shop.kubectl("logs", "limits", "calm").out, "it is fed"
    )
    assert shop.sh("limits", "calm", "echo alive").checked() == "alive\n"


def test_a_restricted_pod_runs(shop):
    """The Pod Security Standards' strictest level asks for these."""
    user = {"runAsNonRoot": True, "runAsUser": 1000, "runAsGroup": 100, "fsGroup": 2000}
    narrow = {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}}
    shop.run(
        "restricted",
        container(
            "only",
            "id -u; id -G; touch /scratch/new && stat -c %g /scratch/new; touch /tmp/new",
            securityContext=narrow | {"readOnlyRootFilesystem": True},
            volumeMounts=[{"name": "scratch", "mountPath": "/scratch"}],
        ),
        securityContext=user | {"seccompProfile": {"type": "RuntimeDefault"}},
        volumes=[{"name": "scratch", "emptyDir": {"medium": "Memory"}}],
    )
    assert shop.ending("restricted", "only")["exitCode"] == 1
    lines = set(shop.kubectl("logs", "restricted").checked().splitlines())
    assert lines == {"1000", "100 2000", "2000", "touch: /tmp/new: Read-only file system"}


def test_a_container_that_ends_is_restarted_in_its_pod(shop, pod):
    # The exec may die with the container.
    shop.sh(pod, "side", "touch /stale; kill 1")
    ending = shop.ending(pod, "side", "lastState")
    assert (ending["exitCode"], ending["message"]) == (7, "farewell\n")
    assert pod in shop.pods()
    again = "[ ! -e /stale ] && wget -q -O - http://localhost:8081/"
    assert shop.sh(pod, "side", again).checked() == f"page of {pod}\n"
    assert shop.status(pod, "web")["restartCount"] == 0


def test_a_deleted_pod_stops_gracefully_and_is_replaced(shop, pod):
    shop.kubectl("delete", "pod", pod, PATIENCE).checked()
    assert (shop.folder / pod).read_text() == "warned\nterminated\n"
    assert pod not in shop.pods()
