"""Small servers for compartments to talk to. Each is a thread, on a socket that it is given."""

import gzip
import ipaddress
import socket
import socketserver
import ssl
import struct
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler
from pathlib import Path
from typing import Any

from support import commands

A, AAAA = 1, 28
NO_SUCH_NAME = 3


@contextmanager
def serving(bound: socket.socket, handler: Callable[..., Any]) -> Iterator[None]:
    """`handler` takes what the request handlers of `socketserver` do."""
    is_stream = bound.type == socket.SOCK_STREAM
    kind = socketserver.ThreadingTCPServer if is_stream else socketserver.ThreadingUDPServer
    with kind(("", 0), handler, bind_and_activate=False) as server:
        server.socket.close()
        server.socket, server.daemon_threads = bound, True
        if is_stream:
            bound.listen(128)
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            yield
        finally:
            server.shutdown()


@contextmanager
def name_server(bound: socket.socket, names: dict[str, str]) -> Iterator[list[str]]:
    """Knows one address for each name. It yields the names that it is asked for."""
    asked: list[str] = []

    def answer(request: tuple[bytes, socket.socket], client: Any, _: object) -> None:
        query, labels, end = request[0], [], 12
        while length := query[end]:
            labels.append(query[end + 1 : end + 1 + length].decode(errors="replace").lower())
            end += 1 + length
        name, (kind,) = ".".join(labels), struct.unpack_from(">H", query, end + 1)
        asked.append(name)
        data = ipaddress.ip_address(names[name]).packed if name in names else b""
        is_found = (kind, len(data)) in [(A, 4), (AAAA, 16)]
        flags = 0x8180 | (0 if data else NO_SUCH_NAME)
        header = query[:2] + struct.pack(">5H", flags, 1, is_found, 0, 0)
        record = struct.pack(">3HIH", 0xC00C, kind, 1, 60, len(data)) + data if is_found else b""
        bound.sendto(header + query[12 : end + 5] + record, client)

    with serving(bound, answer):
        yield asked


class Files(SimpleHTTPRequestHandler):
    """Serves a folder, and the Git repositories in it by Git's smart protocol."""

    protocol_version = "HTTP/1.1"

    def do_GET(self) -> None:
        repository, is_git, _ = self.path.partition("/info/refs?service=git-upload-pack")
        if not is_git:
            super().do_GET()
            return
        references = self._upload_pack(repository, b"", "--advertise-refs")
        self._reply("advertisement", b"001e# service=git-upload-pack\n0000" + references)

    def do_POST(self) -> None:
        wishes = self.rfile.read(int(self.headers["Content-Length"]))
        if self.headers["Content-Encoding"] == "gzip":
            wishes = gzip.decompress(wishes)
        self._reply("result", self._upload_pack(self.path.removesuffix("/git-upload-pack"), wishes))

    def _upload_pack(self, repository: str, wishes: bytes, *flags: str) -> bytes:
        command = ["git", "upload-pack", "--stateless-rpc", *flags, self.translate_path(repository)]
        return commands.run(command, wishes).checked().encode(errors="surrogateescape")

    def _reply(self, kind: str, body: bytes) -> None:
        self.send_response(200)
        self.send_header("Content-Type", f"application/x-git-upload-pack-{kind}")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


def files(folder: Path) -> Callable[..., Any]:
    return partial(Files, directory=str(folder))


def with_tls(bound: socket.socket, name: str, folder: Path) -> tuple[socket.socket, bytes]:
    """Also returns the certificate, which is its own authority."""
    key, certificate = folder / "key.pem", folder / "certificate.pem"
    request = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2"
    subject = ["-subj", f"/CN={name}", "-addext", f"subjectAltName=DNS:{name}"]
    commands.run([*request.split(), *subject, "-keyout", key, "-out", certificate]).checked()
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    secure = context.wrap_socket(bound, server_side=True, do_handshake_on_connect=False)
    return secure, certificate.read_bytes()


def echo(connection: socket.socket, *_: object) -> None:
    while data := connection.recv(1 << 16):
        connection.sendall(data)
