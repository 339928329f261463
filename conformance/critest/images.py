"""Stand-ins for the public images that critest pulls, under their names."""

from support import archives
from support.pod_images import Image, busybox, layer

E2E = "registry.k8s.io/e2e-test-images"
STAGING = "gcr.io/k8s-staging-cri-tools"
PAGE = {"srv/index.html": b"It is served.\n"}

NGINX = """
daemon off;
pid /var/run/nginx.pid;
error_log stderr;
events {}
http {
    access_log /dev/stdout;
    server { listen %d; root /srv; }
}
"""


def nginx(port: int) -> Image:
    files = PAGE | {"etc/nginx/nginx.conf": (NGINX % port).encode()}
    return busybox(layer("nginx"), archives.tar(files), Cmd=["nginx"])


def marked(mark: str) -> Image:
    """It is only pulled, and has to differ from the others."""
    return Image([archives.tar({mark: b""})])


def for_containers() -> dict[str, Image]:
    # critest looks for the server's name in its log.
    httpd = ["sh", "-c", "echo starting httpd; exec httpd -f -h /srv"]
    accounts = {
        "etc/passwd": b"root:x:0:0::/root:/bin/sh\ndefault-user:x:1000:1000::/:/bin/sh\n",
        "etc/group": b"root:x:0:\ndefault-user:x:1000:\nin-image:x:50000:default-user\n",
    }
    return {
        f"{E2E}/busybox:1.29-2": busybox(),
        f"{E2E}/nginx:1.14-2": nginx(80),
        f"{E2E}/httpd:2.4.39-4": busybox(archives.tar(PAGE), Cmd=httpd),
        f"{E2E}/nonewprivs:1.3": busybox(layer("nonewprivs"), Cmd=["/effective-user"]),
        f"{STAGING}/hostnet-nginx-amd64": nginx(12003),
        f"{STAGING}/test-image-predefined-group": busybox(archives.tar(accounts), User="1000"),
    }


def for_pulling() -> dict[str, Image]:
    """One more is asked for by its digest, and so can have no stand-in."""
    users = {
        "uid": "1002",
        "username": "www-data",
        "uid-group": "1003:1004",
        "username-group": "www-data:1004",
    }
    distinct = ("1", "2", "3", "latest", "tag:test", "tag:all")
    images = {name: marked(name) for name in distinct}
    images |= {f"tags:{tag}": marked("same") for tag in "123"}
    for name, user in users.items():
        images[f"user-{name}"] = Image(marked(name).layers, {"User": user})
    return {f"{STAGING}/test-image-{name}": image for name, image in images.items()}
