"""Kubernetes with one node, on a spare host where containerd runs."""

import json
import secrets
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from support import TIMEOUT, containerd
from support.commands import Argument, Result
from support.pod_images import built
from support.spare_host import SpareHost

NODE = "spare-host"
# Kubernetes will not take a loopback address for a node's.
ADDRESS = "10.89.0.1"
KEYS = "/etc/kubernetes"
AUTHORITY = f"{KEYS}/apiserver.crt"
KUBECONFIG = f"--kubeconfig={KEYS}/kubeconfig"
ETCD = "http://127.0.0.1:2379"

# The kubelet would set these, and they are the whole machine's. So it is shown what it wants.
KERNEL_SETTINGS = {
    "vm/overcommit_memory": 1,
    "vm/panic_on_oom": 0,
    "kernel/panic": 10,
    "kernel/panic_on_oops": 1,
    "kernel/keys/root_maxkeys": 1_000_000,
    "kernel/keys/root_maxbytes": 25_000_000,
}

KUBELET = {
    "apiVersion": "kubelet.config.k8s.io/v1beta1",
    "kind": "KubeletConfiguration",
    "containerRuntimeEndpoint": containerd.ENDPOINT,
    "authentication": {"anonymous": {"enabled": True}, "webhook": {"enabled": False}},
    "authorization": {"mode": "AlwaysAllow"},
    "protectKernelDefaults": True,
    "oomScoreAdj": int(Path("/proc/self/oom_score_adj").read_text()),
    "failSwapOn": False,
    # The disk is the real host's, and may be nearly full.
    "evictionHard": {"memory.available": "1Mi"},
    "imageGCHighThresholdPercent": 100,
    # How soon a changed ConfigMap is seen.
    "syncFrequency": "5s",
}


@dataclass
class Cluster:
    host: SpareHost

    def command(self, *arguments: Argument) -> list[Argument]:
        return [*self.host.prefix, built("kubernetes") / "kubectl", KUBECONFIG, *arguments]

    def __call__(self, *arguments: Argument, stdin: bytes = b"") -> Result:
        return self.host(built("kubernetes") / "kubectl", KUBECONFIG, *arguments, stdin=stdin)

    def apply(self, *objects: Any) -> None:
        listed = {"apiVersion": "v1", "kind": "List", "items": objects}
        self("apply", "--filename=-", stdin=json.dumps(listed).encode()).checked()

    def get(self, *arguments: str) -> Any:
        return json.loads(self("get", "--output=json", *arguments).checked())

    def wait_until(self, condition: Callable[[], object], what: str) -> None:
        """It asks seldom, since each kubectl takes a CPU from the cluster."""
        deadline = time.monotonic() + TIMEOUT
        while not condition():
            if time.monotonic() > deadline:
                events = self("events", "--types=Warning").out
                raise TimeoutError(f"gave up waiting until {what}\n{events}")
            time.sleep(0.5)


def start_cluster(host: SpareHost) -> Cluster:
    cluster, programs = Cluster(host), built("kubernetes")
    host("ip", "address", "add", ADDRESS, "dev", "lo").checked()
    _write_credentials(host)
    host.start(programs / "etcd", f"--data-dir={host.folder}/etcd", "--logger=zap")
    host.start(
        programs / "kube-apiserver",
        f"--etcd-servers={ETCD}",
        f"--advertise-address={ADDRESS}",
        f"--cert-dir={KEYS}",
        f"--token-auth-file={KEYS}/tokens",
        "--authorization-mode=RBAC",
        "--kubelet-preferred-address-types=InternalIP",
        "--service-cluster-ip-range=10.90.0.0/24",
        "--service-account-issuer=https://kubernetes.default.svc",
        f"--service-account-key-file={KEYS}/accounts.key",
        f"--service-account-signing-key-file={KEYS}/accounts.key",
        ready=lambda: "Serving securely" in host.log("kube-apiserver"),
    )
    cluster.wait_until(lambda: cluster("get", "--raw=/readyz").code == 0, "the API is served")
    alone = [KUBECONFIG, "--leader-elect=false", "--secure-port=0"]
    host.start(programs / "kube-scheduler", *alone)
    host.start(programs / "kube-controller-manager", *alone, f"--root-ca-file={AUTHORITY}")
    _start_kubelet(host)
    for awaited in (f"node/{NODE}", "serviceaccount/default", "configmap/kube-root-ca.crt"):
        cluster("wait", "--for=create", "--timeout=100s", awaited).checked()
    cluster("wait", "--for=condition=Ready", "--timeout=100s", f"node/{NODE}").checked()
    return cluster


def _write_credentials(host: SpareHost) -> None:
    token = secrets.token_hex()
    host.write(f"{KEYS}/tokens", f"{token},admin,admin,system:masters\n")
    host("openssl", "genrsa", "-out", f"{KEYS}/accounts.key", "2048").checked()
    server = {"server": f"https://{ADDRESS}:6443", "certificate-authority": AUTHORITY}
    settings = {
        "clusters": [{"name": "test", "cluster": server}],
        "users": [{"name": "admin", "user": {"token": token}}],
        "contexts": [{"name": "test", "context": {"cluster": "test", "user": "admin"}}],
        "current-context": "test",
    }
    host.write(f"{KEYS}/kubeconfig", json.dumps(settings))


def _start_kubelet(host: SpareHost) -> None:
    for name, value in KERNEL_SETTINGS.items():
        host.write(f"/run/shown/{name}", f"{value}\n")
        host("mount", "--bind", f"/run/shown/{name}", f"/proc/sys/{name}").checked()
    host.write(f"{KEYS}/kubelet.json", json.dumps(KUBELET))
    host.start(
        built("kubernetes") / "kubelet",
        KUBECONFIG,
        f"--config={KEYS}/kubelet.json",
        f"--root-dir={host.folder}/kubelet",
        f"--node-ip={ADDRESS}",
        ready=lambda: "Started kubelet" in host.log("kubelet"),
    )
