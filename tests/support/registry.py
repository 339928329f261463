"""A real registry on loopback, and a front for it that can misbehave."""

import base64
import json
import os
import re
import shutil
import ssl
import subprocess
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, field
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from support import TIMEOUT, commands
from support.archives import OCI, sha256

USER, PASSWORD = "ada", "open:sesame"
BCRYPT = "$2b$04$Fb39klOKDzRTGKxCSWGP/emhUacyYQnkJUKFi9FJ88o7ssy5mueUi"
AUTH = base64.b64encode(f"{USER}:{PASSWORD}".encode()).decode()

DOCKER = "application/vnd.docker"
OCI_TYPES = {
    "index": f"{OCI}.index.v1+json",
    "manifest": f"{OCI}.manifest.v1+json",
    "config": f"{OCI}.config.v1+json",
    "layer": f"{OCI}.layer.v1.tar",
}
DOCKER_TYPES = {
    "index": f"{DOCKER}.distribution.manifest.list.v2+json",
    "manifest": f"{DOCKER}.distribution.manifest.v2+json",
    "config": f"{DOCKER}.container.image.v1+json",
    "layer": f"{DOCKER}.image.rootfs.diff.tar.gzip",
}
SUFFIXES = {b"\x1f\x8b": "+gzip", b"\x28\xb5": "+zstd"}

Descriptor = dict[str, Any]


def digest(data: bytes) -> str:
    return f"sha256:{sha256(data)}"


@dataclass
class Reply:
    status: int
    headers: dict[str, str] = field(default_factory=dict)
    body: bytes = b""
    cut_after: int | None = None


@dataclass
class Registry:
    """All that is pushed goes to the repository `team/app`."""

    host: str

    def ask(self, method: str, path: str, headers: Mapping[str, str], body: bytes = b"") -> Reply:
        with closing(HTTPConnection(self.host, timeout=TIMEOUT)) as connection:
            connection.request(method, path, body, {**headers, "Authorization": f"Basic {AUTH}"})
            response = connection.getresponse()
            return Reply(response.status, dict(response.getheaders()), response.read())

    def push_image(
        self,
        tag: str,
        layers: Sequence[tuple[bytes, bytes]],
        types: Mapping[str, str] = OCI_TYPES,
        architecture: str = "amd64",
    ) -> Descriptor:
        """Each layer is its tar, and then its bytes as they are stored."""
        platform = {"os": "linux", "architecture": architecture}
        rootfs = {"type": "layers", "diff_ids": [digest(tar) for tar, _ in layers]}
        config = self._push_blob(
            types["config"], json.dumps(platform | {"rootfs": rootfs}).encode()
        )
        suffixes = SUFFIXES if types == OCI_TYPES else {}
        blobs = [self._push_blob(types["layer"] + suffixes.get(b[:2], ""), b) for _, b in layers]
        manifest = self._push_manifest(tag, types["manifest"], config=config, layers=blobs)
        return manifest | {"platform": platform}

    def push_index(
        self, tag: str, manifests: Sequence[Descriptor], types: Mapping[str, str] = OCI_TYPES
    ) -> Descriptor:
        return self._push_manifest(tag, types["index"], manifests=manifests)

    def _push_blob(self, kind: str, data: bytes) -> Descriptor:
        place = urlsplit(self.ask("POST", "/v2/team/app/blobs/uploads/", {}).headers["Location"])
        return self._put(f"{place.path}?{place.query}&digest={digest(data)}", kind, data)

    def _push_manifest(self, tag: str, kind: str, **fields: object) -> Descriptor:
        data = json.dumps({"schemaVersion": 2, "mediaType": kind, **fields}).encode()
        return self._put(f"/v2/team/app/manifests/{tag}", kind, data)

    def _put(self, path: str, kind: str, data: bytes) -> Descriptor:
        reply = self.ask("PUT", path, {"Content-Type": kind}, data)
        assert reply.status == 201, reply
        return {"mediaType": kind, "digest": digest(data), "size": len(data)}


