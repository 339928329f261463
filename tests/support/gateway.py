"""`bulkhead fn serve` on loopback, and clients that talk to nothing else."""

import http.client
import io
import os
import subprocess
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import cache
from typing import Any

import boto3
from botocore.config import Config

from support import TIMEOUT
from support.commands import Argument
from support.node import Bulkhead

KEY_ID = "ada"
SECRET = "a-secret-of-the-tests"


@dataclass(frozen=True)
class Reply:
    status: int
    headers: http.client.HTTPMessage
    body: bytes


@dataclass(frozen=True)
class Gateway:
    process: subprocess.Popen[bytes]
    port: int

    @property
    def url(self) -> str:
        return f"http://127.0.0.1:{self.port}"

    def client(self, key_id: str = KEY_ID, secret: str = SECRET) -> Any:
        return _session().client(
            "lambda",
            endpoint_url=self.url,
            region_name="us-east-1",
            aws_access_key_id=key_id,
            aws_secret_access_key=secret,
            config=Config(retries={"total_max_attempts": 1}, proxies={}, read_timeout=TIMEOUT),
        )

    def ask(
        self, method: str, target: str, body: bytes = b"", headers: Mapping[str, str] | None = None
    ) -> Reply:
        with closing(http.client.HTTPConnection("127.0.0.1", self.port, TIMEOUT)) as connection:
            connection.request(method, target, body or None, headers or {})
            response = connection.getresponse()
            return Reply(response.status, response.headers, response.read())

    def metric(self, series: str, function: str) -> float:
        lines = self.ask("GET", "/metrics").body.decode().splitlines()
        samples = dict(line.rsplit(" ", 1) for line in lines)
        return float(samples[f'bulkhead_function_{series}{{function="{function}"}}'])


@cache
def _session() -> Any:
    """It knows nothing of the user's own AWS account, and looks for none."""
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        del os.environ[name]
    os.environ["AWS_CONFIG_FILE"] = os.environ["AWS_SHARED_CREDENTIALS_FILE"] = os.devnull
    os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
    return boto3.Session()


@contextmanager
def serving(bulkhead: Bulkhead, *flags: Argument) -> Iterator[Gateway]:
    with bulkhead.background("fn", "serve", "--listen", "127.0.0.1:0", *flags) as process:
        assert process.stdout
        assert process.stderr
        line = process.stdout.readline()
        assert line.startswith(b"listening on http://127.0.0.1:"), process.stderr.read()
        yield Gateway(process, int(line.rpartition(b":")[2]))


def zipped(files: Mapping[str, str]) -> bytes:
    """Every file may be executed."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, text in files.items():
            entry = zipfile.ZipInfo(name)
            entry.external_attr = 0o100755 << 16
            archive.writestr(entry, text)
    return buffer.getvalue()
