"""containerd on a spare host, with runc, Bulkhead's shim, a CNI bridge and a registry."""

import json
import os
import shutil
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

from support import CHECKOUT, archives, pod_images
from support.node import BINARY, Bulkhead
from support.pod_images import Image
from support.registry import registry_program
from support.spare_host import SpareHost

SOCKET = "/run/containerd/containerd.sock"
ENDPOINT = f"unix://{SOCKET}"
SHIM = "containerd-shim-bulkhead-v2"
# By the name of CRI's handler.
RUNTIME_TYPES = {"runc": "io.containerd.runc.v2", "bulkhead": "io.containerd.bulkhead.v2"}
REGISTRY = "127.0.0.1:5000"
MIRROR = f'server = "http://{REGISTRY}"\n[host."http://{REGISTRY}"]\n'
NODE = ("--cpus", "2", "--memory", "2g")

# They follow those of deploy/. A score for the OOM killer below ours would take CAP_SYS_RESOURCE.
SETTINGS = f"""
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "{pod_images.PAUSE}"
restrict_oom_score_adj = true

[plugins."io.containerd.grpc.v1.cri".registry]
config_path = "/etc/containerd/mirrors"

[plugins."io.containerd.grpc.v1.cri".cni]
bin_dir = "@CNI@"
conf_dir = "/etc/containerd/networks"

[plugins."io.containerd.internal.v1.opt"]
path = "/run/containerd/opt"
"""
RUNC = f"""
[plugins."io.containerd.grpc.v1.cri".containerd.runtimes.runc]
runtime_type = "{RUNTIME_TYPES["runc"]}"
"""

ADDRESSES = {"type": "host-local", "subnet": "10.88.0.0/24", "routes": [{"dst": "0.0.0.0/0"}]}
NETWORK = {
    "cniVersion": "1.0.0",
    "name": "pods",
    "plugins": [
        {"type": "bridge", "bridge": "pods0", "isGateway": True, "ipam": ADDRESSES},
        {"type": "portmap", "capabilities": {"portMappings": True}},
    ],
}


def start_node(host: SpareHost, flags: Sequence[str] = NODE) -> Bulkhead:
    """Comes before containerd, which hands its `PATH` and `BULKHEAD_HOME` on to the shim."""
    programs, home = host.folder / "bin", host.folder / "bulkhead"
    programs.mkdir()
    home.mkdir()
    for name in ("bulkhead", SHIM):
        (programs / name).symlink_to(BINARY)
    host.environment["PATH"] = f"{programs}:{host.environment['PATH']}"
    host.environment["BULKHEAD_HOME"] = str(home)
    Bulkhead(home, prefix=host.daemon_prefix)("node", "start", *flags).checked()
    return Bulkhead(home, prefix=host.prefix)


def start_containerd(host: SpareHost) -> None:
    deployed = (CHECKOUT / "deploy/containerd.toml").read_text()
    runc = "" if "runtimes.runc]" in deployed else RUNC
    settings = deployed + runc + SETTINGS.replace("@CNI@", _cni_plugins())
    host.write("/etc/containerd/config.toml", settings)
    host.write("/etc/containerd/networks/pods.conflist", json.dumps(NETWORK))
    # Its overlays cannot have their upper layers on the overlay that /var/lib is.
    root = host.folder / "containerd"
    # CRI starts serving some time after the socket is there.
    started = ("containerd successfully booted", "Start streaming server")
    host.start(
        "containerd",
        f"--root={root}",
        ready=lambda: all(line in host.log("containerd") for line in started),
    )


def serve_images(host: SpareHost, images: Mapping[str, Image]) -> None:
    """Starts a registry with these and the sandbox's, which stands in for those in their names."""
    storage = {"filesystem": {"rootdirectory": str(host.folder / "registry")}}
    settings = {"version": "0.1", "storage": storage, "http": {"addr": REGISTRY}}
    host.write("/etc/registry.yml", json.dumps(settings))
    host.start(
        registry_program(),
        "serve",
        "/etc/registry.yml",
        ready=lambda: "listening on" in host.log("docker-registry"),
    )
    for name, image in {pod_images.PAUSE: pod_images.pause(), **images}.items():
        origin, _, repository = name.partition("/")
        host.write(f"/etc/containerd/mirrors/{origin}/hosts.toml", MIRROR)
        with tempfile.TemporaryDirectory(dir=host.folder) as layout:
            files = archives.oci_layout("image", image.layers, **image.settings)
            archives.write_folder(Path(layout), files)
            copy = ["skopeo", "--insecure-policy", "copy", "--preserve-digests"]
            places = [f"oci:{layout}", f"docker://{REGISTRY}/{repository}"]
            host(*copy, "--dest-tls-verify=false", *places).checked()


def _cni_plugins() -> str:
    folders = os.pathsep.join(["/usr/lib/cni", "/usr/libexec/cni", "/opt/cni/bin"])
    if plugin := shutil.which("portmap", path=folders):
        return str(Path(plugin).parent)
    raise RuntimeError("install containernetworking-plugins (the name is Debian's)")