def registry_program() -> str | Path:
    """scripts/setup unpacks it in the cache, unless the host has one."""
    caches = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    return shutil.which("docker-registry") or caches / "bulkhead/docker-registry"


@contextmanager
def docker_registry(folder: Path) -> Iterator[Registry]:
    (folder / "htpasswd").write_text(f"{USER}:{BCRYPT}\n")
    settings = {
        "version": "0.1",
        "storage": {"inmemory": {}},
        "http": {"addr": "127.0.0.1:0"},
        "auth": {"htpasswd": {"realm": "tests", "path": str(folder / "htpasswd")}},
    }
    (folder / "config.yml").write_text(json.dumps(settings))
    command, log = [registry_program(), "serve", folder / "config.yml"], folder / "log"
    with log.open("wb") as out, subprocess.Popen(command, stdout=out, stderr=out) as process:
        try:
            listening = re.compile(r"listening on (127\.0\.0\.1:\d+)")
            commands.wait_until(lambda: listening.search(log.read_text()), "the registry listens")
            yield Registry(listening.findall(log.read_text())[0])
        finally:
            process.kill()


@dataclass
class Request:
    path: str
    headers: dict[str, str]
    body: bytes


class Front(ThreadingHTTPServer):
    """Lets anyone in to the registry. `meddle` may change or replace each reply.

    It is also a proxy, whose every tunnel ends at itself.
    """

    def __init__(self, registry: Registry) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.registry, self.host = registry, f"127.0.0.1:{self.server_port}"
        self.seen: list[Request] = []
        self.meddle: Callable[[Request, Reply], Reply | None] = lambda _request, _reply: None
        self.tls: ssl.SSLContext | None = None


class _Handler(BaseHTTPRequestHandler):
    server: Front

    def handle(self) -> None:
        # Clients try TLS first, and hang up on what they do not like.
        with suppress(OSError):
            super().handle()

    def log_message(self, *_: Any) -> None:
        pass

    def do_CONNECT(self) -> None:
        assert self.server.tls
        self.send_response(200)
        self.end_headers()
        with self.server.tls.wrap_socket(self.connection, server_side=True) as inner:
            _Handler(inner, self.client_address, self.server)

    def do_GET(self) -> None:
        headers = {name.lower(): value for name, value in self.headers.items()}
        request = Request(
            self.path, headers, self.rfile.read(int(headers.get("content-length", 0)))
        )
        self.server.seen.append(request)
        passed = {name: value for name, value in headers.items() if name in ("accept", "range")}
        reply = self.server.registry.ask("GET", urlsplit(self.path).path, passed)
        reply = self.server.meddle(request, reply) or reply
        self.send_response_only(reply.status)
        for name, value in (reply.headers | {"Content-Length": str(len(reply.body))}).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(reply.body[: reply.cut_after])

    def do_POST(self) -> None:
        self.do_GET()


@contextmanager
def front_for(registry: Registry) -> Iterator[Front]:
    with Front(registry) as front:
        threading.Thread(target=front.serve_forever, args=[0.01]).start()
        try:
            yield front
        finally:
            front.shutdown()


def certify(folder: Path, name: str, extension: str) -> tuple[Path, Path]:
    """A certificate that is its own authority, and its key."""
    certificate, key = folder / f"{name}.cert", folder / f"{name}.key"
    request = ["openssl", "req", "-x509", "-nodes", "-newkey", "ec"]
    request += ["-pkeyopt", "ec_paramgen_curve:P-256"]
    request += ["-subj", f"/CN={name}", "-addext", extension]
    request += ["-addext", "basicConstraints=critical,CA:FALSE", "-config", os.devnull]
    commands.run([*request, "-out", certificate, "-keyout", key]).checked()
    return certificate, key
